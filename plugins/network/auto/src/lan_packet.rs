//! The wire format of the packets that `auto` adds to a LAN's multicast traffic.

use madake_cbt::BorderRank;
use madake_module::Time;
use madake_transport::{ChannelFilter, ProtocolVersion, RoutedPacket};
use madake_world::PeerId;
use serde::{Deserialize, Serialize};

/// The first byte of a LAN packet.
pub(crate) const LAN_KIND: u8 = 0xF2;
/// The version of LAN packets. Its number is the second byte of each, and its letter is not sent.
pub(crate) const VERSION: ProtocolVersion = ProtocolVersion { protocol: b'l', number: 1 };

#[derive(Serialize, Deserialize)]
pub(crate) struct LanPacket<'a> {
    pub(crate) version: u8,
    pub(crate) from: PeerId,
    /// The sender's count of LAN packets, for the receiver's replay window.
    pub(crate) sequence: u64,
    #[serde(borrow)]
    pub(crate) body: LanBody<'a>,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum LanBody<'a> {
    /// A datagram with the routing header that a border node needs in order to forward it.
    Data(#[serde(borrow)] RoutedPacket<'a>),
    Beacon(Beacon),
    HeardList(HeardList),
}

/// Announces a participant to its LAN, and proves by echoes that multicast works both ways.
#[derive(Serialize, Deserialize)]
pub(crate) struct Beacon {
    /// The time of sending on the sender's clock, for receivers to echo.
    pub(crate) sent: Time,
    /// Whether the sender has neighbours in a tree.
    pub(crate) is_border: bool,
    pub(crate) echoes: Vec<BeaconEcho>,
    /// `None` in a bare reply to an unverified sender. Such a reply is not replied to.
    pub(crate) info: Option<BeaconInfo>,
}

/// Acknowledges the beacon that `peer` sent at the time `sent`.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct BeaconEcho {
    pub(crate) peer: PeerId,
    pub(crate) sent: Time,
}

/// What a beacon says about its sender.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct BeaconInfo {
    /// The sender's rank in its tree, if it has a working path to a core.
    pub(crate) rank: Option<BorderRank>,
    /// The channels that a border node should fetch from its tree for the sender.
    pub(crate) filter: ChannelFilter,
}

/// The peers that the sender hears by multicast, by which a receiver detects client isolation.
#[derive(Serialize, Deserialize)]
pub(crate) struct HeardList {
    /// The time of sending, on the sender's clock.
    pub(crate) sent: Time,
    /// The most recently arrived peers, newest first.
    pub(crate) peers: Vec<PeerId>,
}

#[cfg(test)]
mod tests {
    use super::*;
    use madake_transport::OriginTable;
    use madake_world::transport::Destination;

    #[test]
    fn packets_are_as_released() {
        let from = PeerId(300);
        let sent = Time::from_nanos(500);
        // A rank has no public constructor, so this one is decoded from bytes.
        let rank = postcard::from_bytes(&[2, 1, 3, 4, 5, 6, 7, 8]).unwrap();
        let info = Some(BeaconInfo { rank: Some(rank), filter: ChannelFilter::All });
        let echoes = vec![BeaconEcho { peer: from, sent }];
        let bodies = [
            (
                "data",
                LanBody::Data(OriginTable::new(from, 0).wrap(Destination::Peer(from), b"bytes")),
            ),
            ("beacon", LanBody::Beacon(Beacon { sent, is_border: true, echoes, info })),
            ("roll", LanBody::HeardList(HeardList { sent, peers: vec![from] })),
        ];
        let packet = |body| LanPacket { version: VERSION.number, from, sequence: 9, body };
        let packets = bodies.map(|(name, body)| (name, packet(body)));
        madake_fuzz::pin_serialised("src/lan.pinned", &packets);
    }
}
