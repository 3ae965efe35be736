//! The service `relay-path/1`: a way to the others through a relay's web port, beside the transport.

use madake_module::abi::{ROption, RStr, RString};
use madake_module::{NodeId, Reply, interface};
use madake_world::transport::{ChannelId, Destination, Route};
use madake_world::{Batch, PeerId};

interface! {
    /// Carries datagrams to the participants whom the transport does not reach. Only a native participant
    /// has this service, and it does nothing until the session has a relay.
    pub struct RelayPath = "relay-path/1";
    pub trait RelayPathProvider {
        /// Returns the callback that runs when datagrams have come, or the session has gained a relay.
        fn node(&mut self) -> Result<NodeId>;
        /// Gives the local participant's id. It is called once, before the methods that carry datagrams.
        fn open(&mut self, me: PeerId) -> Result<()>;
        /// The address of the session's relay, if it has one.
        fn relay(&mut self) -> Result<ROption<RString>>;
        /// Puts the session on the relay at `url`. Links that are made after the reply lead there.
        fn host(&mut self, url: RStr<'_>, done: Reply<()>) -> Result<()>;
        /// Connects to a relay that another participant has named, unless the session has one.
        fn follow(&mut self, url: RStr<'_>) -> Result<()>;
        /// Whether this participant has put the session on its relay.
        fn is_host(&mut self) -> Result<bool>;
        /// Subscribes to a channel's datagrams, or unsubscribes.
        fn subscribe(&mut self, channel: ChannelId, wanted: bool) -> Result<()>;
        /// Notes that the transport has brought a fresh, authentic datagram of `peer`.
        fn confirm_direct(&mut self, peer: PeerId) -> Result<()>;
        /// Notes the interval between heartbeats, in seconds.
        fn note_beat(&mut self, seconds: f64) -> Result<()>;
        /// Sends the datagrams that somebody needs from the relay, and appends to `direct` those that the
        /// transport must send. A broadcast may go both ways.
        fn send(&mut self, datagrams: &Batch<Destination>, direct: &mut Batch<Destination>) -> Result<()>;
        /// Appends the datagrams that have come. Their routes mean nothing.
        fn receive(&mut self, into: &mut Batch<Route>) -> Result<()>;
    }
}
