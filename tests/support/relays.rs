//! Zenoh routers: ours, and a stock one.

use super::{
    User,
    participant::{HOST_SETTING, Participant},
    systems::Lan,
};
use serde_json::json;
use std::net::TcpListener;

/// A Zenoh locator on loopback whose port was free a moment ago.
pub(crate) fn free_locator() -> String {
    format!("tcp/{}", TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap())
}

impl User {
    /// Starts `madake relay`, and returns once it listens.
    pub(crate) fn start_relay(&self, listen: &str, options: &[&str]) -> Participant {
        let mut relay = Participant::piped(
            self.command(&["relay", "--json", "--listen", listen]).args(options),
        );
        relay.expect(json!({ "event": "listening" }));
        relay
    }
}

/// Relays on loopback, each connected to each.
pub(crate) struct Relays {
    pub(crate) processes: Vec<Participant>,
    pub(crate) locators: Vec<String>,
    _operator: User,
}

impl Relays {
    pub(crate) fn start(count: usize, options: &[&str]) -> Self {
        Self::start_linked(count, options, str::to_owned)
    }

    /// Starts `count` relays. Given a relay's locator, `way_to` returns the one at which the others are
    /// to reach that relay.
    pub(crate) fn start_linked(
        count: usize,
        options: &[&str],
        mut way_to: impl FnMut(&str) -> String,
    ) -> Self {
        let mut this = Self { processes: Vec::new(), locators: Vec::new(), _operator: User::new() };
        for _ in 0..count {
            let ways = Vec::from_iter(
                this.locators.iter().map(|other| format!("--connect={}", way_to(other))),
            );
            let options =
                Vec::from_iter(ways.iter().map(String::as_str).chain(options.iter().copied()));
            let locator = free_locator();
            this.processes.push(this._operator.start_relay(&locator, &options));
            this.locators.push(locator);
        }
        for relay in &mut this.processes {
            relay.expect(json!({ "relays": count - 1 }));
        }
        this
    }

    pub(crate) fn setting(&self) -> String {
        format!("zenoh.relays={}", self.locators.join(","))
    }
}

/// Runs a test in which every host is given two of our relays.
pub(crate) fn with_ours(test: impl FnOnce()) {
    let relays = Relays::start(2, &[]);
    HOST_SETTING.set(Some(relays.setting()));
    test();
    HOST_SETTING.take();
}

/// Runs a test in which every host is given a stock Zenoh router, in a network namespace of its own.
pub(crate) fn with_a_stock_router(test: impl FnOnce() + Send) {
    let lan = Lan::of(1, &format!("stock{}", fastrand::u32(..)));
    lan.within(0, || {
        let (operator, locator) = (User::new(), free_locator());
        let mut router = operator.python("zenoh_peer.py", &["router", &locator]);
        router.expect(json!({ "event": "ready" }));
        HOST_SETTING.set(Some(format!("zenoh.relays={locator}")));
        test();
    });
}
