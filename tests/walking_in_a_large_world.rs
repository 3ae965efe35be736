//! Interest management: a world that is divided into cells, of which each participant holds only
//! the nearby ones; and a crowd in one cell.

use crate::support::participant::Participant;
use crate::support::{User, eventually, on_every_transport, on_every_udp_transport};
use serde_json::{Value, json};

fn go(participant: &mut Participant, x: i32, finds: &[&str]) {
    participant.tell(json!({ "do": "go", "position": [x, 0, 5] }));
    participant.await_names(finds);
}

on_every_transport!(what_comes_into_range_has_its_present_state_and_is_fetched_only_then);
fn what_comes_into_range_has_its_present_state_and_is_fetched_only_then(transport: &str) {
    let [surveyor, visitor] = [(); 2].map(|()| User::new());
    surveyor.write_model("well.stl", [0.0; 3], 2.0);
    surveyor.write_model("tower.stl", [100.0, 0.0, 0.0], 2.0);
    surveyor.make_drone();
    let (mut host, link) = surveyor.host(&[
        "well.stl",
        "tower.stl",
        "--units",
        "m",
        "--cell",
        "10",
        "--transport",
        transport,
    ]);
    host.await_names(&["well"]);
    host.tell(
        json!({ "do": "add", "name": "drone", "module": "drone.bar", "position": [105, 0, 5] }),
    );
    go(&mut host, 105, &["drone", "tower"]);
    host.await_live(&["tower"]);
    host.tell(json!({ "do": "place", "object": "tower", "position": [112, 7, 0] }));
    // Nobody is near the tower after this move, so the host keeps the tower's state.
    go(&mut host, -205, &[]);

    let mut guest = visitor.start(&[
        "open",
        &link,
        "--untrusted",
        "once",
        "--avatar",
        "avatar",
        "--name",
        "Guest",
    ]);
    guest.await_names(&["Guest", "well"]);
    assert!(!guest.tell(json!({ "do": "modules" })).to_string().contains("example/drone"));
    assert_eq!(guest.peer_count(), 0);
    go(&mut guest, 105, &["Guest", "drone", "tower"]);
    guest.await_object("tower", "position", json!([112.0, 7.0, 0.0]));
    guest.await_live(&["drone", "tower"]);

    go(&mut host, 95, &["Guest", "drone"]);
    guest.expect(json!({ "event": "peer", "state": "joined" }));
    guest.tell(json!({ "do": "slide", "object": "tower", "velocity": [-4, 0, 0] }));
    host.await_names(&["Guest", "drone", "tower"]);
    go(&mut guest, 5, &["Guest", "well"]);
    host.tell(json!({ "do": "save", "path": "a.bar" }));
    eventually("the guest has gone", || host.object("Guest").is_null().then_some(()));
    surveyor.join("a.bar").await_names(&["well"]);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs signals")]
fn a_session_says_in_its_project_that_it_has_cells() {
    let user = User::new();
    let project = |cell: &str| {
        let object = |name: &str, x: i32| {
            format!(
                "[[objects]]\nname = '{name}'\nmodule = 'madake/rigid'\nposition = [{x}, 0, 0]\n"
            )
        };
        let head =
            format!("[module]\nname = 'town/plan'\nversion = '1.0.0'\n[world]\ncell = {cell}\n");
        user.write("plan/madake.toml", head + &object("near", 1) + &object("far", 900));
    };
    project("-1");
    user.run(&["host", "plan", "--headless"]).failed_saying(&["`world.cell` must be from"]);
    project("50");
    user.run(&["host", "plan", "--headless", "--cell", "5"]).failed_saying(&["[world] cell"]);
    let (mut host, link) = user.host(&["plan", "--set", "environment.start=900,0,0"]);
    host.await_names(&["far"]);

    let mut bots = Participant::piped(
        &mut user.command(&["bots", &link, "--count", "3", "--field", "10", "--json"]),
    );
    bots.expect(json!({ "bot_count": 3, "mean_neighbours": 2.0 }));
    go(&mut host, 0, &["bot 0", "bot 1", "bot 2", "near"]);
    bots.interrupt();
    assert!(bots.await_exit().success());
    host.await_names(&["near"]);
}

fn cases(options: &[&str]) -> Vec<Value> {
    let report = User::new().simulate(&[&["world", "--seconds", "10"], options].concat());
    report["cases"].as_array().unwrap().clone()
}

#[test]
fn at_one_density_a_larger_world_costs_a_participant_little_more() {
    let cases = cases(&["--avatars", "40,160"]);
    assert!(cases[1]["ratio"].as_f64() < Some(1.5), "{cases:?}");
    assert!(
        cases.iter().all(|case| case["sightings"].as_u64() > Some(50)
            && case["missed"] == 0
            && case["ghosts"] == 0),
        "{cases:?}"
    );
}

on_every_udp_transport!(walkers_see_those_near_them_through_loss);
fn walkers_see_those_near_them_through_loss(transport: &str) {
    let case = &cases(&["--avatars", "30", "--loss", "3", "--transport", transport])[0];
    assert!(
        case["missed"].as_u64().unwrap() * 20 < case["sightings"].as_u64().unwrap()
            && case["ghosts"] == 0,
        "{case}"
    );
}

on_every_udp_transport!(a_crowd_agrees_after_faults);
fn a_crowd_agrees_after_faults(transport: &str) {
    let options =
        ["faults", "--runs", "6", "--peers", "12", "--crowd", "4", "--transport", transport];
    assert_eq!(User::new().simulate(&options)["failures"], json!([]));
}
