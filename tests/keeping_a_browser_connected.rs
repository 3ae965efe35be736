//! A page loses its gateway, its network or the processor, and stays in the session.

use crate::support::browser::{Chromium, Device, Tab};
use crate::support::browser_session::{BrowserSession, LOSE_CONTEXT};
use crate::support::participant::pose;
use crate::support::{control_stream::ControlStream, eventually, systems::Lan};
use serde_json::{Value, json};

/// Everything but the avatars, by name and pose.
fn contents(session: &mut ControlStream) -> Vec<Value> {
    let objects = session.tell(json!({ "do": "objects" }))["objects"].take();
    let objects = objects.as_array().unwrap().iter().filter(|object| object["avatar_of"].is_null());
    let mut contents = Vec::from_iter(
        objects.map(|object| json!([object["name"], object["state"], pose(object).position])),
    );
    contents.sort_by_key(Value::to_string);
    contents
}

fn set_state(tab: &Tab, state: &str) {
    tab.call("Page.setWebLifecycleState", json!({ "state": state }));
}

#[test]
#[ignore = "needs root, Chromium and Rust's WebAssembly target"]
fn ten_browsers_and_two_native_participants_agree_after_the_host_is_killed() {
    let BrowserSession { host, chromium, link, native_link, lan, .. } =
        &mut BrowserSession::start("crowd", &[]);
    let colleagues = [1, 2].map(|nth| lan.user(nth));
    let mut natives = colleagues.each_ref().map(|user| user.join(native_link));
    let mut tabs = [(); 10].map(|()| {
        let tab = chromium.join(link, Device::TINY);
        // A hidden tab draws nothing. Ten that did would queue for one software renderer.
        tab.set_window_state("minimized");
        tab
    });
    for tab in &mut tabs {
        eventually("it knows everyone", || (tab.peer_count() == 12).then_some(()));
        tab.await_live(&["jaw"]);
    }
    // A guest's machine starts its server when a page asks it to be a gateway.
    for user in &colleagues {
        eventually("it listens", || user.shell("ss -Htlnp").contains("madake").then_some(()));
    }

    host.kill();
    let mut all = Vec::from_iter(tabs.iter_mut().map(|tab| &mut **tab));
    all.extend(natives.iter_mut().map(|native| &mut **native));
    for (nth, session) in all.iter_mut().enumerate() {
        session.pin(&format!("pin {nth}"), "jaw");
    }
    for session in &mut all {
        eventually("only the host has gone", || (session.peer_count() == 11).then_some(()));
    }
    all[3].place("jaw", 1.0);
    eventually("all agree", || {
        let first = contents(all[0]);
        let is_whole = first.len() == 13 && first[0] == json!(["jaw", "live", [1.0, 0.0, 0.0]]);
        (is_whole && all.iter_mut().all(|session| contents(session) == first)).then_some(())
    });

    let fresh_link = tabs[0].share();
    chromium.join(&fresh_link, Device::TINY).await_place("jaw", 1.0);
    let name = tabs[1].tell(json!({ "do": "peers" }))["me"]["name"].take();
    tabs[1].tell(json!({ "do": "quit" }));
    tabs[1].await_failure();
    tabs[1].evaluate("document.getElementById('reload').click()");
    tabs[1].expect(json!({ "event": "joined" }));
    assert_eq!(tabs[1].tell(json!({ "do": "peers" }))["me"]["name"], name);
}

#[test]
#[ignore = "needs root, Chromium and Rust's WebAssembly target"]
fn a_page_catches_up_after_sleep_and_delays_nobody_meanwhile() {
    let BrowserSession { host, chromium, link, .. } = &mut BrowserSession::start("sleep", &[]);
    let [mut sleeper, mut awake] = [(); 2].map(|()| chromium.join(link, Device::TINY));
    let id = sleeper.id();
    set_state(&sleeper, "frozen");
    let mut x = 0.0;
    eventually("the sleeper is given up", || {
        x += 1.0;
        host.place("jaw", x);
        awake.await_place("jaw", x);
        host.has_come(&json!({ "event": "peer", "peer": id, "state": "left" })).then_some(())
    });

    set_state(&sleeper, "active");
    sleeper.await_place("jaw", x);
    sleeper.pin("back", "jaw");
    awake.await_live(&["back"]);
}

#[test]
#[ignore = "needs root, Chromium and Rust's WebAssembly target"]
fn work_done_between_two_networks_arrives_on_the_second() {
    let BrowserSession { host, chromium, link, guest, .. } =
        &mut BrowserSession::start("roam", &[]);
    let mut tab = chromium.join(link, Device::TINY);
    tab.await_live(&["jaw"]);
    guest.shell("ip address flush dev cable");
    tab.pin("offline", "jaw");
    tab.await_words("none answers; the page keeps trying");
    host.place("jaw", 1.0);

    guest.shell("ip address add 10.77.0.102/24 dev cable");
    host.await_live(&["offline"]);
    tab.await_place("jaw", 1.0);
}

#[test]
#[ignore = "needs root, Chromium and Rust's WebAssembly target"]
fn a_hidden_tab_stays_a_member_or_rejoins_unnoticed() {
    let BrowserSession { host, chromium, link, .. } = &mut BrowserSession::start("hidden", &[]);
    let mut tab = chromium.join(link, Device::TINY);
    tab.set_window_state("minimized");
    assert_eq!(tab.evaluate("document.visibilityState"), "hidden");
    // A peer is given up after ten heartbeats that it has not sent.
    let heard = host.count("datagrams_received");
    eventually("it is still heard", || {
        (host.count("datagrams_received") > heard + 50).then_some(())
    });
    host.place("jaw", 1.0);
    tab.await_place("jaw", 1.0);
    assert!(!host.has_seen(json!({ "event": "peer", "state": "left" })));

    // A phone takes a hidden tab's graphics, and the page then joins again by itself.
    tab.evaluate(LOSE_CONTEXT);
    tab.set_window_state("normal");
    tab.expect(json!({ "event": "joined" }));
}

#[test]
#[ignore = "needs root, Chromium and Rust's WebAssembly target"]
fn a_browser_joins_and_reconnects_on_every_udp_transport() {
    for transport in ["multicast", "mesh", "cbt"] {
        let BrowserSession { host, chromium, link, guest, .. } =
            &mut BrowserSession::start("path", &["--transport", transport]);
        let [mut first, mut second] = [(); 2].map(|()| chromium.join(link, Device::TINY));
        first.await_live(&["jaw"]);
        first.place("jaw", 1.0);
        host.await_place("jaw", 1.0);
        second.await_place("jaw", 1.0);
        guest.shell("ip address flush dev cable; ip address add 10.77.0.102/24 dev cable");
        first.place("jaw", 2.0);
        second.await_place("jaw", 2.0);
    }
}

#[test]
#[ignore = "needs root, Chromium and Rust's WebAssembly target"]
fn a_browser_joins_a_large_world_whose_host_uses_a_relay() {
    let lan = Lan::of(3, "zenoh");
    let [surgeon, guest, operator] = [0, 1, 2].map(|nth| lan.user(nth));
    let chromium = Chromium::start(&guest, &[]);
    let address = format!("tcp/{}:7447", Lan::address(2));
    let _relay = operator.start_relay(&address, &[]);
    let relays = format!("zenoh.relays={address}");
    let (mut host, link) =
        surgeon.host_jaw(&["--lan", "--cell", "10", "--transport", "zenoh", "--set", &relays]);
    let mut tab = chromium.join(&link, Device::TINY);
    tab.await_live(&["jaw"]);
    tab.place("jaw", 1.0);
    host.await_place("jaw", 1.0);
    host.place("jaw", 2.0);
    tab.await_place("jaw", 2.0);
}
