//! The service `asa/1`: clock synchronisation and latency compensation, which tell when a peer's
//! message was sent on the local clock. ASA is Hamza-Lup's Adaptive Synchronization Algorithm.

use crate::PeerId;
use abi_stable::StableAbi;
use madake_module::abi::{ROption, RVec};
use madake_module::{Time, interface};
use std::{fmt, str::FromStr};

/// A method of latency compensation. Each participant chooses its own.
#[repr(u8)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, StableAbi)]
pub enum Method {
    /// No compensation: changes of speed are applied on arrival, from wherever the local copy is.
    None,
    /// No compensation for delay, but the pose in each message is applied as well as its speed.
    Event,
    /// Assumes that each message was sent one average one-way delay before it arrived.
    Asa,
    /// Estimates the sender's clock offset, so that each message is corrected by its own delay.
    #[default]
    Clock,
}

impl Method {
    /// Every method, from the least accurate to the most.
    pub const ALL: [Self; 4] = [Self::None, Self::Event, Self::Asa, Self::Clock];
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["none", "event", "asa", "clock"][*self as usize])
    }
}

impl FromStr for Method {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::ALL
            .into_iter()
            .find(|method| method.to_string() == text)
            .ok_or("a method is none, event, asa or clock")
    }
}

/// Recent measurements of the network path from a peer to this participant.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, StableAbi)]
pub struct Path {
    /// The peer at the other end of the path.
    pub peer: PeerId,
    /// The mean one-way delay, in seconds.
    pub delay: f64,
    /// The standard deviation of the one-way delay, in seconds.
    pub jitter: f64,
    /// The share of datagrams that are lost, from 0 to 1.
    pub loss: f64,
    /// How many probes a second this participant sends to measure the path.
    pub probe_rate: f64,
    /// How many probes this participant has sent to measure the path.
    pub probes_sent: u64,
}

interface! {
    /// Latency compensation, by the method in the setting `asa.method`.
    pub struct Asa = "asa/1";
    pub trait AsaProvider {
        /// Returns the method that this participant uses.
        fn method(&mut self) -> Result<Method>;
        /// Estimates when a message from `from` was sent, on the local clock, given its `stamp` on
        /// the sender's clock and its local arrival time. The estimate improves with time, and
        /// follows clock drift. Returns none if the method measures nothing, or the peer has not
        /// been measured or has left.
        fn sent(&mut self, from: PeerId, stamp: Time, arrived: Time) -> Result<ROption<Time>>;
        /// Lists the measured paths, in the order of their peers' ids.
        fn paths(&mut self) -> Result<RVec<Path>>;
    }
}
