//! Recording the poses that a participant sees to a CSV file, with `--record`.

use crate::support::{User, eventually};
use serde_json::json;

#[test]
fn a_recording_has_rows_while_an_object_moves_and_keeps_names_as_text() {
    let user = User::new();
    user.write_model("jaw.stl", [0.0; 3], 80.0);
    let (mut host, link) = user.host(&["jaw.stl"]);
    let mut guest = user.start(&["open", &link, "--record", "poses.csv"]);
    guest.await_live(&["jaw"]);
    host.tell(json!({ "do": "add", "name": "=1+1,\"x\"", "module": "rigid", "config": { "parts": [{}] } }));
    host.tell(json!({ "do": "slide", "object": "jaw", "velocity": [2, 0, 0] }));
    let read = || std::fs::read_to_string(user.path("poses.csv")).unwrap();
    eventually("there are rows", || (read().matches(",jaw,").count() > 30).then_some(()));
    host.tell(json!({ "do": "place", "object": "jaw", "position": [0, 7, 0] }));
    guest.await_object("jaw", "position", json!([0.0, 7.0, 0.0]));
    guest.quit();

    let text = read();
    assert!(
        text.starts_with("time,id,name,part,x,y,z,qx,qy,qz,qw,scale,vx,vy,vz,wx,wy,wz\n")
            && text.contains(r#","'=1+1,""x""",1,"#),
        "{text}"
    );
    let numbers = |line: &str| {
        line.split(',').map(|field| field.parse().unwrap_or(f64::NAN)).collect::<Vec<f64>>()
    };
    let rows: Vec<_> = text.lines().filter(|line| line.contains(",jaw,")).map(numbers).collect();
    let sliding: Vec<_> = rows.iter().filter(|row| row[12] == 2.0).collect();
    let mut speeds: Vec<_> =
        sliding.array_windows().map(|[a, b]| (b[4] - a[4]) / (b[0] - a[0])).collect();
    speeds.sort_by(f64::total_cmp);
    assert!((speeds[speeds.len() / 2] - 2.0).abs() < 0.01, "{speeds:?}");
    assert_eq!(rows.last().unwrap()[4..7], [0.0, 7.0, 0.0]);
}

#[test]
fn a_recording_keeps_earlier_ones_under_numbers_and_replaces_no_other_file() {
    let user = User::new();
    user.write_model("jaw.stl", [0.0; 3], 80.0);
    let model = std::fs::read(user.path("jaw.stl")).unwrap();
    let record =
        |path| user.run(&["host", "jaw.stl", "--headless", "--for", "0s", "--record", path]);
    for name in ["first", "second", "third"] {
        let (mut host, _) = user.host(&["jaw.stl", "--record", "poses.csv"]);
        host.tell(json!({ "do": "add", "name": name, "module": "rigid" }));
        eventually("it is recorded", || user.read_text("poses.csv").contains(name).then_some(()));
        host.quit();
    }
    for (file, name) in
        [("poses-1.csv", "first"), ("poses-2.csv", "second"), ("poses.csv", "third")]
    {
        assert!(user.read_text(file).contains(name), "{file}");
    }
    for (path, words) in [
        ("jaw.stl", "is no recording"),
        ("nowhere/poses.csv", if cfg!(windows) { "(os error 3)" } else { "No such file" }),
        #[cfg(target_os = "linux")]
        ("/dev/full", "No space"),
    ] {
        let refusal = record(path);
        assert!(refusal.code == Some(1) && refusal.stderr.contains(words), "{}", refusal.stderr);
    }
    assert_eq!(std::fs::read(user.path("jaw.stl")).unwrap(), model);
}
