//! A session on a relay's web port, on loopback. Participants who lose all their UDP have only the relay.

use crate::support::clinic::{Clinic, NO_UDP, join_without_udp};
use crate::support::secrets::{contains, key_in, to_hex};
use crate::support::web_port::admission_of;
use crate::support::{User, eventually, web};
use madake_gateway::Call;
use madake_registry::HttpAccess;
use madake_relay::{RelayConnection, RelayEvent};
use madake_world::{
    PeerId,
    transport::{ChannelId, Destination},
};
use serde_json::json;

fn try_to_host(user: &User, options: &[&str]) -> crate::support::FinishedCommand {
    user.run(&[&["host", "jaw.stl", "--headless", "--for", "0s"], options].concat())
}

#[test]
fn the_link_is_at_the_relay_works_without_its_host_and_is_the_same_after_resume() {
    let clinic = Clinic::start(&[]);
    let [colleague, student] = [(); 2].map(|()| User::new());
    let (mut host, link) = clinic.host();
    assert!(link.starts_with(&clinic.relay.url), "{link}");
    let mut guest = join_without_udp(&colleague, &link);
    assert_eq!(guest.share(), link);
    colleague.write_large_model("skull.stl", 100);
    guest.tell(json!({ "do": "add", "name": "skull", "model": "skull.stl" }));
    host.await_live(&["jaw", "skull"]);
    host.place("skull", 1.0);
    guest.await_place("skull", 1.0);

    host.quit();
    let mut latecomer = join_without_udp(&student, &link);
    latecomer.await_live(&["jaw", "skull"]);
    latecomer.place("jaw", 2.0);
    guest.await_place("jaw", 2.0);
    let (mut host, resumed_link) = clinic.surgeon.resume(&NO_UDP);
    assert_eq!(resumed_link, link);
    host.await_place("jaw", 2.0);
}

#[test]
fn the_relay_keeps_neither_the_key_nor_anything_readable() {
    let clinic = Clinic::start(&[]);
    let (_host, link) = clinic.host();
    let key = link.parse::<madake_registry::Link>().unwrap().key.unwrap().0;
    let in_link = key_in(&link);
    let in_hex = to_hex(key);
    let files = clinic.operator.files_below("home");
    let bundles = files.iter().filter(|file| file.extension() == Some("bar".as_ref()));
    assert_eq!(bundles.count(), 1, "{files:?}");
    for file in files {
        let bytes = std::fs::read(&file).unwrap();
        for secret in [&key[..], in_link.as_bytes(), in_hex.as_bytes(), b"jaw.stl"] {
            assert!(!contains(&bytes, secret), "{file:?}");
        }
    }
    clinic.surgeon.write_model("jaw.stl", [0.0; 3], 80.0);
    try_to_host(&clinic.surgeon, &["--public", "--relay", &clinic.relay.url])
        .failed_saying(&["has no key"]);
}

#[test]
fn only_a_trusted_key_hosts_and_a_setting_does_not_stand_in_the_way_of_work() {
    let clinic = Clinic::start(&[]);
    let stranger = User::new();
    stranger.write_model("jaw.stl", [0.0; 3], 80.0);
    let key = stranger.succeed(&["key", "show"]);
    let key = key.split(' ').nth(1).unwrap().trim();
    try_to_host(&stranger, &["--relay", &clinic.relay.url])
        .failed_saying(&["does not trust your key", key]);
    assert_eq!(
        [clinic.relay.metric("refused_hosts_total"), clinic.relay.metric("sessions")],
        [1, 0]
    );

    stranger.write("home/settings.toml", format!("[relay]\nurl = '{}'", clinic.relay.url));
    let (host, link) = stranger.host_jaw(&[]);
    host.await_words("goes on without it");
    assert!(!link.contains("relay=1"));
    clinic.operator.trust(&stranger);
    let (mut host, link) = stranger.host_jaw(&[]);
    assert!(link.starts_with(&clinic.relay.url));

    clinic.operator.succeed(&["trust", "revoke", "other.pub"]);
    join_without_udp(&User::new(), &link).await_words("no longer trusts the session's host");

    host.quit();
    std::fs::remove_file(stranger.path("home/key")).unwrap();
    clinic.operator.trust(&stranger);
    let (mut host, _) = stranger.resume(&[]);
    let colleague = User::new();
    let mut guest = join_without_udp(&colleague, &link);
    host.await_live(&["jaw"]);
    host.place("jaw", 1.0);
    guest.await_place("jaw", 1.0);
}

#[test]
fn what_is_no_relay_is_said_to_be_none() {
    let user = User::new();
    user.write_model("jaw.stl", [0.0; 3], 80.0);
    let server = web::Web::start();
    try_to_host(&user, &["--relay", &server.url("")])
        .failed_saying(&["cannot host on the relay", "404"]);
    try_to_host(&user, &["--relay", "ftp://127.0.0.1"]).failed_saying(&["no relay's address"]);
    assert!(user.kept_sessions().is_empty());
}

#[test]
fn work_outlasts_a_restart_of_the_relay_and_the_loss_of_its_disk() {
    let mut clinic = Clinic::start(&[]);
    let colleague = User::new();
    let (mut host, link) = clinic.host();
    let mut guest = join_without_udp(&colleague, &link);
    guest.await_live(&["jaw"]);

    clinic.relay.process.kill();
    guest.pin("canal", "jaw");
    guest.await_words("cannot use the relay");
    clinic.restart_relay();
    host.await_live(&["canal"]);
    guest.await_words("The relay works again");

    clinic.relay.process.kill();
    std::fs::remove_dir_all(clinic.operator.path("home/relayed")).unwrap();
    host.pin("nerve", "jaw");
    clinic.restart_relay();
    guest.await_live(&["nerve"]);
    join_without_udp(&User::new(), &link).await_live(&["jaw", "canal", "nerve"]);
}

#[test]
fn a_session_is_resumed_without_its_relay_and_moved_to_another() {
    let mut clinic = Clinic::start(&[]);
    let (mut host, link) = clinic.host();
    host.await_live(&["jaw"]);
    host.place("jaw", 1.0);
    host.quit();
    clinic.relay.process.kill();
    let (mut host, resumed_link) = clinic.surgeon.resume(&[]);
    assert_eq!(resumed_link, link);
    host.await_words("cannot use the relay");
    host.quit();

    let other = clinic.operator.start_web_relay(&["--http", "127.0.0.1:0"]);
    let (_host, link) = clinic.surgeon.resume(&[&["--relay", &other.url], &NO_UDP[..]].concat());
    assert!(link.starts_with(&other.url));
    join_without_udp(&User::new(), &link).await_place("jaw", 1.0);
}

#[test]
fn those_who_came_by_an_earlier_link_follow_to_the_relay() {
    let clinic = Clinic::start(&[]);
    let [assistant, nurse, colleague] = [(); 3].map(|()| User::new());
    let (mut host, local_link) = clinic.surgeon.host_jaw(&[]);
    let mut before = assistant.join(&local_link);
    let link = host.tell(json!({ "do": "share", "relay": clinic.relay.url }))["url"].take();
    let mut after = nurse.join(&local_link);
    eventually("all three are at the relay", || {
        (clinic.relay.metric("connections") == 3).then_some(())
    });

    let mut remote = join_without_udp(&colleague, link.as_str().unwrap());
    host.quit();
    remote.await_live(&["jaw"]);
    remote.place("jaw", 1.0);
    before.await_place("jaw", 1.0);
    after.await_place("jaw", 1.0);
    assert!(!before.share().contains("relay=1"), "nobody else chooses where one's own links lead");
}

#[test]
fn each_limit_is_named_when_it_is_reached() {
    let clinic =
        Clinic::start(&["--max-members", "2", "--max-storage", "1", "--max-sessions", "2"]);
    let (_host, link) = clinic.host();
    let [colleague, student] = [(); 2].map(|()| User::new());
    let _guest = join_without_udp(&colleague, &link);
    eventually("both are at the relay", || (clinic.relay.metric("connections") == 2).then_some(()));
    join_without_udp(&student, &link).await_words("--max-members");

    clinic.surgeon.write_large_model("jaw.stl", 400);
    for limit in ["--max-storage", "--max-sessions"] {
        try_to_host(&clinic.surgeon, &["--relay", &clinic.relay.url]).failed_saying(&[limit]);
    }
    assert!(web::get(&format!("{}health", clinic.relay.url), "*/*").ends_with(b"\r\n\r\nok\n"));
}

fn await_first_event(connection: &mut RelayConnection) -> RelayEvent {
    eventually("the relay answers", || connection.poll_event())
}

#[test]
fn a_flood_is_limited_and_a_wrong_key_admits_nobody() {
    let clinic = Clinic::start(&[]);
    let (mut host, link) = clinic.host();
    let (folder, admission_key) = admission_of(&link);
    let connect = |key| {
        RelayConnection::start(&folder, PeerId(1), key, HttpAccess::default(), None, || ()).unwrap()
    };
    assert!(
        matches!(await_first_event(&mut connect([0; 32])), RelayEvent::Failed(why) if why.contains("key"))
    );

    let colleague = User::new();
    let mut guest = join_without_udp(&colleague, &link);
    guest.await_live(&["jaw"]);
    let mut flooder = connect(admission_key);
    assert!(matches!(await_first_event(&mut flooder), RelayEvent::Admitted));
    let junk = Vec::from_iter(
        (0..128).map(|_| Call::Send(Destination::Channel(ChannelId::DIRECTORY), vec![2; 1000])),
    );
    let mut step = 0.0;
    eventually("thousands of datagrams have been dropped", || {
        while flooder.has_room() {
            flooder.send(&junk);
        }
        step += 1.0;
        host.place("jaw", step);
        guest.await_place("jaw", step);
        (clinic.relay.metric("rate_limited_datagrams_total") > 2000).then_some(())
    });
}
