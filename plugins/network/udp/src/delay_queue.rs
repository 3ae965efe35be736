//! The queue in which `--impair` holds outgoing datagrams back, to emulate a bad network.

use crate::impaired_line::Line;
use madake_kit::Impairment;
use madake_module::Time;
use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};

/// The most datagrams that the queue holds. Further ones are lost.
const MAX_HELD: usize = 100_000;

/// Holds datagrams, each with a destination of type `T`, until an impaired line would deliver them.
pub struct DelayQueue<T> {
    line: Line,
    /// The held datagrams, by due time and then by `sequence`.
    held: BTreeMap<(Time, u64), (T, Vec<u8>)>,
    /// Numbers the datagrams, so that those with one due time keep their order.
    sequence: u64,
}

impl<T: Copy> DelayQueue<T> {
    /// An empty queue that delays, drops, duplicates and reorders as `impairment` says.
    pub fn new(impairment: Impairment) -> Self {
        Self {
            line: Line::new(impairment, RandomState::new().hash_one(())),
            held: BTreeMap::new(),
            sequence: 0,
        }
    }

    /// Queues a datagram that is sent now. The impairment may drop or duplicate the datagram.
    pub fn hold(&mut self, now: Time, to: T, datagram: &[u8]) {
        for due in self.line.arrivals(now, datagram.len()).take(MAX_HELD - self.held.len()) {
            self.sequence += 1;
            self.held.insert((due, self.sequence), (to, datagram.into()));
        }
    }

    /// When the next held datagram is due.
    pub fn deadline(&self) -> Option<Time> {
        self.held.keys().next().map(|(due, _)| *due)
    }

    /// Removes and returns the datagrams that are due by `now`.
    pub fn take_due(&mut self, now: Time) -> Vec<(T, Vec<u8>)> {
        self.held.extract_if(..=(now, u64::MAX), |_, _| true).map(|(_, held)| held).collect()
    }

    /// Removes and returns the datagrams whose destination `matches`, whether or not they are due.
    pub fn take_matching(&mut self, matches: impl Fn(T) -> bool) -> Vec<(T, Vec<u8>)> {
        self.held.extract_if(.., |_, (to, _)| matches(*to)).map(|(_, held)| held).collect()
    }
}
