//! The wire format: a datagram is a clear [`Header`] followed by encrypted [`Frame`]s.
//!
//! Everything is in postcard's encoding, except that a short unreliable message has one byte for
//! both its tag and its length.

use madake_kit::encode;
use madake_module::Time;
use madake_world::PeerId;
use madake_world::transport::{ChannelId, Destination, MAX_DATAGRAM};
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// The protocol version, which is the first byte of every datagram. The header and the encryption
/// are the same in every version, so that a participant with another version can be told from
/// noise.
pub(crate) const VERSION: u8 = 2;
const MAX_HEADER_BYTES: usize = 48;
const AEAD_TAG_BYTES: usize = 16;
/// The room for frames in one datagram.
pub(crate) const MAX_FRAME_BYTES: usize = MAX_DATAGRAM - MAX_HEADER_BYTES - AEAD_TAG_BYTES;
/// The longest payload of a segment. It leaves room for a timestamp and the segment's own fields.
pub(crate) const MAX_SEGMENT_BYTES: usize = MAX_FRAME_BYTES - 40;

/// A frame whose first byte is this plus `n` is an unreliable message of `n` bytes.
const SHORT_MESSAGE_TAG: u8 = 0x80;

/// Unpredictable bytes that identify one run of one participant. Its peer id and key derive from them.
pub(crate) type Salt = [u8; 16];

/// The salt of the run that has this public key, in a session with an owner.
pub(crate) fn salt_of(public_key: &[u8; 32]) -> Salt {
    let hash = madake_crypto::Hkdf::new(&[], public_key).derive(&[b"madake salt"]);
    std::array::from_fn(|index| hash[index])
}

pub(crate) fn peer_id_of(salt: Salt) -> PeerId {
    PeerId(u128::from_be_bytes(salt) as u64)
}

/// A channel together with a destination. A sender has one reliable stream on each flow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Flow {
    pub(crate) channel: ChannelId,
    /// The only recipient, or `None` for a broadcast to all of the channel's subscribers.
    pub(crate) to: Option<PeerId>,
}

impl Flow {
    pub(crate) const PRESENCE: Self = Self::broadcast(ChannelId::PRESENCE);

    pub(crate) const fn broadcast(channel: ChannelId) -> Self {
        Self { channel, to: None }
    }

    /// The flow for a unicast membership frame.
    pub(crate) fn presence_to(peer: PeerId) -> Self {
        Self { to: Some(peer), ..Self::PRESENCE }
    }

    pub(crate) fn destination(self) -> Destination {
        self.to.map_or(Destination::Channel(self.channel), Destination::Peer)
    }

    /// The flow on which to reply to a frame that `sender` sent on this flow.
    pub(crate) fn reply_to(self, sender: PeerId) -> Self {
        Self { to: self.to.map(|_| sender), ..self }
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Header {
    pub(crate) version: u8,
    pub(crate) salt: Salt,
    pub(crate) flow: Flow,
    /// Counts the sender's datagrams on all flows. It is the nonce, and the key of the replay
    /// window.
    pub(crate) counter: u64,
}

/// An approximate set of channels: a 64-bit Bloom filter with one hash, `channel % 64`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct ChannelFilter(u64);

impl ChannelFilter {
    pub(crate) const ALL: Self = Self(u64::MAX);

    /// The filter with `channel` added. Cells have too many channels to record, so every filter is
    /// taken to contain those.
    pub(crate) fn with(self, channel: ChannelId) -> Self {
        Self(self.0 | u64::from(channel.cell().is_none()) << (channel.0 % 64))
    }

    pub(crate) fn may_contain(self, channel: ChannelId) -> bool {
        self.with(channel) == self
    }
}

/// A numbered piece of a reliable message.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(bound(serialize = "B: serde_bytes::Serialize"))]
pub(crate) struct Segment<B> {
    pub(crate) number: u64,
    pub(crate) starts_message: bool,
    pub(crate) ends_message: bool,
    /// The time from the message's timestamp to this transmission of the segment.
    pub(crate) waited_nanos: u64,
    #[serde(serialize_with = "serde_bytes::serialize")]
    pub(crate) bytes: B,
}

impl<B> Segment<B> {
    pub(crate) fn map<'a, C>(&'a self, convert: impl FnOnce(&'a B) -> C) -> Segment<C> {
        let Self { number, starts_message, ends_message, waited_nanos, .. } = *self;
        Segment { number, starts_message, ends_message, waited_nanos, bytes: convert(&self.bytes) }
    }
}

impl<B: AsRef<[u8]>> Segment<B> {
    /// The segment's size in bytes, with an allowance for its overhead in memory and on the wire.
    pub(crate) fn cost(&self) -> usize {
        self.bytes.as_ref().len() + 64
    }
}

/// The order of the variants gives their tags on the wire, and must not change.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Frame<'a> {
    /// When the frames after it were first sent, on the sender's clock.
    Timestamp(Time),
    /// An unreliable message.
    Message(#[serde(with = "serde_bytes")] &'a [u8]),
    Segment(Segment<&'a [u8]>),
    /// The sender has sent the stream's segments before `end`, and can retransmit from `oldest` on.
    StreamStatus {
        oldest: u64,
        end: u64,
        /// How many peers the sender has. The more receivers may send a NACK, the longer each
        /// waits.
        receiver_count: u32,
    },
    /// A NACK: asks `source` to retransmit `count` segments, starting at `first`.
    Nack {
        source: PeerId,
        first: u64,
        count: u64,
    },
    /// A cumulative ACK of a unicast stream: every segment before `end` has been delivered.
    Ack {
        end: u64,
    },
    /// Asks `to` to prove that it is running now, by echoing the sender's id and the time `asked`.
    Challenge {
        to: PeerId,
        asked: Time,
    },
    /// Answers the challenge that `to` sent at `asked`, and gives the sender's display name.
    ChallengeResponse {
        to: PeerId,
        asked: Time,
        name: &'a str,
        /// The channels on which the sender has a broadcast stream already. On any other, the
        /// challenger can follow the stream from its first segment.
        streams_started: ChannelFilter,
    },
    /// The sender is leaving the session.
    Goodbye,
    /// Tells the channel's subscribers that the sender is present.
    Heartbeat {
        /// The longest time until the sender's next heartbeat.
        interval: Duration,
        /// How many other participants the sender hears heartbeats from.
        member_count: u32,
    },
    #[serde(borrow)]
    Vouch(Vouch<'a>),
    /// Asks for a [`Vouch`] for every peer that sends heartbeats on this channel.
    MemberListRequest(ChannelId),
    /// Reports that a peer whom the sender watches does not answer probes.
    Suspect(PeerId),
    /// The flow's stream started recently, at the time `at` and with the segment `first`. In a
    /// cell, nothing else tells a receiver whether it subscribed before the stream started.
    StreamStart {
        at: Time,
        first: u64,
    },
    /// A frame that receivers skip. Future kinds of frame go inside it, since a receiver stops
    /// parsing a datagram at an unknown tag.
    Extension {
        kind: u32,
        #[serde(with = "serde_bytes")]
        bytes: &'a [u8],
    },
    /// Follows an `Ack`: the status that was `sent` at this time on its sender's clock has arrived at the
    /// time of this frame's timestamp, after segments that cost `received_bytes` in all.
    StatusArrival {
        sent: Time,
        received_bytes: u64,
    },
}

/// A statement that a third participant is verified and present. It saves the members of a crowd
/// from each challenging all the others.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Vouch<'a> {
    pub(crate) salt: Salt,
    pub(crate) name: &'a str,
    /// The counter of the vouched participant's newest datagram.
    pub(crate) counter: u64,
    pub(crate) streams_started: ChannelFilter,
    /// The channel on which the vouched participant sends heartbeats.
    pub(crate) channel: ChannelId,
    /// The vouched participant's heartbeat interval.
    pub(crate) interval: Duration,
}

impl Frame<'_> {
    pub(crate) fn encode(&self, onto: &mut Vec<u8>) {
        match self {
            Self::Message(bytes) if bytes.len() < SHORT_MESSAGE_TAG.into() => {
                onto.push(SHORT_MESSAGE_TAG + bytes.len() as u8);
                onto.extend_from_slice(bytes);
            }
            _ => encode(self, onto),
        }
    }
}

/// Parses the frames of a decrypted datagram, and stops at the first that is malformed.
pub(crate) fn frames(mut bytes: &[u8]) -> impl Iterator<Item = Frame<'_>> {
    std::iter::from_fn(move || {
        if let Some(length) = bytes.first()?.checked_sub(SHORT_MESSAGE_TAG) {
            return Some(Frame::Message(&bytes.split_off(..=usize::from(length))?[1..]));
        }
        let (frame, rest) = postcard::take_from_bytes(bytes).ok()?;
        bytes = rest;
        Some(frame)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use madake_world::channels::MAX_UNRELIABLE;

    fn length(value: &impl Serialize) -> usize {
        postcard::to_stdvec(value).unwrap().len()
    }

    #[test]
    fn the_longest_of_everything_fits_in_a_datagram() {
        let flow = Flow { channel: ChannelId(u64::MAX), to: Some(PeerId(u64::MAX)) };
        let header = Header { version: VERSION, salt: [0; 16], flow, counter: u64::MAX };
        assert!(length(&header) <= MAX_HEADER_BYTES);

        let stamp = length(&Frame::Timestamp(Time::from_nanos(i64::MIN)));
        let number = u64::MAX;
        let bytes = &[0; MAX_SEGMENT_BYTES][..];
        let segment = Segment {
            number,
            starts_message: true,
            ends_message: true,
            waited_nanos: u64::MAX,
            bytes,
        };
        assert!(stamp + length(&Frame::Segment(segment)) <= MAX_FRAME_BYTES);
        assert!(stamp + length(&Frame::Message(&[0; MAX_UNRELIABLE])) <= MAX_FRAME_BYTES);
    }
}
