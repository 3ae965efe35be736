//! The sans-I/O interface of a transport: its logic opens no socket and reads no clock.

use madake_module::{Host, Result, Time};
use madake_world::transport::{ChannelId, Destination, Route, Status};
use madake_world::{Batch, PeerId, udp::Address};
use std::collections::BTreeSet;
use std::time::Duration;

/// What a [`TransportProtocol`] is told about its session when it is opened.
#[derive(Clone)]
pub struct TransportParams {
    /// The time at which the transport is opened.
    pub now: Time,
    /// The local participant.
    pub me: PeerId,
    /// The local address of the socket from which all packets are sent.
    pub address: Address,
    /// The session's public id, from which its multicast groups derive.
    pub session_id: [u8; 16],
    /// The secret that all participants share, for authenticating the transport's own packets.
    pub secret: [u8; 32],
    /// The bootstrap addresses in the invitation link's `via`. The host has none.
    pub contacts: Vec<Address>,
    /// Whether the world is divided into cells, so that most participants never hear each other.
    pub has_cells: bool,
    /// The participant's packets are numbered from here. It is above 0 for a browser that has come from
    /// another gateway, since peers would take the numbers that it had there for replays.
    pub first_sequence: u64,
}

/// Where a received packet came from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct PacketSource {
    /// The packet's UDP source address, which may be spoofed.
    pub address: Address,
    /// Whether the packet was sent to a multicast group, and not to our unicast socket.
    pub by_multicast: bool,
}

/// The output of a [`TransportProtocol`], which its driver carries out.
#[derive(Default)]
pub struct Outbox {
    /// The packets to send, each with its destination.
    pub packets: Batch<Address>,
    /// The datagrams to deliver to the local consumer. Packets that the protocol cannot read go
    /// here too, so that the consumer counts them as dropped.
    pub datagrams: Batch<Route>,
    /// The complete set of multicast groups to be a member of, or `None` for no change.
    pub groups: Option<BTreeSet<Address>>,
    /// Warnings for the user. The driver shows each distinct text once.
    pub warnings: Vec<String>,
    /// The running count of packets that carried another participant's datagram.
    pub forwarded: u64,
}

/// The logic of a transport over UDP.
///
/// After any call, the caller carries out what is in the [`Outbox`], and arranges to call `poll`
/// at `deadline`. A method that shares its name with one of `transport/1` has the same contract.
pub trait TransportProtocol: Sized + 'static {
    /// The transport's name in the log, as `--transport` spells it.
    const NAME: &str;
    /// Whether a failure to join a multicast group is an error. If not, it is only logged.
    const NEEDS_GROUPS: bool = false;

    /// Creates the protocol's state, reading the user's settings from `host`.
    fn open<M: 'static>(params: TransportParams, host: &Host<M>) -> Result<Self>;
    /// Starts or stops receiving the datagrams of `channel`.
    fn subscribe(&mut self, now: Time, channel: ChannelId, wanted: bool, out: &mut Outbox);
    /// Sends one of the local consumer's datagrams.
    fn send(&mut self, now: Time, to: Destination, datagram: &[u8], out: &mut Outbox);
    /// Handles a packet from the network, which may come from anybody and hold anything.
    fn handle_packet(&mut self, now: Time, source: PacketSource, packet: &[u8], out: &mut Outbox);
    /// Records that a local object has sent a message, which makes the participant active.
    fn note_action(&mut self, now: Time, out: &mut Outbox);
    /// Describes the transport for the user. The driver fills in the packet counts.
    fn status(&self, now: Time) -> Status;

    /// The multicast groups that the session may use, in order.
    fn groups(&self) -> Vec<Address> {
        Vec::new()
    }
    /// Records that the consumer has authenticated a fresh datagram from a peer along a route.
    fn confirm(&mut self, _: Time, _: PeerId, _: Route, _: &mut Outbox) {}
    /// Records that a peer has left the session or timed out.
    fn forget(&mut self, _: Time, _: PeerId) {}
    /// Records the session's heartbeat interval, which grows in a crowd.
    fn note_beat(&mut self, _: Duration) {}
    /// Records that our socket has moved to another address of the same IP version.
    fn set_address(&mut self, _: Address) {}
    /// When to call `poll` next. The driver asks after every input, so this must be quick.
    fn deadline(&self) -> Option<Time> {
        None
    }
    /// Runs the timers that are due.
    fn poll(&mut self, _: Time, _: &mut Outbox) {}
    /// Tells the neighbours that we are leaving. No method is called afterwards.
    fn leave(&mut self, _: Time, _: &mut Outbox) {}
}
