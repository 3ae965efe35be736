//! Hospitals that let only HTTPS out, through a proxy, meet on a relay.

use crate::support::browser::Chromium;
use crate::support::browser_session::{LAPTOP, await_model};
use crate::support::control_stream::{ControlStream, move_jaw_in_turn};
use crate::support::home_network::HomeNetwork;
use crate::support::participant::Participant;
use crate::support::systems::{Daemon, Lan};
use crate::support::{FinishedCommand, REPOSITORY, User, eventually};
use serde_json::{Value, json};
use std::process::{Command, Stdio};

/// An address that is reserved for documentation, and so counts as public.
const RELAY: &str = "198.51.100.7";
/// It closes a connection that has been idle for 10 s.
const TINYPROXY: &str =
    "Port 8888\nTimeout 10\nConnectPort 443\nBasicAuth doctor secret\nLogLevel Critical\n";
const OWN_TLS: [&str; 6] = ["--https", "0.0.0.0:443", "--cert", "site.crt", "--key", "site.key"];

/// Machines 0 and 1 of `internet` are the hospitals' routers, 2 is the relay, 3 the proxy and 4 a laptop.
struct Hospitals {
    _proxy: Daemon,
    operator: User,
    doctors: [User; 2],
    sites: [HomeNetwork; 2],
    internet: Lan,
}

fn await_port(user: &User, port: u16) {
    eventually("the server listens", || {
        user.shell("ss -ltn").contains(&format!(":{port} ")).then_some(())
    });
}

impl Hospitals {
    fn build(label: &str) -> Self {
        let internet = Lan::of(5, label);
        let sites = [0, 1]
            .map(|nth| HomeNetwork::behind(&internet, nth, &format!("{label}{nth}")).with_nat());
        for site in &sites {
            site.router.shell(&format!(
                "nft 'add chain ip nat through {{ type filter hook forward priority 0; policy drop; }}
                add rule ip nat through ct state established accept
                add rule ip nat through ip daddr {} tcp dport 8888 accept'",
                Lan::address(3)
            ));
        }
        let operator = internet.user(2);
        operator.shell(&format!("ip address add {RELAY}/32 dev cable"));
        for nth in [3, 4] {
            internet.user(nth).shell(&format!("ip route add {RELAY} dev cable"));
        }
        operator.make_certificate(&format!("IP:{RELAY}"), 0);
        operator.write("proxy.conf", TINYPROXY);
        let mut proxy = Command::new("ip");
        proxy
            .args(["netns", "exec", &internet.names[3], "tinyproxy", "-d", "-c"])
            .arg(operator.path("proxy.conf"));
        let _proxy = Daemon::start(proxy.stdout(Stdio::null()).stderr(Stdio::null()));
        await_port(&internet.user(3), 8888);
        let doctors = sites.each_ref().map(HomeNetwork::user);
        operator.trust(&doctors[0]);
        doctors[0].write_model("jaw.stl", [0.0; 3], 80.0);
        Self { _proxy, operator, doctors, sites, internet }
    }

    /// A doctor's command, with the proxy and the relay's authority in its environment.
    fn command(&self, doctor: usize, arguments: &[&str]) -> Command {
        let mut command = self.doctors[doctor].command(arguments);
        for name in ["NO_PROXY", "no_proxy", "https_proxy"] {
            command.env_remove(name);
        }
        command.env("HTTPS_PROXY", format!("http://doctor:secret@{}:8888", Lan::address(3)));
        command.env("SSL_CERT_FILE", self.operator.path("ca.crt"));
        command.args(["--headless", "--untrusted", "once"]);
        command
    }

    /// A host, a native guest and a browser share a session, and each adds or moves something.
    fn meet_at(&self, relay: &str) {
        let mut host = Participant::piped(
            &mut self.command(0, &["host", "jaw.stl", "--json", "--relay", relay]),
        );
        let link = host.link();
        let mut guest = Participant::piped(&mut self.command(1, &["open", &link, "--json"]));
        guest.expect(json!({ "event": "joined" }));
        let laptop = self.internet.user(4);
        let chromium = Chromium::start(&laptop, &["--ignore-certificate-errors"]);
        let mut tab = chromium.join(&link, LAPTOP);
        assert_eq!(tab.evaluate("isSecureContext"), true);
        await_model(&tab);
        assert_eq!(tab.share(), link);

        self.doctors[1].write_large_model("skull.stl", 100);
        guest.tell(json!({ "do": "add", "name": "skull", "model": "skull.stl" }));
        let mut all: [&mut ControlStream; 3] = [&mut host, &mut guest, &mut tab];
        for participant in &mut all {
            participant.await_live(&["skull"]);
        }
        move_jaw_in_turn(all);
        assert_eq!(relay_counters(&mut guest)["direct_peers"], 0);
        assert!(!host.said().contains("warning"), "{}", host.said());
    }
}

fn relay_counters(participant: &mut ControlStream) -> Value {
    participant.stats()["counters"]["relay"].take()
}

#[test]
#[ignore = "needs root, tinyproxy, openssl, libfaketime, Chromium and Rust's WebAssembly target"]
fn two_hospitals_and_a_browser_meet_with_nothing_but_the_link() {
    let hospitals = Hospitals::build("https");
    let _relay = hospitals.operator.start_web_relay(&OWN_TLS);
    hospitals.meet_at(RELAY);
}

#[test]
#[ignore = "needs root, tinyproxy, openssl and libfaketime"]
fn a_module_from_a_registry_on_the_hosts_own_machine_reaches_the_guest() {
    let hospitals = Hospitals::build("own");
    let _relay = hospitals.operator.start_web_relay(&OWN_TLS);
    let author = &hospitals.doctors[0];
    let (_registry, url) = author.serve_registry();
    author.make_drone();
    let module = author.succeed(&["publish", "drone.bar", "--to", &url]);
    let mut hosting = hospitals.command(0, &["host", "jaw.stl", "--json", "--relay", RELAY]);
    let mut host = Participant::piped(hosting.env("NO_PROXY", "127.0.0.1"));
    let link = host.link();
    host.tell(json!({ "do": "add", "name": "drone", "module": module.trim() }));
    let mut guest = Participant::piped(&mut hospitals.command(1, &["open", &link, "--json"]));
    guest.await_live(&["jaw", "drone"]);
    assert!(!guest.said().contains("warning"), "{}", guest.said());
}

#[test]
#[ignore = "needs root, nginx, tinyproxy, openssl, libfaketime, Chromium and Rust's WebAssembly target"]
fn they_meet_behind_nginx_as_the_manual_sets_it_up() {
    let hospitals = Hospitals::build("nginx");
    let operator = &hospitals.operator;
    let _relay = operator.start_web_relay(&["--http", "127.0.0.1:8080"]);
    let manual = std::fs::read_to_string(format!("{REPOSITORY}/docs/running-a-relay.md")).unwrap();
    let location = manual.split("```nginx\n").nth(1).unwrap().split("```").next().unwrap();
    operator.write(
        "nginx.conf",
        format!(
            "daemon off; master_process off; pid nginx.pid; events {{}} http {{ access_log off;
            server {{ listen 443 ssl; ssl_certificate site.crt; ssl_certificate_key site.key; {location} }} }}"
        ),
    );
    let prefix = operator.path("").display().to_string();
    let _nginx = Daemon::start(
        &mut operator.program("nginx", &["-p", &prefix, "-c", "nginx.conf", "-e", "stderr"]),
    );
    await_port(operator, 443);
    hospitals.meet_at(&format!("https://{RELAY}/madake"));
}

#[test]
#[ignore = "needs root, tinyproxy, openssl and libfaketime"]
fn a_bad_certificate_or_a_missing_password_is_explained_and_a_renewal_needs_no_restart() {
    let hospitals = Hospitals::build("certs");
    let operator = &hospitals.operator;
    let _relay = operator.start_web_relay(&OWN_TLS);
    let host = || hospitals.command(0, &["host", "jaw.stl", "--for", "0s", "--relay", RELAY]);
    FinishedCommand::of(host().env("HTTPS_PROXY", format!("http://{}:8888", Lan::address(3))))
        .failed_saying(&["USER:PASSWORD"]);
    FinishedCommand::of(host().env_remove("SSL_CERT_FILE")).failed_saying(&["SSL_CERT_FILE"]);
    operator.make_certificate(&format!("IP:{RELAY}"), 40);
    FinishedCommand::of(&mut host()).failed_saying(&["expired", "renew"]);
    operator.make_certificate("DNS:other.example", 0);
    FinishedCommand::of(&mut host()).failed_saying(&["other.example", "check the server's name"]);
    operator.make_certificate(&format!("IP:{RELAY}"), 0);
    FinishedCommand::of(&mut host()).success();

    let swapped = ["relay", "--https", "127.0.0.1:0", "--cert", "site.crt", "--key", "ca.key"];
    operator.run(&swapped).failed_saying(&["matching pair"]);
}

#[test]
#[ignore = "needs root, tinyproxy, openssl and libfaketime"]
fn a_connection_that_is_cut_silently_is_made_again() {
    let hospitals = Hospitals::build("cuts");
    let _relay = hospitals.operator.start_web_relay(&OWN_TLS);
    let mut host = Participant::piped(
        &mut hospitals.command(0, &["host", "jaw.stl", "--json", "--relay", RELAY]),
    );
    let mut guest =
        Participant::piped(&mut hospitals.command(1, &["open", &host.link(), "--json"]));
    guest.await_live(&["jaw"]);
    host.place("jaw", 1.0);
    guest.await_place("jaw", 1.0);
    // The router drops the connection's packets, with no word to either end.
    let ports = hospitals.doctors[1]
        .shell("ss -Htn state established | awk '{ sub(/.*:/, \"\", $3); print $3 }'");
    let ports = Vec::from_iter(ports.lines()).join(",");
    hospitals.sites[1].router.shell(&format!("nft 'insert rule ip nat through tcp sport {{ {ports} }} drop; insert rule ip nat through tcp dport {{ {ports} }} drop'"));
    guest.pin("canal", "jaw");
    host.await_live(&["canal"]);
}

#[test]
#[ignore = "needs root, for network namespaces"]
fn neighbours_talk_directly_and_fall_back_on_the_relay() {
    let lan = Lan::of(3, "direct");
    let [surgeon, colleague, operator] = [0, 1, 2].map(|nth| lan.user(nth));
    operator.trust(&surgeon);
    let relay = operator.start_web_relay(&["--http", &format!("{}:80", Lan::address(2))]);
    let (mut host, link) = surgeon.host_jaw(&["--relay", &relay.url]);
    let mut guest = colleague.join(&link);
    let await_paths = |participant: &mut Participant, direct: u64| {
        eventually("the paths have settled", || {
            let counters = relay_counters(participant);
            (counters["direct_peers"] == direct && counters["relayed_peers"] == 1 - direct)
                .then_some(())
        });
    };
    await_paths(&mut host, 1);
    await_paths(&mut guest, 1);
    let relayed =
        |guest: &mut Participant| relay_counters(guest)["datagrams_received"].as_u64().unwrap();
    let before = relayed(&mut guest);
    for step in 1..=200 {
        host.place("jaw", step.into());
        guest.await_place("jaw", step.into());
    }
    assert!(relayed(&mut guest) - before < 100);

    colleague.shell("nft 'add table ip wall; add chain ip wall in { type filter hook input priority 0; }; add rule ip wall in meta l4proto udp drop'");
    host.place("jaw", 0.5);
    guest.await_place("jaw", 0.5);
    colleague.write_large_model("skull.stl", 100);
    guest.tell(json!({ "do": "add", "name": "skull", "model": "skull.stl" }));
    host.await_live(&["skull"]);
    assert!(!guest.has_seen(json!({ "event": "peer", "state": "left" })));
    colleague.shell("nft delete table ip wall");
    await_paths(&mut guest, 1);
}

#[test]
#[ignore = "needs root, Chromium and Rust's WebAssembly target"]
fn a_browser_at_a_gateway_follows_to_the_relay() {
    let lan = Lan::of(3, "follow");
    let [surgeon, guest, operator] = [0, 1, 2].map(|nth| lan.user(nth));
    operator.trust(&surgeon);
    let relay = operator.start_web_relay(&["--http", &format!("{}:80", Lan::address(2))]);
    let (mut host, link) = surgeon.host_jaw(&["--lan"]);
    let chromium = Chromium::start(&guest, &[]);
    let mut tab = chromium.join(&link, crate::support::browser::Device::TINY);
    let reply = host.tell(json!({ "do": "share", "relay": relay.url }));
    assert_eq!(reply["reach"], "relay");
    let mut remote = operator.start(&[
        "open",
        reply["url"].as_str().unwrap(),
        "--untrusted",
        "once",
        "--impair",
        "loss=100%",
    ]);
    remote.await_live(&["jaw"]);
    eventually("the browser is at the relay", || {
        (relay_counters(&mut remote)["relayed_peers"] == 2).then_some(())
    });
    host.quit();
    remote.place("jaw", 1.0);
    tab.await_place("jaw", 1.0);
}
