//! A relay's counters, in Prometheus's text format. They name no session and no host.

use std::sync::atomic::{AtomicU64, Ordering};

#[derive(Default)]
pub(crate) struct Counter(AtomicU64);

impl Counter {
    pub(crate) fn add(&self, amount: usize) {
        self.0.fetch_add(amount as u64, Ordering::Relaxed);
    }

    pub(crate) fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

#[derive(Default)]
pub(crate) struct Counters {
    pub(crate) received: Counter,
    pub(crate) forwarded: Counter,
    pub(crate) forwarded_bytes: Counter,
    pub(crate) over_rate: Counter,
    pub(crate) over_queue: Counter,
    pub(crate) refused_connections: Counter,
    pub(crate) refused_hosts: Counter,
}

/// The relay's present state.
pub(crate) struct Gauges {
    pub(crate) sessions: usize,
    pub(crate) active_sessions: usize,
    pub(crate) connections: usize,
}

pub(crate) fn render(gauges: &Gauges, counters: &Counters) -> String {
    let metrics = [
        ("sessions", "Sessions that the relay keeps.", gauges.sessions as u64),
        ("active_sessions", "Sessions with a connection.", gauges.active_sessions as u64),
        ("connections", "Connections to sessions.", gauges.connections as u64),
        ("received_datagrams_total", "Datagrams from participants.", counters.received.get()),
        ("forwarded_datagrams_total", "Datagrams to participants.", counters.forwarded.get()),
        (
            "forwarded_bytes_total",
            "Bytes of datagrams to participants.",
            counters.forwarded_bytes.get(),
        ),
        (
            "rate_limited_datagrams_total",
            "Broadcasts dropped for their sender's rate.",
            counters.over_rate.get(),
        ),
        (
            "overflowed_datagrams_total",
            "Datagrams dropped for a slow receiver.",
            counters.over_queue.get(),
        ),
        (
            "refused_connections_total",
            "Connections that were not admitted.",
            counters.refused_connections.get(),
        ),
        (
            "refused_hosts_total",
            "Requests to host that were refused.",
            counters.refused_hosts.get(),
        ),
    ];
    let describe = |(name, help, value): (&str, &str, u64)| {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        let name = format!("madake_relay_{name}");
        format!("# HELP {name} {help}\n# TYPE {name} {kind}\n{name} {value}\n")
    };
    metrics.map(describe).concat()
}
