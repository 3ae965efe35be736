//! A host stops, and carries on another day with the same work and the same link.

use crate::support::{User, keeping, on_every_udp_transport};
use serde_json::json;
use std::net::TcpListener;

on_every_udp_transport!(a_resumed_session_has_its_work_and_its_link_and_a_waiting_guest_is_joined);
fn a_resumed_session_has_its_work_and_its_link_and_a_waiting_guest_is_joined(transport: &str) {
    let [surgeon, colleague] = [(); 2].map(|()| User::new());
    surgeon.make_drone();
    colleague.write_model("implant.stl", [0.0; 3], 20.0);
    let (mut host, link) = surgeon.host_jaw(&["--transport", transport]);
    let mut guest = colleague.join(&link);
    guest.tell(json!({ "do": "add", "name": "implant", "model": "implant.stl" }));
    host.tell(json!({ "do": "add", "name": "drone", "module": "drone.bar" }));
    host.place("jaw", 1.0);
    host.pin("nerve", "jaw");
    host.tell(json!({ "do": "lock", "object": "jaw", "locked": true }));
    host.await_live(&["implant"]);
    host.quit();
    assert!(host.said().contains("`madake resume jaw`"), "{}", host.said());

    surgeon.remove("jaw.stl");
    surgeon.remove("drone.bar");
    surgeon.succeed(&["cache", "clean"]);
    guest.place("implant", 2.0);
    let (mut host, resumed_link) = surgeon.resume(&[]);
    assert_eq!(resumed_link, link);
    host.await_live(&["jaw", "implant", "drone"]);
    host.await_place("jaw", 1.0);
    assert_eq!(host.object("jaw")["locked"], true);
    assert_eq!(host.measurement("nerve")["text"], "text of nerve");
    host.await_place("implant", 2.0);
    guest.quit();
    User::new().join(&link).await_live(&["implant", "drone"]);
}

#[test]
fn a_host_that_is_killed_at_any_moment_resumes_with_its_work() {
    keeping::kill_and_resume(1, 4);
}

#[test]
fn sessions_are_listed_mentioned_and_forgotten_by_name() {
    let user = User::new();
    user.run(&["resume", "--headless"]).failed_saying(&["no session has been hosted"]);
    let (mut first, link) = user.host_jaw(&[]);
    first.place("jaw", 1.0);
    user.run(&["resume", "--headless"]).failed_saying(&["jaw is running already"]);
    user.run(&["resume", "--forget", "jaw"]).failed_saying(&["leave it first"]);
    first.quit();

    let (mut second, _) = user.host_jaw(&[]);
    second.await_words("earlier work, from less than a minute ago; `madake resume jaw`");
    assert_eq!(second.object("jaw")["position"][0], 0.04);
    second.quit();
    user.succeed(&["demo", "--headless", "--for", "0s"]);
    let kept = user.kept_sessions();
    assert_eq!(Vec::from_iter(kept.iter().map(|session| &session["name"])), ["jaw-2", "jaw"]);
    assert!(kept[0]["bytes"].as_u64() > Some(500) && kept[0]["date"].is_string(), "{kept:?}");

    let (mut resumed, resumed_link) = user.resume(&["jaw"]);
    assert_eq!(resumed_link, link);
    resumed.await_place("jaw", 1.0);
    resumed.quit();
    user.succeed(&["resume", "--forget", "jaw"]);
    assert_eq!(user.kept_sessions().len(), 1);
    user.run(&["resume", "jaw", "--headless"]).failed_saying(&["--list"]);
}

#[test]
fn if_its_port_is_taken_a_session_says_so_and_gives_its_new_link() {
    let user = User::new();
    let (mut host, link) = user.host_jaw(&[]);
    host.place("jaw", 1.0);
    host.quit();
    let _squatter = TcpListener::bind(link.split('/').nth(2).unwrap()).unwrap();
    let (host, new_link) = user.resume(&[]);
    assert_ne!(new_link, link);
    host.await_words("send the others its new link");
    User::new().join(&new_link).await_place("jaw", 1.0);
}

#[test]
fn a_port_that_the_host_chose_is_taken_again_once_it_is_free() {
    let user = User::new();
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string();
    let (mut host, link) = user.host_jaw(&["--port", &port]);
    host.quit();
    let squatter = TcpListener::bind(format!("127.0.0.1:{port}")).unwrap();
    let (mut host, elsewhere) = user.resume(&[]);
    assert_ne!(elsewhere, link);
    host.quit();
    drop(squatter);
    assert_eq!(user.resume(&[]).1, link);
}

#[test]
fn an_opened_file_and_a_public_session_are_resumed_too() {
    let user = User::new();
    let (mut host, link) = user.host_jaw(&["--public"]);
    host.place("jaw", 1.0);
    host.tell(json!({ "do": "lock", "object": "jaw" }));
    host.tell(json!({ "do": "save", "path": "plan.bar" }));
    host.quit();
    user.succeed(&["cache", "clean"]);
    let (mut host, resumed_link) = user.resume(&[]);
    assert_eq!(resumed_link, link);
    host.await_place("jaw", 1.0);
    host.quit();

    let mut opened = user.join("plan.bar");
    assert_eq!(opened.object("jaw")["locked"], true);
    opened.tell(json!({ "do": "lock", "object": "jaw", "locked": false }));
    opened.place("jaw", 2.0);
    opened.quit();
    user.resume(&[]).0.await_place("jaw", 2.0);
}

#[test]
fn a_world_with_cells_is_resumed_and_saved_with_what_is_out_of_range() {
    let user = User::new();
    let (mut host, _) = user.host_jaw(&["--cell", "10"]);
    host.await_live(&["jaw"]);
    user.write_model("hut.stl", [0.0; 3], 50.0);
    host.tell(json!({ "do": "add", "name": "hut", "model": "hut.stl", "position": [200, 0, 0] }));
    host.place("jaw", 100.0);
    host.expect(json!({ "event": "object", "name": "jaw", "state": "removed" }));
    host.quit();
    user.succeed(&["cache", "clean"]);

    let (mut host, _) = user.resume(&[]);
    host.tell(json!({ "do": "save", "path": "world.bar" }));
    for mut session in [host, user.join("world.bar")] {
        assert!(session.names().is_empty());
        for (name, x) in [("jaw", 100.0), ("hut", 200.0)] {
            session.tell(json!({ "do": "go", "position": [x, 0, 0] }));
            session.await_live(&[name]);
            session.await_place(name, x);
        }
    }
}
