//! Session discovery by SAP: listing sessions, joining one by name, and sharing the multicast group
//! with other programs.

use crate::support::secrets::to_hex;
use crate::support::systems::{Daemon, Lan, Tshark};
use crate::support::{User, eventually};
use serde_json::{Value, json};
use std::net::{Ipv4Addr, UdpSocket};
use std::process::Stdio;

const GROUP: Ipv4Addr = Ipv4Addr::new(239, 195, 255, 255);

/// The announced sessions whose names end with `model`. Other tests announce on this machine too,
/// so each test looks only for its own model's name.
fn listed(user: &User, model: &str, options: &[&str]) -> Vec<Value> {
    let report = user.report(&[&["sessions"], options].concat());
    report["sessions"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|session| session["name"].as_str().unwrap().ends_with(model))
        .cloned()
        .collect()
}

#[test]
fn a_public_session_is_listed_while_anyone_is_in_it_and_opens_by_name() {
    let [surgeon, colleague, latecomer] = [(); 3].map(|()| User::new());
    let name = format!("atlas-{}", std::process::id());
    let model = format!("{name}.stl");
    surgeon.write_model(&model, [0.0; 3], 80.0);
    let (_private, _) = surgeon.host(&[&model]);
    assert_eq!(listed(&colleague, &name, &[]), [""; 0]);
    colleague.run(&["open", &name]).failed_saying(&["no public session", "--lan"]);

    let (mut host, link) = surgeon.host(&[&model, "--public"]);
    assert_eq!(eventually("it is listed", || listed(&colleague, &name, &[]).pop())["url"], link);
    let mut guest = colleague.join(&name);
    guest.tell(json!({ "do": "place", "object": name, "position": [1, 2, 3] }));
    host.quit();
    let sessions = eventually("the guest announces it", || {
        Some(listed(&latecomer, &name, &[])).filter(|sessions| !sessions.is_empty())
    });
    assert_eq!((sessions.len(), &sessions[0]["url"]), (1, &json!(guest.share())));
    let mut late = latecomer.join(sessions[0]["name"].as_str().unwrap());
    late.await_object(&name, "position", json!([1.0, 2.0, 3.0]));

    surgeon.write_model(&model, [0.0; 3], 90.0);
    let (mut namesake, _) = surgeon.host(&[&model, "--public"]);
    colleague.run(&["open", &name]).failed_saying(&["2 public sessions", "madake sessions"]);
    for participant in [&mut guest, &mut late, &mut namesake] {
        participant.quit();
    }
    assert_eq!(listed(&latecomer, &name, &[]), [""; 0]);
}

#[test]
#[ignore = "needs root, iproute2 and tshark"]
fn tshark_decodes_announcements_and_a_private_one_reveals_nothing() {
    let lan = Lan::of(2, "tshark");
    let surgeon = lan.user(0);
    let observer = lan.user(1);
    let fields = [
        "sap.flags.t",
        "sdp.owner.sessionid",
        "sdp.session_name",
        "sdp.uri",
        "sdp.connection_info.address",
        "_ws.expert",
        "_ws.malformed",
        "udp.payload",
    ];
    let tshark = Tshark::start(&observer, "udp port 9875", &fields);
    let is_deletion = |packet: &[&str]| ["1", "True"].contains(&packet[0]);

    surgeon.write_model("jaw.stl", [0.0; 3], 80.0);
    let (mut public, link) = surgeon.host(&["jaw.stl", "--lan", "--public"]);
    let announced = tshark.await_packet("the public one is announced", |packet| packet[3] == link);
    assert!(announced[2].ends_with("/jaw") && announced[4].starts_with("239.19"), "{announced:?}");
    let (mut private, link) = surgeon.host(&["jaw.stl", "--lan"]);
    let hidden =
        tshark.await_packet("the private one is announced", |packet| packet[1] != announced[1]);
    assert!(
        hidden[2] == "-" && hidden[3].is_empty() && hidden[4].starts_with("239.19"),
        "{hidden:?}"
    );
    for secret in ["jaw", "http", &link.split_once("digest=").unwrap().1[..8]] {
        assert!(!hidden[7].contains(&to_hex(secret)), "{secret}");
    }

    let mut guest = observer.join(&link);
    private.quit();
    public.quit();
    tshark.await_packet("the public one is withdrawn", |packet| {
        is_deletion(packet) && packet[1] == announced[1]
    });
    let deletions = observer
        .read_text("decoded")
        .lines()
        .filter(|line| is_deletion(&line.split('\t').collect::<Vec<_>>()))
        .count();
    assert_eq!(deletions, 1, "somebody is still in the private one");
    guest.expect(json!({ "event": "peer", "state": "left" }));
    guest.quit();
    tshark.await_packet("the private one is withdrawn", |packet| {
        is_deletion(packet) && packet[1] == hidden[1]
    });
    for line in observer.read_text("decoded").lines() {
        assert_eq!(
            line.split('\t').collect::<Vec<_>>()[5..7],
            ["", ""],
            "tshark complains: {line}"
        );
    }
}

#[test]
#[ignore = "needs root, iproute2 and ffmpeg"]
fn ffmpegs_announcements_on_our_group_disturb_nothing() {
    let lan = Lan::of(3, "ffmpeg");
    let [surgeon, colleague, broadcaster] = [0, 1, 2].map(|nth| lan.user(nth));
    broadcaster.shell("ip route add 224.0.0.0/4 dev cable");
    let ear = lan.within(2, || {
        let socket = UdpSocket::bind((GROUP, 9875)).unwrap();
        socket
            .join_multicast_v4(&GROUP, &Ipv4Addr::UNSPECIFIED)
            .and(socket.set_nonblocking(true))
            .map(|()| socket)
            .unwrap()
    });
    surgeon.write_model("jaw.stl", [0.0; 3], 80.0);
    let (mut host, link) = surgeon.host(&["jaw.stl", "--lan", "--public"]);

    let target = format!("sap://239.192.7.7:5004?announce_addr={GROUP}&ttl=1");
    let arguments = [
        "-re",
        "-f",
        "lavfi",
        "-i",
        "sine",
        "-t",
        "120",
        "-c:a",
        "pcm_mulaw",
        "-metadata",
        "title=radio/jaw",
        "-f",
        "sap",
        &target,
    ];
    let listing = std::thread::scope(|threads| {
        // Listen for longer than the five seconds between ffmpeg's announcements.
        let survey = threads.spawn(|| listed(&colleague, "", &["--lan", "--for", "8s"]));
        let _ffmpeg =
            Daemon::start(broadcaster.program("ffmpeg", &arguments).stderr(Stdio::null()));
        let mut packet = [0; 2000];
        eventually("ffmpeg announces", || {
            ear.recv(&mut packet)
                .ok()
                .filter(|length| String::from_utf8_lossy(&packet[..*length]).contains("m=audio"))
        });
        survey.join().unwrap()
    });
    assert_eq!(listing.iter().map(|session| &session["url"]).collect::<Vec<_>>(), [&json!(link)]);

    let mut guest = colleague.start(&["open", "jaw", "--lan", "--untrusted", "once"]);
    guest.await_object("jaw", "owner", host.id());
    assert!(!host.said().contains("warning"), "{}", host.said());
}
