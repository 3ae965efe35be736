//! The datagrams that `--impair` is holding back.

use crate::Line;
use madake_module::Time;
use madake_world::{Impairment, udp::SocketId};
use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::net::SocketAddr;

const MAX_HELD: usize = 100_000;

pub(crate) struct Held {
    pub(crate) socket: SocketId,
    pub(crate) to: SocketAddr,
    pub(crate) datagram: Vec<u8>,
}

pub(crate) struct Delay {
    line: Line,
    /// By when they are due, and then in the order of sending.
    held: BTreeMap<(Time, u64), Held>,
    count: u64,
}

impl Delay {
    pub(crate) fn new(impairment: Impairment) -> Self {
        Self {
            line: Line::new(impairment, RandomState::new().hash_one(())),
            held: BTreeMap::new(),
            count: 0,
        }
    }

    pub(crate) fn hold(&mut self, now: Time, socket: SocketId, to: SocketAddr, datagram: &[u8]) {
        for due in self.line.arrivals(now, datagram.len()).take(MAX_HELD - self.held.len()) {
            self.count += 1;
            self.held.insert((due, self.count), Held { socket, to, datagram: datagram.into() });
        }
    }

    pub(crate) fn deadline(&self) -> Option<Time> {
        self.held.keys().next().map(|(due, _)| *due)
    }

    pub(crate) fn take_due(&mut self, now: Time) -> Vec<Held> {
        self.held.extract_if(..=(now, u64::MAX), |_, _| true).map(|(_, held)| held).collect()
    }

    pub(crate) fn take_all_of(&mut self, socket: SocketId) -> Vec<Held> {
        self.held.extract_if(.., |_, held| held.socket == socket).map(|(_, held)| held).collect()
    }
}
