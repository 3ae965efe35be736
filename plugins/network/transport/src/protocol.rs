//! A transport's logic, with no I/O and no clock.

use madake_module::{Host, Result, Time};
use madake_world::transport::{ChannelId, Destination, Route, Status};
use madake_world::{Batch, PeerId, udp::Address};
use std::collections::BTreeSet;
use std::time::Duration;

/// What a protocol starts from.
#[derive(Clone)]
pub struct TransportParams {
    /// The time.
    pub now: Time,
    /// This participant.
    pub me: PeerId,
    /// Of its socket.
    pub address: Address,
    /// The same for every participant, and safe to show.
    pub environment: [u8; 16],
    /// What the participants share.
    pub secret: [u8; 32],
    /// The link's `via`.
    pub contacts: Vec<Address>,
    /// Whether most participants never hear each other.
    pub has_cells: bool,
}

/// How a packet came.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct PacketSource {
    /// Where it claims to be from.
    pub source: Address,
    /// Whether it was sent to a group, and not to us alone.
    pub by_multicast: bool,
}

/// What a protocol wants done.
#[derive(Default)]
pub struct Outbox {
    /// To send.
    pub packets: Batch<Address>,
    /// For this participant. What a protocol cannot read goes here too, to be counted and dropped.
    pub datagrams: Batch<Route>,
    /// All the groups to hear from now on, if that has changed.
    pub groups: Option<BTreeSet<Address>>,
    /// For the user.
    pub warnings: Vec<String>,
    /// How many packets have carried somebody else's datagram.
    pub forwarded: u64,
}

/// Give it input with any method. Then do what is in the outbox, and call `poll` at `deadline`.
/// Methods with the names of those of `Transport` have their contracts.
#[expect(missing_docs)]
pub trait TransportProtocol: Sized + 'static {
    /// Whether it is an error if a group cannot be joined.
    const NEEDS_GROUPS: bool = false;

    /// Reads its settings from `host`.
    fn open(params: TransportParams, host: &Host<crate::TransportDriver<Self>>) -> Result<Self>;
    fn subscribe(&mut self, now: Time, channel: ChannelId, wanted: bool, out: &mut Outbox);
    fn send(&mut self, now: Time, to: Destination, datagram: &[u8], out: &mut Outbox);
    fn handle_packet(&mut self, now: Time, arrival: PacketSource, packet: &[u8], out: &mut Outbox);
    fn note_action(&mut self, now: Time, out: &mut Outbox);
    /// The counts of packets are filled in by the caller.
    fn status(&self, now: Time) -> Status;

    fn groups(&self) -> Vec<Address> {
        Vec::new()
    }
    fn confirm(&mut self, _: Time, _: PeerId, _: Route, _: &mut Outbox) {}
    fn forget(&mut self, _: Time, _: PeerId) {}
    fn note_beat(&mut self, _: Duration) {}
    /// Nothing is due before this. It is asked after every input, so it must be quick.
    fn deadline(&self) -> Option<Time> {
        None
    }
    /// Does what is due.
    fn poll(&mut self, _: Time, _: &mut Outbox) {}
    /// Says goodbye. Nothing is called after this.
    fn leave(&mut self, _: Time, _: &mut Outbox) {}
}

/// Whether this participant counts as active.
#[derive(Default)]
pub struct ActivityTimer {
    last_action: Option<Time>,
}

impl ActivityTimer {
    /// How long after an action.
    pub const ACTIVE_DURATION: Duration = Duration::from_secs(5);

    /// An object here has something to say.
    pub fn note(&mut self, now: Time) {
        self.last_action = Some(now);
    }

    /// Whether one has lately.
    pub fn is_active(&self, now: Time) -> bool {
        self.last_action.is_some_and(|time| now < time + Self::ACTIVE_DURATION)
    }
}
