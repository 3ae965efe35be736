//! `MADAKE_LOG=debug`, which explains why two people cannot see each other.

use crate::support::participant::Participant;
use crate::support::secrets::key_in;
use crate::support::{FinishedCommand, User, systems::Lan};

fn start_with_log(user: &User, arguments: &[&str]) -> Participant {
    user.write_model("jaw.stl", [0.0; 3], 80.0);
    let mut command = user.command(arguments);
    command.args(["--json", "--headless", "--untrusted", "once"]).env("MADAKE_LOG", "debug");
    Participant::piped(&mut command)
}

#[test]
fn the_log_follows_a_peer_from_joining_to_timing_out_and_holds_no_key() {
    let (user, colleague) = (User::new(), User::new());
    let mut host = start_with_log(&user, &["host", "jaw.stl"]);
    let link = host.link();
    let guest = start_with_log(&colleague, &["open", &link]);
    host.await_words("bound a socket on loopback, which other machines cannot reach");
    host.await_words("a peer joined");
    guest.await_words("an object appears");

    let guests_log = guest.said();
    drop(guest);
    host.await_words("a peer timed out");
    let key = key_in(&link);
    assert!(!host.said().contains(key) && !guests_log.contains(key));
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn the_log_shows_which_way_a_firewall_blocks() {
    let lan = Lan::of(2, "log");
    let (user, colleague) = (lan.user(0), lan.user(1));
    user.shell(
        "nft 'add table ip test; add chain ip test in { type filter hook input priority 0; }
        add rule ip test in meta l4proto udp drop'",
    );
    let mut host = start_with_log(&user, &["host", "jaw.stl", "--lan"]);
    let guest = start_with_log(&colleague, &["open", &host.link(), "--lan"]);
    guest.await_words("dialling a contact that has not answered");
    guest.await_words("so our datagrams may not reach it");
}

#[test]
fn a_mistyped_level_is_refused_with_the_right_ones() {
    FinishedCommand::of(User::new().command(&["key", "show"]).env("MADAKE_LOG", "verbose"))
        .failed_saying(&["verbose", "debug or trace"]);
}
