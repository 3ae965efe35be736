//! A program runs sessions through the `madake-runtime` library.

#[allow(dead_code)]
#[path = "../examples/host_and_join.rs"]
mod host_and_join;

use crate::support::{User, WAIT_TIMEOUT, eventually};
use madake_runtime::world::environment::Event;
use madake_runtime::{Content, Home, HostOptions, Options, Session};
use serde_json::json;
use std::net::TcpListener;
use std::time::{Duration, Instant};

fn host_a_jaw(user: &User) -> Session {
    user.write_model("jaw.stl", [0.0; 3], 80.0);
    let options = Options::new(Home::at(user.path("home")));
    let content = Content::Models(vec![user.path("jaw.stl")]);
    Session::host(content, &HostOptions::default(), &options).unwrap()
}

#[track_caller]
fn run_until(session: &mut Session, mut is_done: impl FnMut(&Session) -> bool) {
    let began = Instant::now();
    while !is_done(session) {
        assert!(began.elapsed() < WAIT_TIMEOUT);
        session.run_for(Duration::from_millis(10)).unwrap();
    }
}

#[test]
fn the_example_hosts_and_joins_in_one_process_and_under_40_lines() {
    let user = User::new();
    user.write_model("jaw.stl", [0.0; 3], 80.0);
    assert_eq!(host_and_join::lift_together(user.path("jaw.stl")).unwrap(), 0.1);
    assert!(include_str!("../examples/host_and_join.rs").lines().count() < 40);
}

#[test]
fn an_embedded_host_sees_a_guest_of_the_command_line_come_and_act() {
    let user = User::new();
    let mut host = host_a_jaw(&user);
    let events = host.events().unwrap();
    let link = host.link().unwrap();
    let colleague = User::new();
    let mut guest = colleague.start(&["open", &link, "--untrusted", "once"]);
    guest.type_line(json!({ "do": "place", "object": "jaw", "position": [0, 1, 0] }));

    run_until(&mut host, |_| events.try_iter().any(|event| matches!(event, Event::PeerJoined(_))));
    run_until(&mut host, |host| {
        host.scene().unwrap().iter().any(|piece| piece.motion.pose.position == [0.0, 1.0, 0.0])
    });
    host.save(&user.path("saved.bar")).unwrap();
    user.join("saved.bar").await_object("jaw", "position", json!([0.0, 1.0, 0.0]));
}

#[test]
fn leaving_frees_the_port_of_the_link() {
    let user = User::new();
    let mut host = host_a_jaw(&user);
    let address = url::Url::parse(&host.link().unwrap()).unwrap().socket_addrs(|| None).unwrap()[0];
    assert!(TcpListener::bind(address).is_err());
    host.leave();
    // A child process that another test is starting may hold a copy of the socket for a moment.
    eventually("the port is free", || TcpListener::bind(address).ok());
}

#[test]
fn a_hosts_link_costs_no_event_and_polling_with_no_time_runs_the_session() {
    let user = User::new();
    let mut host = host_a_jaw(&user);
    host.link().unwrap();
    assert!(!host.has_joined().unwrap(), "no module has run yet");
    let events = host.events().unwrap();
    eventually("the jaw is added", || {
        host.run_for(Duration::ZERO).unwrap();
        events.try_iter().find(|event| matches!(event, Event::Added(..)))
    });
}
