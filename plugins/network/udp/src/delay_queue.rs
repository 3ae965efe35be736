//! The datagrams that `--impair` is holding back.

use crate::Line;
use madake_kit::Impairment;
use madake_module::Time;
use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};

const MAX_HELD: usize = 100_000;

/// Holds datagrams, each with where it is bound, until an impaired line would deliver them.
pub struct DelayQueue<T> {
    line: Line,
    /// By when they are due, and then in the order of sending.
    held: BTreeMap<(Time, u64), (T, Vec<u8>)>,
    count: u64,
}

impl<T: Copy> DelayQueue<T> {
    /// With none yet.
    pub fn new(impairment: Impairment) -> Self {
        Self {
            line: Line::new(impairment, RandomState::new().hash_one(())),
            held: BTreeMap::new(),
            count: 0,
        }
    }

    /// Takes a datagram that is sent now.
    pub fn hold(&mut self, now: Time, to: T, datagram: &[u8]) {
        for due in self.line.arrivals(now, datagram.len()).take(MAX_HELD - self.held.len()) {
            self.count += 1;
            self.held.insert((due, self.count), (to, datagram.into()));
        }
    }

    /// When the next is due.
    pub fn deadline(&self) -> Option<Time> {
        self.held.keys().next().map(|(due, _)| *due)
    }

    /// Those whose time has come.
    pub fn take_due(&mut self, now: Time) -> Vec<(T, Vec<u8>)> {
        self.held.extract_if(..=(now, u64::MAX), |_, _| true).map(|(_, held)| held).collect()
    }

    /// Those that are bound for certain places, whenever they are due.
    pub fn take_all(&mut self, is_wanted: impl Fn(T) -> bool) -> Vec<(T, Vec<u8>)> {
        self.held.extract_if(.., |_, (to, _)| is_wanted(*to)).map(|(_, held)| held).collect()
    }
}
