//! The main scenario: one person hosts models, a second opens the link, and a third adds an object
//! of a new module.

use crate::support::participant::{Participant, pose};
use crate::support::systems::Lan;
use crate::support::{User, eventually, on_every_transport};
use madake_world::Pose;
use serde_json::json;

/// Waits until `watcher` shows the object `name` where `mover` does. Between their two reports, the
/// object goes on turning at `spin` (radians a second) and may move at up to `speed` (metres a
/// second).
#[track_caller]
fn await_agreement(
    mover: &mut Participant,
    watcher: &mut Participant,
    name: &str,
    spin: [f64; 3],
    speed: f64,
) {
    eventually(&format!("they agree on {name}"), || {
        let first = mover.object(name);
        let second = watcher.object(name);
        let seconds = second["time"].as_f64()? - first["time"].as_f64()?;
        let expected = pose(&first).turned(spin.map(|rate| rate * seconds));
        let seen = pose(&second);
        let is_there = expected.distance_to(seen) <= 0.001 + speed * seconds;
        (is_there && expected.angle_to(seen) < 0.5_f64.to_radians()).then_some(())
    });
}

fn play_the_whole_job(users: [User; 3], options: [&[&str]; 3]) {
    let [surgeon, colleague, author] = &users;
    surgeon.write_model("jaw.stl", [0.0, 400.0, 0.0], 80.0);
    surgeon.write_model("skull.stl", [-20.0, 450.0, -40.0], 160.0);
    let (mut host, link) =
        surgeon.host(&[&["jaw.stl", "skull.stl", "--untrusted", "once"], options[0]].concat());

    let mut guest =
        colleague.start_in_terminal(&[&["open", &link, "--name", "Guest"], options[1]].concat());
    guest.await_words("[t]rust this signer");
    assert!(guest.said().contains("data only"), "{}", guest.said());
    guest.type_line("trust");
    let guest_id = guest.expect(json!({ "event": "joined" }))["peer"].clone();
    host.expect(json!({ "event": "peer", "peer": guest_id, "name": "Guest", "state": "joined" }));
    for (name, centre) in [("jaw", [0.04, 0.44, 0.04]), ("skull", [0.06, 0.53, 0.04])] {
        assert!(
            pose(&guest.object(name)).distance_to(Pose::at(centre)) < 1e-9,
            "{name} keeps its frame"
        );
    }

    host.tell(
        json!({ "do": "spin", "object": "jaw", "axis": [0, 2, 0], "degrees_per_second": 100 }),
    );
    guest.tell(
        json!({ "do": "spin", "object": "skull", "axis": [1, 0, 0], "degrees_per_second": -50 }),
    );
    let jaw_spin = [0.0, 100_f64.to_radians(), 0.0];
    let skull_spin = [-50_f64.to_radians(), 0.0, 0.0];
    await_agreement(&mut host, &mut guest, "jaw", jaw_spin, 0.0);
    await_agreement(&mut guest, &mut host, "skull", skull_spin, 0.0);
    host.await_object("skull", "owner", guest_id);

    author.make_drone();
    let mut third = author.start(&[&["open", &link, "--untrusted", "once"], options[2]].concat());
    third.expect(json!({ "event": "joined" }));
    await_agreement(&mut host, &mut third, "jaw", jaw_spin, 0.0);
    for name in ["drone", "escort"] {
        third.tell(json!({ "do": "add", "name": name, "module": "drone.bar" }));
    }

    // The open trust question blocks nothing: the drone is a placeholder, and the jaw goes on
    // moving.
    guest.await_words("NATIVE CODE");
    host.tell(
        json!({ "do": "place", "object": "jaw", "position": [0, 1, 0], "rotation": [0, 1, 0, 0] }),
    );
    third.await_object("jaw", "position", json!([0.0, 1.0, 0.0]));
    guest.type_line("once");
    let drone_spin = [0.0, 30_f64.to_radians(), 0.0];
    for watcher in [&mut host, &mut guest] {
        watcher.expect(json!({ "event": "module", "name": "example/drone", "state": "loaded" }));
        watcher.await_object("drone", "state", "live");
        await_agreement(&mut third, watcher, "drone", drone_spin, 0.1);
        await_agreement(&mut third, watcher, "jaw", [0.0; 3], 0.0);
    }

    let unloaded = json!({ "event": "module", "name": "example/drone", "state": "unloaded" });
    guest.tell(json!({ "do": "remove", "object": "drone" }));
    for participant in [&mut host, &mut guest, &mut third] {
        participant.expect(json!({ "event": "object", "name": "drone", "state": "removed" }));
        assert!(participant.tell(json!({ "do": "modules" })).to_string().contains("example/drone"));
        assert!(!participant.has_seen(unloaded.clone()), "the escort still needs it");
    }
    host.tell(json!({ "do": "remove", "object": "escort" }));
    for participant in [&mut host, &mut guest, &mut third] {
        participant.expect(unloaded.clone());
        assert!(
            !participant.tell(json!({ "do": "modules" })).to_string().contains("example/drone")
        );
    }
}

on_every_transport!(
    #[cfg_attr(not(target_os = "linux"), ignore = "needs a pseudo-terminal")]
    three_people_on_one_machine
);
fn three_people_on_one_machine(transport: &str) {
    play_the_whole_job([(); 3].map(|()| User::new()), [&["--transport", transport], &[], &[]]);
}

#[test]
#[ignore = "needs root and iproute2, for network namespaces"]
fn three_people_on_two_machines() {
    let lan = Lan::of(2, "job");
    let users = [0, 1, 1].map(|nth| lan.user(nth));
    let [near, far] = [0, 1].map(Lan::address);
    // The third participant chooses its network interface from the link.
    play_the_whole_job(users, [&["--interface", &near], &["--interface", &far], &[]]);
}

#[test]
#[ignore = "needs root and iproute2, for network namespaces"]
fn a_host_stays_on_loopback_without_lan() {
    let machines = Lan::of(2, "lan");
    let user = machines.user(0);
    user.write_model("jaw.stl", [0.0; 3], 80.0);
    let has_group_on_cable = || {
        let mut ip = std::process::Command::new("ip");
        let output =
            ip.args(["-n", &machines.names[0], "-j", "maddress", "show", "dev", "cable"]).output();
        String::from_utf8(output.unwrap().stdout).unwrap().contains("239.19")
    };
    let (_private, link) = user.host(&["jaw.stl"]);
    assert!(link.starts_with("http://127.0.0.1:") && !has_group_on_cable());
    let (_shared, link) = user.host(&["jaw.stl", "--lan", "--port", "4000"]);
    assert!(
        link.starts_with("http://10.77.0.1:4000/") && link.ends_with("via=10.77.0.1:4000"),
        "{link}"
    );
    assert!(has_group_on_cable());
}

on_every_transport!(
    #[cfg_attr(not(target_os = "linux"), ignore = "needs signals")]
    the_session_outlives_its_host_and_a_shared_link_leads_to_it
);
fn the_session_outlives_its_host_and_a_shared_link_leads_to_it(transport: &str) {
    let [surgeon, colleague, latecomer] = [(); 3].map(|()| User::new());
    surgeon.write_model("jaw.stl", [0.0; 3], 80.0);
    let (mut host, link) = surgeon.host(&["jaw.stl", "--transport", transport]);
    let mut guest = colleague.join(&link);
    // At low fidelity a quick drag is thinned out, so its final pose arrives only with what the
    // host sends as it leaves.
    guest.tell(json!({ "do": "fidelity", "level": "low" }));
    host.tell(json!({ "do": "grab", "object": "jaw" }));
    guest.await_object("jaw", "held", true);
    assert!(
        guest
            .error_of(json!({ "do": "place", "object": "jaw" }))
            .contains("somebody else is holding it")
    );

    host.tell(json!({ "do": "place", "object": "jaw", "position": [1, 2, 3] }));
    host.interrupt();
    assert!(host.await_exit().success());
    guest.expect(json!({ "event": "peer", "state": "left" }));
    let successor = guest.id();
    assert_eq!(guest.await_object("jaw", "owner", successor)["held"], false);

    let shared = guest.tell(json!({ "do": "share" }));
    let mut late = latecomer.join(shared["url"].as_str().unwrap());
    assert_eq!(pose(&late.object("jaw")), Pose::at([1.0, 2.0, 3.0]));
}

on_every_transport!(a_model_added_later_reaches_the_others_in_its_own_frame);
fn a_model_added_later_reaches_the_others_in_its_own_frame(transport: &str) {
    let [surgeon, colleague] = [(); 2].map(|()| User::new());
    surgeon.write_model("jaw.stl", [0.0; 3], 80.0);
    colleague.write_model("scans/skull.stl", [10.0, 0.0, 0.0], 2.0);
    surgeon.trust(&colleague);
    let (mut host, link) = surgeon.host(&["jaw.stl", "--transport", transport]);
    let mut guest = colleague.join(&link);
    guest.tell(json!({ "do": "add", "name": "skull", "model": "scans/skull.stl", "units": "cm" }));
    let skull = host.await_object("skull", "state", "live");
    assert!(pose(&skull).distance_to(Pose::at([0.11, 0.01, 0.01])) < 1e-9);
}

on_every_transport!(two_sessions_of_one_model_do_not_meet);
fn two_sessions_of_one_model_do_not_meet(transport: &str) {
    let user = User::new();
    user.write_model("jaw.stl", [0.0; 3], 80.0);
    let ((mut first, link), (mut second, other_link)) = (
        user.host(&["jaw.stl", "--transport", transport]),
        user.host(&["jaw.stl", "--transport", transport]),
    );
    let _guest = user.join(&link);
    let _other_guest = user.join(&other_link);
    for host in [&mut first, &mut second] {
        host.expect(json!({ "event": "peer", "state": "joined" }));
        assert_eq!(host.peer_count(), 1);
    }
}
