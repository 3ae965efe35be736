//! The messages of the gateway protocol. Each is in postcard, and fills one binary WebSocket message.

use madake_crypto::Hkdf;
use madake_world::PeerId;
use madake_world::transport::{ChannelId, Destination};
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// The version of these messages.
pub const VERSION: u8 = 1;
/// The URL path of the WebSocket.
pub const PATH: &str = "/gateway";
/// The longest WebSocket message that a gateway takes.
pub const MAX_MESSAGE_BYTES: usize = 256 << 10;
/// A gateway sends something at least this often. That shows that it is alive, and it runs the timers
/// of a hidden tab, whose own are throttled.
pub const KEEPALIVE_INTERVAL: Duration = Duration::from_millis(250);
/// A client sends something at least this often, so that neither its gateway or relay nor a proxy
/// closes the connection.
pub const CLIENT_KEEPALIVE_INTERVAL: Duration = Duration::from_secs(5);
/// This many calls fit in a message, even if each has a full datagram.
pub const CALLS_PER_MESSAGE: usize = 128;
/// The most channels that one connection may subscribe to. A world with cells takes a few hundred
/// at most, and each may cost a gateway a socket.
pub const MAX_SUBSCRIPTIONS: usize = 1024;

/// What a gateway sends. The order of the variants gives their tags on the wire, and must not change.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum GatewayMessage {
    /// Comes first. The browser answers with a [`Hello`].
    Challenge {
        /// The gateway's [`VERSION`].
        version: u8,
        /// Random bytes, for the [`proof`].
        nonce: [u8; 16],
    },
    /// Says why the gateway is about to close the connection.
    Refusal(String),
    /// The datagrams that have come. The first such message says that the browser is admitted.
    Arrivals(Vec<Arrival>),
    /// Stands for a `Challenge` at a relay. The proof is made with the [`admission_key`].
    RelayChallenge {
        /// The relay's [`VERSION`].
        version: u8,
        /// Random bytes, for the [`proof`].
        nonce: [u8; 16],
    },
    /// From a relay, after [`Call::WatchMembers`]: the connections that have begun to need the receiver's
    /// datagrams, each with its peer, and those that have ceased to, with none.
    Members(Vec<(ConnectionId, Option<PeerId>)>),
}

/// A browser's first message. Each later one is a list of [`Call`]s.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Hello {
    /// The [`proof`] for the challenge's nonce.
    pub proof: [u8; 32],
    /// The browser's id in the session.
    pub me: PeerId,
    /// How many times the browser has answered a challenge before, at any gateway.
    pub earlier_connections: u16,
}

/// Stands for the address from which a datagram reached the gateway.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RouteId(pub u32);

/// Tells a relay's connections apart. One peer can have several.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ConnectionId(pub u64);

/// A datagram that the transport has received for the browser.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Arrival {
    /// Where it came from.
    pub route: RouteId,
    /// The sealed datagram.
    #[serde(with = "serde_bytes")]
    pub datagram: Vec<u8>,
}

/// A call of the `transport/1` method of the same name. The order of the variants gives their tags on
/// the wire, and must not change.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the transport's interface documents them")]
pub enum Call {
    Send(Destination, #[serde(with = "serde_bytes")] Vec<u8>),
    Subscribe(ChannelId, bool),
    Confirm(PeerId, RouteId),
    Forget(PeerId),
    NoteBeat(f64),
    NoteAction,
    /// Asks a relay for [`GatewayMessage::Members`].
    WatchMembers,
    /// Tells a relay whether this peer is heard without it.
    HearDirectly(PeerId, bool),
}

/// A message between participants on [`ChannelId::GATEWAYS`], by which a browser finds other gateways.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum DiscoveryMessage {
    /// Asks a participant to be a gateway.
    Request,
    /// Gives the `HOST:PORT` of the sender's gateway.
    Offer(String),
}

/// A message between participants on [`ChannelId::RELAY`], which says that the session is on a relay.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct RelayAnnouncement {
    /// The relay's address, which ends in a slash.
    pub url: String,
}

/// Shows that its maker holds the session's link, and reveals no key.
pub fn proof(transport_key: &[u8; 32], nonce: &[u8; 16]) -> [u8; 32] {
    Hkdf::new(nonce, transport_key).derive(&[b"madake gateway"])
}

/// The key with which a relay checks who may connect. It opens nothing, and is of no use at a gateway.
pub fn admission_key(transport_key: &[u8; 32]) -> [u8; 32] {
    Hkdf::new(&[], transport_key).derive(&[b"madake relay"])
}

/// The name of a session's folder in a relay's URLs.
pub fn relay_folder(admission_key: &[u8; 32]) -> String {
    let name = Hkdf::new(&[], admission_key).derive(&[b"madake relay folder"]);
    name[..16].iter().map(|byte| format!("{byte:02x}")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use madake_kit::encoded;
    use serde::de::DeserializeOwned;
    use std::fmt::Debug;

    #[test]
    fn messages_are_as_released() {
        let peer = PeerId(300);
        let arrival = Arrival { route: RouteId(7), datagram: b"sealed".to_vec() };
        let calls = vec![
            Call::Send(Destination::Channel(ChannelId(4)), b"sealed".to_vec()),
            Call::Subscribe(ChannelId(4), true),
            Call::Confirm(peer, RouteId(7)),
            Call::Forget(peer),
            Call::NoteBeat(1.5),
            Call::NoteAction,
        ];
        let hello = Hello { proof: proof(&[1; 32], &[2; 16]), me: peer, earlier_connections: 3 };
        let samples = [
            ("challenge", encoded(&GatewayMessage::Challenge { version: VERSION, nonce: [2; 16] })),
            ("refusal", encoded(&GatewayMessage::Refusal("full".into()))),
            ("arrivals", encoded(&GatewayMessage::Arrivals(vec![arrival]))),
            ("hello", encoded(&hello)),
            ("calls", encoded(&calls)),
            (
                "relay challenge",
                encoded(&GatewayMessage::RelayChallenge { version: VERSION, nonce: [2; 16] }),
            ),
            ("members", encoded(&GatewayMessage::Members(vec![(ConnectionId(7), Some(peer))]))),
            ("relay calls", encoded(&vec![Call::WatchMembers, Call::HearDirectly(peer, true)])),
            ("relay folder", relay_folder(&admission_key(&[1; 32])).into_bytes()),
            ("request", encoded(&DiscoveryMessage::Request)),
            ("offer", encoded(&DiscoveryMessage::Offer("192.0.2.1:80".into()))),
        ];
        madake_fuzz::pin("src/message.pinned", samples);
    }

    fn fuzz_round_trip<T: Serialize + DeserializeOwned + PartialEq + Debug>(samples: &[T]) {
        let samples: Vec<Vec<u8>> = samples.iter().map(encoded).collect();
        madake_fuzz::bytes(&samples, 1000, |bytes| {
            let Ok(message) = postcard::from_bytes::<T>(bytes) else { return false };
            assert_eq!(postcard::from_bytes::<T>(&encoded(&message)).unwrap(), message);
            true
        });
    }

    #[test]
    fn a_damaged_message_of_a_gateway_is_refused_or_round_trips() {
        let arrival = Arrival { route: RouteId(7), datagram: b"sealed".to_vec() };
        fuzz_round_trip(&[
            GatewayMessage::Challenge { version: VERSION, nonce: [2; 16] },
            GatewayMessage::Refusal("full".into()),
            GatewayMessage::Arrivals(vec![arrival]),
            GatewayMessage::RelayChallenge { version: VERSION, nonce: [2; 16] },
            GatewayMessage::Members(vec![(ConnectionId(7), Some(PeerId(300)))]),
        ]);
    }

    #[test]
    fn a_damaged_hello_is_refused_or_round_trips() {
        fuzz_round_trip(&[Hello { proof: [1; 32], me: PeerId(300), earlier_connections: 3 }]);
    }

    #[test]
    fn a_damaged_offer_is_refused_or_round_trips() {
        fuzz_round_trip(&[
            DiscoveryMessage::Request,
            DiscoveryMessage::Offer("192.0.2.1:80".into()),
        ]);
    }
}
