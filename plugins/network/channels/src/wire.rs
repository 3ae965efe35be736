//! A datagram: a clear [`Header`], then sealed [`Frame`]s, all in postcard's encoding, but that
//! a short message has one byte for both its kind and its length.

use madake_kit::encode;
use madake_module::Time;
use madake_world::PeerId;
use madake_world::transport::{ChannelId, Destination, MAX_DATAGRAM};
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// The first byte of every datagram. The header and the sealing are the same in every version, so
/// that a participant with another can be told from noise.
pub(crate) const VERSION: u8 = 2;
const MAX_HEADER_BYTES: usize = 48;
const AEAD_TAG_BYTES: usize = 16;
/// The room for frames in one datagram.
pub(crate) const MAX_FRAME_BYTES: usize = MAX_DATAGRAM - MAX_HEADER_BYTES - AEAD_TAG_BYTES;
/// The longest piece of a reliable message: it leaves room for a stamp and its frame's own fields.
pub(crate) const MAX_SEGMENT_BYTES: usize = MAX_FRAME_BYTES - 40;

/// A frame that starts with this or more is a message, of as many bytes as that is greater.
const SHORT_MESSAGE_TAG: u8 = 0x80;

/// Drawn afresh by each run of each sender.
pub(crate) type Salt = [u8; 16];

pub(crate) fn peer_id_of(salt: Salt) -> PeerId {
    PeerId(u128::from_be_bytes(salt) as u64)
}

/// A channel, to all its subscribers or to one. A sender has one reliable stream on each lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Flow {
    pub(crate) channel: ChannelId,
    pub(crate) to: Option<PeerId>,
}

impl Flow {
    pub(crate) const PRESENCE: Self = Self::broadcast(ChannelId::PRESENCE);

    pub(crate) const fn broadcast(channel: ChannelId) -> Self {
        Self { channel, to: None }
    }

    /// For a word about presence with one peer.
    pub(crate) fn presence_to(peer: PeerId) -> Self {
        Self { to: Some(peer), ..Self::PRESENCE }
    }

    pub(crate) fn destination(self) -> Destination {
        self.to.map_or(Destination::Channel(self.channel), Destination::Peer)
    }

    /// The lane on which to answer what `sender` sent on this one.
    pub(crate) fn reply_to(self, sender: PeerId) -> Self {
        Self { to: self.to.map(|_| sender), ..self }
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Header {
    pub(crate) version: u8,
    pub(crate) salt: Salt,
    pub(crate) flow: Flow,
    /// Counts the sender's datagrams on all lanes. It is the nonce.
    pub(crate) counter: u64,
}

/// Channels, and perhaps some others that share their bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct ChannelFilter(u64);

impl ChannelFilter {
    pub(crate) const ALL: Self = Self(u64::MAX);

    /// Those of cells are too many to count, and are always taken to be in the set.
    pub(crate) fn with(self, channel: ChannelId) -> Self {
        Self(self.0 | u64::from(channel.cell().is_none()) << (channel.0 % 64))
    }

    pub(crate) fn may_contain(self, channel: ChannelId) -> bool {
        self.with(channel) == self
    }
}

/// A piece of a reliable message.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(bound(serialize = "B: serde_bytes::Serialize"))]
pub(crate) struct Segment<B> {
    pub(crate) number: u64,
    pub(crate) starts_message: bool,
    pub(crate) ends_message: bool,
    /// From its stamp to this sending of it.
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

impl Segment<Vec<u8>> {
    /// Its bytes, and what it takes beyond them: in memory, and at most on the wire.
    pub(crate) fn cost(&self) -> usize {
        self.bytes.len() + 64
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Frame<'a> {
    /// When the frames after it were first sent, on the sender's clock.
    Timestamp(Time),
    /// An unreliable message.
    Message(#[serde(with = "serde_bytes")] &'a [u8]),
    Segment(Segment<&'a [u8]>),
    /// The lane's segments from `oldest` and before `end` have been sent and can be sent again.
    StreamStatus {
        oldest: u64,
        end: u64,
        /// How many peers the sender knows of. The more may ask for a repair, the longer each waits.
        receiver_count: u32,
    },
    /// Asks `source` for `count` segments from `first`.
    Nack {
        source: PeerId,
        first: u64,
        count: u64,
    },
    /// Every segment sent to us alone before `end` has come.
    Ack {
        end: u64,
    },
    /// Asks a peer to prove that it is running now, by naming our run and this time of ours.
    Challenge {
        to: PeerId,
        asked: Time,
    },
    ChallengeResponse {
        to: PeerId,
        asked: Time,
        name: &'a str,
        /// On the other channels, the asker can follow its streams from their start.
        streams_started: ChannelFilter,
    },
    Goodbye,
    /// The sender is present, for those who take this channel.
    Heartbeat {
        /// Until the next, at most.
        interval: Duration,
        /// How many others it hears beat.
        member_count: u32,
    },
    #[serde(borrow)]
    Vouch(Vouch<'a>),
    /// Asks for a [`Vouch`] for everyone who beats on this channel.
    MemberListRequest(ChannelId),
    /// A peer whom the sender watches does not answer.
    Suspect(PeerId),
    /// The lane's stream began lately, at this time and with this segment. In a cell, nothing else
    /// tells whether a receiver was there before it.
    StreamStart {
        at: Time,
        first: u64,
    },
    /// Skipped. Later kinds of frame go in this, since an unknown variant ends a datagram.
    Extension {
        kind: u32,
        #[serde(with = "serde_bytes")]
        bytes: &'a [u8],
    },
}

/// Somebody whom the sender believes to be present. In a crowd, it saves each challenging each.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Vouch<'a> {
    pub(crate) salt: Salt,
    pub(crate) name: &'a str,
    /// Of its newest datagram.
    pub(crate) counter: u64,
    pub(crate) streams_started: ChannelFilter,
    /// Where it beats, and how often.
    pub(crate) channel: ChannelId,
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

/// The frames of an opened datagram, up to the first that does not parse.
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
        let (number, bytes) = (u64::MAX, &[0; MAX_SEGMENT_BYTES][..]);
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
