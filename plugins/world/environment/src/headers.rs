//! The header that precedes an object's own bytes in each message, and its compression.
//!
//! A full header is longer than a pose, so a stream of unreliable messages replaces it by an alias:
//! a small number that the sender defines four times a second. The messages' timestamps tell a
//! definition from an earlier one of the same number.
//!
//! A message starts with either a non-zero alias, or a zero, a full header and the optional alias
//! that it defines.

use madake_kit::encode;
use madake_module::Time;
use madake_world::directory::{ObjectId, Term};
use madake_world::{Fidelity, Lag, PeerId};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::num::NonZeroU16;
use std::time::Duration;

/// How often a stream repeats its full header, for receivers that joined late or lost it.
const DEFINITION_INTERVAL: Duration = Duration::from_millis(250);
/// A definition applies to messages that were sent within this time of it. That is long enough to
/// outlast a few lost definitions.
const DEFINITION_VALIDITY: Duration = Duration::from_secs(1);
/// An alias may go to another object this long after its next definition was due.
const ALIAS_REUSE_DELAY: Duration = Duration::from_secs(3);
/// A new or changed header is sent in full in this many consecutive messages, in case of loss.
const DEFINITION_REPEATS: u8 = 3;
/// The number of aliases that fit in a two-byte varint. Further streams always send full headers.
const MAX_ALIASES: usize = (1 << 14) - 1;
/// The limit on the alias table slots that a receiver keeps for all senders together.
const MAX_DEFINITIONS: usize = 1 << 20;

/// Says which object a message is for, and under which claim it was sent.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ObjectHeader {
    pub(crate) id: ObjectId,
    /// The edition of the sender's description. Receivers drop messages of other editions, so that
    /// one version of a module never reads another's messages.
    pub(crate) edition: u32,
    /// The sender's ownership term, if the sender believes that it is the owner.
    pub(crate) term: Option<Term>,
    /// The local lag with which the sender shows the object.
    pub(crate) lag: Lag,
}

/// A per-sender number that stands for a full header on the wire.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct HeaderAlias(NonZeroU16);

impl HeaderAlias {
    fn index(self) -> usize {
        usize::from(self.0.get()) - 1
    }
}

/// The sender's state for one alias.
struct AliasedStream {
    header: ObjectHeader,
    /// For each fidelity, when its subscribers are next due a definition.
    refresh_at: [Time; 3],
    repeats_left: u8,
}

/// The sending side of header compression.
#[derive(Default)]
pub(crate) struct HeaderCompressor {
    /// The state of each alias, by [`HeaderAlias::index`].
    streams: Vec<AliasedStream>,
    /// The index of the alias that was last checked for reuse.
    cursor: usize,
}

impl HeaderCompressor {
    /// Appends a full header that defines no alias, for a message that must be decodable whatever
    /// else was lost.
    pub(crate) fn write_full(header: ObjectHeader, onto: &mut Vec<u8>) {
        encode(&(0_u16, header, None::<HeaderAlias>), onto);
    }

    /// Appends the alias of `header`, or a full header if a definition is due. The caller keeps
    /// `alias` from one message to the next.
    pub(crate) fn write(
        &mut self,
        now: Time,
        header: ObjectHeader,
        alias: &mut Option<HeaderAlias>,
        fidelity: Fidelity,
        onto: &mut Vec<u8>,
    ) {
        let is_same_object = |stream: &AliasedStream| {
            (stream.header.id, stream.header.edition) == (header.id, header.edition)
        };
        let fresh =
            || AliasedStream { header, refresh_at: [now; 3], repeats_left: DEFINITION_REPEATS };
        if !alias.is_some_and(|alias| is_same_object(&self.streams[alias.index()])) {
            *alias = self.allocate_alias(now, fresh());
        }
        let Some(alias) = *alias else { return Self::write_full(header, onto) };
        let stream = &mut self.streams[alias.index()];
        if stream.header != header {
            *stream = fresh();
        }
        if stream.repeats_left == 0 && now < stream.refresh_at[fidelity as usize] {
            return encode(&alias, onto);
        }
        stream.repeats_left = stream.repeats_left.saturating_sub(1);
        stream.refresh_at[fidelity as usize..].fill(now + DEFINITION_INTERVAL);
        encode(&(0_u16, header, Some(alias)), onto);
    }

    /// Reuses the alias at the cursor if it has expired, and otherwise makes a new one. Returns
    /// `None` if there are too many.
    fn allocate_alias(&mut self, now: Time, stream: AliasedStream) -> Option<HeaderAlias> {
        self.cursor = (self.cursor + 1) % self.streams.len().max(1);
        let is_free = |old: &&mut AliasedStream| {
            old.refresh_at[Fidelity::High as usize] + ALIAS_REUSE_DELAY <= now
        };
        let index = if let Some(free) = self.streams.get_mut(self.cursor).filter(is_free) {
            *free = stream;
            self.cursor
        } else if self.streams.len() < MAX_ALIASES {
            self.streams.push(stream);
            self.streams.len() - 1
        } else {
            return None;
        };
        NonZeroU16::new(index as u16 + 1).map(HeaderAlias)
    }
}

/// The receiving side of header compression.
#[derive(Default)]
pub(crate) struct HeaderDecompressor {
    /// The header that each alias stands for and the timestamp of its definition, by sender and by
    /// [`HeaderAlias::index`].
    definitions: BTreeMap<PeerId, Vec<Option<(ObjectHeader, Time)>>>,
    /// The total length of the vectors in `definitions`.
    count: usize,
}

impl HeaderDecompressor {
    /// Splits a message into its header and the object's bytes. Returns `None` if the message is
    /// malformed, or its alias has no valid definition.
    pub(crate) fn read<'a>(
        &mut self,
        from: PeerId,
        stamp: Time,
        message: &'a [u8],
    ) -> Option<(ObjectHeader, &'a [u8])> {
        let (alias, rest) = postcard::take_from_bytes(message).ok()?;
        if let Some(alias) = NonZeroU16::new(alias).map(HeaderAlias) {
            let (header, defined) = (*self.definitions.get(&from)?.get(alias.index())?)?;
            return (stamp < defined + DEFINITION_VALIDITY
                && defined < stamp + DEFINITION_VALIDITY)
                .then_some((header, rest));
        }
        let ((header, alias), rest): ((_, Option<HeaderAlias>), _) =
            postcard::take_from_bytes(rest).ok()?;
        if let Some(index) = alias.map(HeaderAlias::index).filter(|index| *index < MAX_ALIASES) {
            self.define(from, index, header, stamp);
        }
        Some((header, rest))
    }

    /// Drops the definitions of a peer that has left.
    pub(crate) fn forget(&mut self, peer: PeerId) {
        self.count -= self.definitions.remove(&peer).map_or(0, |of_sender| of_sender.len());
    }

    fn define(&mut self, from: PeerId, index: usize, header: ObjectHeader, stamp: Time) {
        // Some senders are heard without ever joining or leaving, so `forget` never frees their
        // definitions. Clearing the whole table is cheap, since active senders soon repeat theirs.
        if self.count > MAX_DEFINITIONS {
            *self = Self::default();
        }
        let of_sender = self.definitions.entry(from).or_default();
        if of_sender.len() <= index {
            self.count += index + 1 - of_sender.len();
            of_sender.resize(index + 1, None);
        }
        if of_sender[index].is_none_or(|(_, defined)| defined <= stamp) {
            of_sender[index] = Some((header, stamp));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(milliseconds: i64) -> Time {
        Time::from_nanos(milliseconds * 1_000_000)
    }

    fn header(id: u64) -> ObjectHeader {
        ObjectHeader {
            id: ObjectId(id),
            edition: 0,
            term: Some(Term::default()),
            lag: Lag::default(),
        }
    }

    /// Writes the headers of `count` messages of one object, 10 ms apart. Returns each with its
    /// timestamp.
    fn stream(
        compressor: &mut HeaderCompressor,
        id: u64,
        began: i64,
        count: i64,
    ) -> Vec<(Time, Vec<u8>)> {
        let mut alias = None;
        let message = |nth| {
            let (now, mut bytes) = (at(began + 10 * nth), Vec::new());
            compressor.write(now, header(id), &mut alias, Fidelity::High, &mut bytes);
            (now, bytes)
        };
        (0..count).map(message).collect()
    }

    #[test]
    fn a_stream_has_compressed_headers_and_a_late_receiver_soon_decodes_it() {
        let (messages, mut decompressor) = (
            stream(&mut HeaderCompressor::default(), u64::MAX, 0, 100),
            HeaderDecompressor::default(),
        );
        assert_eq!(messages.iter().filter(|(_, bytes)| bytes.len() == 1).count(), 94);
        let mut read =
            |(stamp, bytes): &(Time, Vec<u8>)| Some(decompressor.read(PeerId(1), *stamp, bytes)?.0);
        let headers = Vec::from_iter(messages[30..].iter().map(&mut read));
        assert!(
            headers[0].is_none()
                && headers[25..].iter().all(|decoded| *decoded == Some(header(u64::MAX)))
        );
    }

    #[test]
    fn an_alias_that_is_used_again_never_leads_to_the_other_object() {
        let mut compressor = HeaderCompressor::default();
        let [old, new] =
            [(1, 0), (2, 4000)].map(|(id, began)| stream(&mut compressor, id, began, 5));
        assert_eq!(old[4].1, new[4].1);
        for [(defined, definition), (stamp, message)] in [[&old[0], &new[4]], [&new[0], &old[4]]] {
            let mut decompressor = HeaderDecompressor::default();
            assert!(decompressor.read(PeerId(1), *defined, definition).is_some());
            assert!(decompressor.read(PeerId(1), *stamp, message).is_none());
        }
    }

    #[test]
    fn headers_are_as_released() {
        let (term, lag) = (Some(Term { actions: 2, adoptions: 3 }), Lag::from_seconds(0.5));
        let (mut whole, mut messages) =
            (Vec::new(), stream(&mut HeaderCompressor::default(), 300, 0, 4));
        HeaderCompressor::write_full(
            ObjectHeader { edition: 1, term, lag, ..header(300) },
            &mut whole,
        );
        let [alias, definition] = [3, 0].map(|nth| messages.remove(nth).1);
        let samples = [("whole", whole), ("definition", definition), ("alias", alias)];
        madake_fuzz::pin("src/headers.pinned", samples);
    }

    #[test]
    fn a_damaged_header_defines_no_more_aliases_than_a_sender_has() {
        let (stamps, samples): (Vec<_>, Vec<_>) =
            stream(&mut HeaderCompressor::default(), u64::MAX, 0, 4).into_iter().unzip();
        let mut decompressor = HeaderDecompressor::default();
        madake_fuzz::bytes(&samples, 20_000, |message| {
            let is_read = decompressor.read(PeerId(1), stamps[0], message).is_some();
            assert!(decompressor.count <= MAX_ALIASES);
            is_read
        });
    }
}
