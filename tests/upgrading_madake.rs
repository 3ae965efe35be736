//! Backward compatibility with the files and the modules of earlier releases.
//!
//! The files in `tests/samples` stand for what users have stored, and must never be changed. Those in
//! its folder `release-0.2` have the formats and the objects that came with that release.

use crate::support::trackers::distance;
use crate::support::{
    REPOSITORY, User, build_alone, data, eventually,
    participant::{Participant, pose},
    web::Web,
};
use madake_registry::Bundle;
use madake_world::Pose;
use serde_json::{Value, json};

/// A user whose working folder and home are a copy of `tests/samples`.
fn user_with_the_samples() -> User {
    let user = User::new();
    let samples = user.path(&format!("{REPOSITORY}/tests/samples"));
    for file in user.files_below(samples.to_str().unwrap()) {
        let name = file.strip_prefix(&samples).unwrap().to_str().unwrap();
        user.write(name, std::fs::read(&file).unwrap());
    }
    user
}

/// The commit of release 0.1.
const RELEASE: &str = "dad2707";

/// An author whose folder holds the release's source, in `release`.
fn author_with_the_release() -> User {
    let author = User::new();
    author.shell(&format!(
        "set -o pipefail; mkdir release; git -C '{REPOSITORY}' archive {RELEASE} | tar -xmC release"
    ));
    author
}

#[test]
#[ignore = "needs git and the repository's history"]
fn the_releases_modules_compile_unchanged_and_its_interfaces_keep_their_layouts() {
    let _alone = build_alone();
    let author = author_with_the_release();
    author.shell(&format!(
        "ln -s '{REPOSITORY}' today; cp -r today/tests/release/. today/Cargo.lock .
        mkdir modules; cp -r release/examples/{{breath,drone,handball,lung}} modules"
    ));
    for name in ["module", "object", "world"] {
        // One lock file cannot hold two crates of the same name and version.
        let manifest = format!("release/plugin-api/{name}/Cargo.toml");
        author.edit(&manifest, r#"version = "1.0.0""#, r#"version = "1.0.0+release""#);
    }
    for kind in ["library", "object", "service"] {
        let template = author.read_text(&format!("release/kernel/cli/templates/{kind}/lib.rs"));
        let source = template.replace("{name}", "acme/old").replace("{short}", "old");
        author.write(&format!("modules/{kind}/src/lib.rs"), source);
        let manifest = format!(
            "[package]\nname = '{kind}-template'\nedition = '2024'\n[dependencies]\n\
             madake-module.workspace = true\nmadake-object.workspace = true\n\
             madake-world.workspace = true"
        );
        author.write(&format!("modules/{kind}/Cargo.toml"), manifest);
    }
    // Clippy stands in for rustc, because the main workspace's lints do not reach `tests/release`.
    let report = author.shell("RUSTC_WORKSPACE_WRAPPER=clippy-driver cargo test --workspace --lib");
    assert_eq!(report.matches("test result: ok").count(), 8, "{report}");
    assert!(report.contains("has_kept_its_layout ... ok"), "{report}");
}

#[test]
#[ignore = "needs git and the repository's history"]
fn an_object_built_with_the_releases_interface_keeps_its_instances_alike() {
    let _alone = build_alone();
    let author = author_with_the_release();
    // The build is offline, and the release's other crates need some that today's workspace does not fetch.
    let workspace = author.read_text("release/Cargo.toml");
    let shared = &workspace[workspace.find("[workspace.package]").unwrap()..];
    let members =
        "[workspace]\nresolver = '3'\nmembers = ['tests/veteran']\nexclude = ['tests/frozen']\n";
    author.write("release/Cargo.toml", format!("{members}{shared}"));
    let bundle = "tally.bar";
    author.succeed(&["pack", "--debug", "release/tests/veteran", "-o", bundle]);
    author.write_model("jaw.stl", [0.0; 3], 80.0);
    let (mut host, link) = author.host(&["jaw.stl", "--untrusted", "once"]);
    host.tell(json!({ "do": "add", "name": "tally", "module": bundle }));
    host.tell(json!({ "do": "grab", "object": "tally" }));
    host.tell(json!({ "do": "release", "object": "tally" }));

    let colleague = User::new();
    let mut guest = colleague.join(&link);
    guest.await_object("tally", "position", json!([1.0, 0.0, 0.0]));
    guest.await_object("tally", "held", false);
    guest.tell(json!({ "do": "grab", "object": "tally" }));
    host.await_text("tally", "2 by 2");
}

#[test]
fn a_saved_session_opens_whole_and_so_does_its_sealed_copy() {
    let (user, web) = (user_with_the_samples(), Web::start());
    web.put("sealed.bar", &user.read("sealed.bar"));
    for source in ["saved.bar".into(), web.url(user.read_text("link.txt").trim())] {
        let mut session = user.join(&source);
        session.expect(json!({ "event": "object-log", "text": "hello" }));
        let wedge = session.await_object("wedge", "scale", 2.0);
        assert_eq!(
            (pose(&wedge).position, pose(&wedge).rotation),
            ([0., 1., 0.], [0., 1., 0., 0.])
        );
        assert_eq!(session.tell(json!({ "do": "peers" }))["me"]["name"], "Sample");
    }
}

#[test]
fn a_kept_session_resumes_whole() {
    let user = user_with_the_samples();
    std::fs::rename(user.path("sessions"), user.path("home/sessions")).unwrap();
    let (mut host, _) = user.resume(&["wedge"]);
    host.await_live(&["wedge", "implant", "note"]);
    assert_eq!(host.names(), ["implant", "note", "wedge"]);
    host.await_object("wedge", "position", json!([0.0, 1.0, 0.0]));
    host.await_place("implant", 2.0);
    assert_eq!(host.object("implant")["locked"], true);
    assert_eq!(host.measurement("note")["text"], "cut here");
}

#[track_caller]
fn assert_has_the_work_of_release_0_2(session: &mut Participant) {
    session.await_live(&["wedge", "implant", "ct", "corner", "line", "mesh", "desk"]);
    assert_eq!(session.object("implant")["group"], "block");
    assert_eq!(session.object("mesh")["locked"], true);
    assert_eq!(session.measurement("corner")["degrees"], 90.0);
    assert_eq!(session.measurement("line")["text"], "margin");
    assert_eq!(session.control("desk", "gain"), 7.0);
    assert_eq!(session.control("ct", "level"), 123.0);
    let voxel = json!({ "do": "sample", "object": "ct", "position": [0.004, 0.004, 0.018] });
    assert_eq!(session.tell(voxel)["value"], -78.0);
    let arrays = session.tell(json!({ "do": "arrays", "object": "mesh" }));
    assert_eq!(arrays["triangles"], "AAAAAAEAAAACAAAA");
}

#[test]
fn a_saved_session_of_release_0_2_opens_whole() {
    let user = user_with_the_samples();
    assert_has_the_work_of_release_0_2(&mut user.join("release-0.2/saved.bar"));
}

#[test]
fn a_kept_session_of_release_0_2_resumes_with_its_chat_and_its_keys() {
    let (user, student) = (user_with_the_samples(), User::new());
    std::fs::rename(user.path("release-0.2/sessions"), user.path("home/sessions")).unwrap();
    let (mut host, link) = user.resume(&["wedge"]);
    assert_has_the_work_of_release_0_2(&mut host);
    assert_eq!(host.tell(json!({ "do": "chat" }))["messages"][0]["text"], "Plan agreed");

    // The stored link was made after a dismissal. Its port may have been taken since.
    let address = |link: &str| link.split('/').nth(2).unwrap().to_owned();
    let stored = user.read_text("release-0.2/viewer.txt");
    let mut viewer = student.join(&stored.trim().replace(&address(&stored), &address(&link)));
    assert_has_the_work_of_release_0_2(&mut viewer);
    host.await_role_of(&viewer.id(), "viewer");
}

#[test]
fn a_project_finds_its_module_in_a_registry_and_trusts_it_through_a_grant() {
    let user = user_with_the_samples();
    let (mut host, _) = user.host(&["project"]);
    host.await_live(&["wedge", "greeter"]);
    assert_eq!(user.report(&["verify", "registry/acme/greeter/1.0.0.bar"])["trusted"], true);
}

#[test]
fn a_trust_store_and_a_list_keep_their_revocations() {
    let (user, web) = (user_with_the_samples(), Web::start());
    let store = user.report(&["trust", "export"]);
    assert_eq!(store["keys"][0]["key"], user.read_text("company.pub").trim());
    assert_eq!(store["revocations"][0]["key"], user.read_text("revoked.pub").trim());
    let list = web.put("revoked.txt", &user.read("revoked.txt"));
    assert_eq!(user.report(&["trust", "follow", &list])["revocation_count"], 1);
}

#[test]
fn a_script_gets_every_field_that_it_did_and_a_recording_every_column() {
    let user = user_with_the_samples();
    let mut session = user.start(&["open", "saved.bar", "--untrusted=once", "--record=new.csv"]);
    for line in user.read_text("control.jsonl").lines() {
        let step: Value = serde_json::from_str(line).unwrap();
        let reply = session.tell(step["command"].clone());
        for field in step["fields"].as_array().unwrap() {
            assert!(reply.pointer(field.as_str().unwrap()).is_some(), "no {field} in {reply}");
        }
    }
    assert!(session.await_exit().success());
    let old = user.read_text("recording.csv");
    assert!(user.read_text("new.csv").starts_with(old.lines().next().unwrap()));
}

#[test]
fn a_module_that_needs_a_replaced_service_is_told_to_be_rebuilt() {
    let user = User::new();
    user.write_model("jaw.stl", [0.0; 3], 80.0);
    let module = user.make_data("acme/logger", "1.0.0", "needs = ['scene/1']");
    user.run(&["host", "jaw.stl", "--headless", "--for", "0s", "--with", &module])
        .failed_saying(&["scene/1, which scene/2 has replaced", "rebuild it"]);
}

/// A user who trusts the signer of release 0.1's bundles, and has a model `jaw.stl`.
fn trusting_the_release() -> User {
    let user = User::new();
    user.succeed(&["trust", "add", &data("release-0.1/signer.pub")]);
    user.write_model("jaw.stl", [0.0; 3], 80.0);
    user
}

/// Clicks the object template's ball as `clicker`, and waits until `onlooker`'s copy has counted
/// `count` clicks.
#[track_caller]
fn click(user: &User, [clicker, onlooker]: [&mut Participant; 2], count: u8) {
    onlooker.await_live(&["ball"]);
    clicker.tell(json!({ "do": "grab", "object": "ball" }));
    clicker.tell(json!({ "do": "release", "object": "ball" }));
    eventually("the click is counted", || {
        onlooker.tell(json!({ "do": "save", "path": "clicked.bar" }));
        let saved = Bundle::open(&user.path("clicked.bar"), None).unwrap();
        let ball = saved.signed().manifest().objects.iter().find(|it| it.name == "ball")?;
        (saved.read(ball.state.as_ref()?).unwrap() == [count]).then_some(())
    });
}

#[test]
#[ignore = "needs MADAKE_TEST_DATA, on x86-64 Linux"]
fn the_balls_of_release_0_1_load_and_count_clicks() {
    for (bundle, sandboxed) in
        [("ball.bar", json!([])), ("ball-sandboxed.bar", json!(["acme/ball"]))]
    {
        let user = trusting_the_release();
        let (mut host, link) = user.host(&["jaw.stl"]);
        host.tell(json!({ "do": "add", "name": "ball", "module": data(&format!("release-0.1/{bundle}")) }));
        assert_eq!(host.tell(json!({ "do": "modules" }))["sandboxed"], sandboxed);
        let mut guest = user.join(&link);
        click(&user, [&mut host, &mut guest], 1);
        guest.await_object("ball", "held", false);
        click(&user, [&mut guest, &mut host], 2);
    }
}

#[test]
#[ignore = "needs MADAKE_TEST_DATA, on x86-64 Linux"]
fn the_service_of_release_0_1_nods_an_object() {
    let (user, nod) = (trusting_the_release(), data("release-0.1/nod.bar"));
    user.write_model("skull.stl", [0.0; 3], 80.0);
    let (mut host, _) = user.host(&["skull.stl", "--with", &nod, "--set", "acme/nod.object=skull"]);
    for way in [1.0, -1.0] {
        eventually("it nods that way", || {
            let [x, y, z, _] = pose(&host.object("skull")).rotation;
            (x * way > 0.05 && y == 0.0 && z == 0.0).then_some(())
        });
    }
}

#[test]
#[ignore = "needs MADAKE_TEST_DATA, on x86-64 Linux"]
fn the_case_of_release_0_1_opens_whole_also_once_saved_again() {
    let user = trusting_the_release();
    for case in [data("release-0.1/case.bar"), "again.bar".into()] {
        let (mut host, link) = user.host(&[&case]);
        host.await_live(&["hat_jaw", "figure", "ball", "canal", "width"]);
        let jaw = Pose::at([0.05, 0.5, 0.01]).turned([0.0, 45_f64.to_radians(), 0.0]);
        for (name, wanted) in [
            ("hat_jaw", jaw),
            ("figure", Pose::at([0.0, -0.007, 0.0625])),
            ("ball", Pose::at([0.2, 0.5, 0.0])),
        ] {
            let shown = pose(&host.object(name));
            assert!(
                shown.distance_to(wanted) < 1e-6 && shown.angle_to(wanted) < 1e-4,
                "{name} {shown:?}"
            );
        }
        let (canal, width) = (host.measurement("canal"), host.measurement("width"));
        assert_eq!((&canal["text"], &canal["objects"]), (&json!("canal"), &json!(["hat_jaw"])));
        assert!(distance(&canal["points"][0], jaw.place([0.01, 0.0, 0.03])) < 0.01, "{canal}");
        assert!((width["metres"].as_f64().unwrap() - 0.1).abs() < 1e-7, "{width}");
        host.tell(json!({ "do": "save", "path": "again.bar" }));
        let objects = &user.report(&["inspect", "again.bar"])["manifest"]["objects"];
        assert_eq!(
            objects[1]["config"],
            json!({ "model": "figure.stl", "scale": 0.001 }),
            "it lies as it did"
        );
        click(&user, [&mut host, &mut user.join(&link)], 2);
    }
}
