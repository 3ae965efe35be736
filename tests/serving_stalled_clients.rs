//! The HTTP servers, under clients that request a large bundle and then stop reading, as a
//! suspended laptop does.

use crate::support::{User, bundles::noise, eventually, participant::Participant};
use serde_json::json;
use std::{io::Write, net::TcpStream};

/// Starts Madake under `ulimit LIMIT`.
fn start_limited(user: &User, limit: &str, arguments: &str) -> Participant {
    let line =
        format!("ulimit {limit}; exec '{}' {arguments} --json", env!("CARGO_BIN_EXE_madake"));
    Participant::piped(&mut user.program("bash", &["-ec", &line]))
}

fn descriptors(server: &Participant) -> usize {
    std::fs::read_dir(format!("/proc/{}/fd", server.process().id())).unwrap().count()
}

fn stall(link: &str, count: usize) -> Vec<TcpStream> {
    let url = url::Url::parse(link).unwrap();
    let ask = |_| {
        let mut stream = TcpStream::connect(url.authority()).unwrap();
        stream
            .write_all(format!("GET {} HTTP/1.1\r\nHost: a\r\n\r\n", url.path()).as_bytes())
            .unwrap();
        stream
    };
    (0..count).map(ask).collect()
}

/// Packs a session that is too large for any socket's buffers.
fn large_session(author: &User) -> String {
    author.write("rounds/scan.bin", noise(6 << 20));
    let rest =
        "[pack]\ninclude = ['scan.bin']\n[[objects]]\nname = 'cube'\nmodule = 'madake/rigid'";
    author.make_data("ward/rounds", "1.0.0", rest)
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs a Unix shell")]
fn two_hundred_stalled_clients_keep_nobody_from_joining_or_saving() {
    let [surgeon, colleague] = [(); 2].map(|()| User::new());
    let arguments = format!("host {} --headless", large_session(&surgeon));
    let mut host = start_limited(&surgeon, "-n 256", &arguments);
    let link = host.link();
    let before = descriptors(&host);
    let _clients = stall(&link, 200);
    eventually("they are being served", || (descriptors(&host) > before + 100).then_some(()));
    host.tell(json!({ "do": "save", "path": "saved.bar" }));
    colleague.join(&link).expect(json!({ "event": "peer", "state": "joined" }));
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs /proc")]
fn a_participant_and_a_registry_drop_a_client_that_has_stalled() {
    let user = User::new();
    let session = large_session(&user);
    user.succeed(&["publish", &session, "--to", "registry"]);
    let (host, link) = user.host(&[&session]);
    let (registry, url) = user.serve_registry();
    let servers = [(host, link), (registry, format!("{url}ward/rounds/1.0.0.bar"))];
    let stalled = servers.map(|(server, link)| {
        let before = descriptors(&server);
        let clients = stall(&link, 20);
        eventually("they are being served", || (descriptors(&server) > before + 30).then_some(()));
        (server, before, clients)
    });
    for (server, before, _clients) in &stalled {
        eventually("they are dropped", || (descriptors(server) < before + 10).then_some(()));
    }
}

#[track_caller]
fn assert_limit_is_raised(command: &str) {
    let user = User::new();
    let mut server = start_limited(&user, "-Sn 256; ulimit -Hn 1000", command);
    server.expect(json!({ "event": "listening" }));
    let path = format!("/proc/{}/limits", server.process().id());
    let limits = std::fs::read_to_string(path).unwrap();
    let line = limits.lines().find_map(|line| line.strip_prefix("Max open files")).unwrap();
    assert_eq!(Vec::from_iter(line.split_whitespace()), ["1000", "1000", "files"]);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs /proc")]
fn a_registry_raises_its_limit_of_descriptors() {
    assert_limit_is_raised("registry serve registry --listen 127.0.0.1:0");
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs /proc")]
fn a_relay_raises_its_limit_of_descriptors() {
    assert_limit_is_raised(&format!("relay --listen {}", crate::support::relays::free_locator()));
}
