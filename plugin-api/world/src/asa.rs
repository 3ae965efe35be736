//! A peer's time on our clock.

use crate::PeerId;
use abi_stable::StableAbi;
use madake_module::abi::{ROption, RVec};
use madake_module::{Time, interface};
use std::{fmt, str::FromStr};

/// How a participant makes up for the time that messages take. Each may choose its own.
#[repr(u8)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, StableAbi)]
pub enum Method {
    /// Replays changes of speed as they arrive, from wherever its copy is.
    None,
    /// Also takes the pose in each message.
    Event,
    /// Takes a message to have been sent one average delay before it arrived.
    Asa,
    /// Reads the sender's clock, so that each message is corrected by its own delay.
    #[default]
    Clock,
}

impl Method {
    /// From the worst to the best.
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

/// The way from a peer to us, as measured lately.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, StableAbi)]
pub struct Path {
    /// The peer.
    pub peer: PeerId,
    /// The mean delay, in seconds.
    pub delay: f64,
    /// The standard deviation of the delay, in seconds.
    pub jitter: f64,
    /// The share of datagrams that never come, from 0 to 1.
    pub loss: f64,
    /// How many probes a second we send to measure it.
    pub probe_rate: f64,
    /// How many we have sent.
    pub probes_sent: u64,
}

interface! {
    /// Latency compensation, by the method in the setting `asa.method`.
    pub struct Asa = "asa/1";
    pub trait AsaProvider {
        /// This participant's method.
        fn method(&mut self) -> Result<Method>;
        /// When a message with this stamp and arrival was sent, on our clock. The answer improves
        /// with time, and follows the clocks as they drift apart. There is none if the method
        /// measures nothing, or the peer has not been measured or has left.
        fn sent(&mut self, from: PeerId, stamp: Time, arrived: Time) -> Result<ROption<Time>>;
        /// The peers who have been measured, in the order of their ids.
        fn paths(&mut self) -> Result<RVec<Path>>;
    }
}
