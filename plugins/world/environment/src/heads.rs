//! What goes before an object's own bytes.
//!
//! A head is longer than a pose, so a stream goes by an alias: a small number, which a whole head
//! defines four times a second. Stamps tell a definition from an earlier one of the same number.

use madake_kit::encode;
use madake_module::Time;
use madake_world::directory::{ObjectId, Term};
use madake_world::{Fidelity, Lag, PeerId};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::num::NonZeroU16;
use std::time::Duration;

const REFRESH: Duration = Duration::from_millis(250);
/// A definition holds for messages that were sent so near to it, which outlasts a few losses.
const VALIDITY: Duration = Duration::from_secs(1);
/// An alias that has not been defined for so long is free.
const REUSE: Duration = Duration::from_secs(3);
/// A new head is sent whole so often in a row, in case of loss.
const REPEATS: u8 = 3;
/// So many take two bytes. Further streams have none.
const MAX_ALIASES: usize = (1 << 14) - 1;
/// Of all the others together.
const MAX_DEFINITIONS: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Head {
    pub(crate) id: ObjectId,
    /// So that one version of a module never reads another's.
    pub(crate) edition: u32,
    /// If the sender takes itself for the owner.
    pub(crate) term: Option<Term>,
    pub(crate) lag: Lag,
}

/// On the wire it stands for a head, or else a zero comes before a head and the alias that it defines.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Alias(NonZeroU16);

impl Alias {
    fn index(self) -> usize {
        usize::from(self.0.get()) - 1
    }
}

struct Stream {
    head: Head,
    /// When those who take each fidelity are next to be told its head.
    refresh_at: [Time; 3],
    repeats_left: u8,
}

#[derive(Default)]
pub(crate) struct Writer {
    streams: Vec<Stream>,
    /// Where to look next for a free alias.
    cursor: usize,
}

impl Writer {
    /// For a message that must be understood whatever else was lost.
    pub(crate) fn write_whole(head: Head, onto: &mut Vec<u8>) {
        encode(&(0_u16, head, None::<Alias>), onto);
    }

    /// The object keeps `alias` from one message to the next.
    pub(crate) fn write(
        &mut self,
        now: Time,
        head: Head,
        alias: &mut Option<Alias>,
        fidelity: Fidelity,
        onto: &mut Vec<u8>,
    ) {
        let is_its_own = |it: &Stream| (it.head.id, it.head.edition) == (head.id, head.edition);
        let fresh = || Stream { head, refresh_at: [now; 3], repeats_left: REPEATS };
        if !alias.is_some_and(|it| is_its_own(&self.streams[it.index()])) {
            *alias = self.allot(now, fresh());
        }
        let Some(alias) = *alias else { return Self::write_whole(head, onto) };
        let stream = &mut self.streams[alias.index()];
        if stream.head != head {
            *stream = fresh();
        }
        if stream.repeats_left == 0 && now < stream.refresh_at[fidelity as usize] {
            return encode(&alias, onto);
        }
        stream.repeats_left = stream.repeats_left.saturating_sub(1);
        stream.refresh_at[fidelity as usize..].fill(now + REFRESH);
        encode(&(0_u16, head, Some(alias)), onto);
    }

    fn allot(&mut self, now: Time, stream: Stream) -> Option<Alias> {
        self.cursor = (self.cursor + 1) % self.streams.len().max(1);
        let is_free = |it: &&mut Stream| it.refresh_at[Fidelity::High as usize] + REUSE <= now;
        let index = if let Some(free) = self.streams.get_mut(self.cursor).filter(is_free) {
            *free = stream;
            self.cursor
        } else if self.streams.len() < MAX_ALIASES {
            self.streams.push(stream);
            self.streams.len() - 1
        } else {
            return None;
        };
        NonZeroU16::new(index as u16 + 1).map(Alias)
    }
}

#[derive(Default)]
pub(crate) struct Reader {
    /// By sender and alias, each with its stamp.
    definitions: BTreeMap<PeerId, Vec<Option<(Head, Time)>>>,
    count: usize,
}

impl Reader {
    /// Splits a message, unless it is malformed or its alias is unknown.
    pub(crate) fn read<'a>(
        &mut self,
        from: PeerId,
        stamp: Time,
        message: &'a [u8],
    ) -> Option<(Head, &'a [u8])> {
        let (alias, rest) = postcard::take_from_bytes(message).ok()?;
        if let Some(alias) = NonZeroU16::new(alias).map(Alias) {
            let (head, defined) = (*self.definitions.get(&from)?.get(alias.index())?)?;
            return (stamp < defined + VALIDITY && defined < stamp + VALIDITY)
                .then_some((head, rest));
        }
        let ((head, alias), rest): ((_, Option<Alias>), _) =
            postcard::take_from_bytes(rest).ok()?;
        if let Some(index) = alias.map(Alias::index).filter(|it| *it < MAX_ALIASES) {
            self.define(from, index, head, stamp);
        }
        Some((head, rest))
    }

    pub(crate) fn forget(&mut self, peer: PeerId) {
        self.count -= self.definitions.remove(&peer).map_or(0, |it| it.len());
    }

    fn define(&mut self, from: PeerId, index: usize, head: Head, stamp: Time) {
        // Some who are heard never come or go. The others say theirs again at once.
        if self.count > MAX_DEFINITIONS {
            *self = Self::default();
        }
        let theirs = self.definitions.entry(from).or_default();
        if theirs.len() <= index {
            self.count += index + 1 - theirs.len();
            theirs.resize(index + 1, None);
        }
        if theirs[index].is_none_or(|(_, defined)| defined <= stamp) {
            theirs[index] = Some((head, stamp));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(milliseconds: i64) -> Time {
        Time::from_nanos(milliseconds * 1_000_000)
    }

    fn head(id: u64) -> Head {
        Head { id: ObjectId(id), edition: 0, term: Some(Term::default()), lag: Lag::default() }
    }

    /// So many messages of an object, 10 ms apart, each with its stamp.
    fn stream(writer: &mut Writer, id: u64, began: i64, count: i64) -> Vec<(Time, Vec<u8>)> {
        let mut alias = None;
        let message = |nth| {
            let (now, mut bytes) = (at(began + 10 * nth), Vec::new());
            writer.write(now, head(id), &mut alias, Fidelity::High, &mut bytes);
            (now, bytes)
        };
        (0..count).map(message).collect()
    }

    #[test]
    fn a_stream_has_short_heads_and_a_late_listener_soon_understands_it() {
        let (messages, mut reader) =
            (stream(&mut Writer::default(), u64::MAX, 0, 100), Reader::default());
        assert_eq!(messages.iter().filter(|(_, bytes)| bytes.len() == 1).count(), 94);
        let mut read =
            |(stamp, bytes): &(Time, Vec<u8>)| Some(reader.read(PeerId(1), *stamp, bytes)?.0);
        let heads = Vec::from_iter(messages[30..].iter().map(&mut read));
        assert!(heads[0].is_none() && heads[25..].iter().all(|it| *it == Some(head(u64::MAX))));
    }

    #[test]
    fn an_alias_that_is_used_again_never_leads_to_the_other_object() {
        let mut writer = Writer::default();
        let [old, new] = [(1, 0), (2, 4000)].map(|(id, began)| stream(&mut writer, id, began, 5));
        assert_eq!(old[4].1, new[4].1);
        for [(defined, definition), (stamp, message)] in [[&old[0], &new[4]], [&new[0], &old[4]]] {
            let mut reader = Reader::default();
            assert!(reader.read(PeerId(1), *defined, definition).is_some());
            assert!(reader.read(PeerId(1), *stamp, message).is_none());
        }
    }

    #[test]
    fn heads_are_as_released() {
        let (term, lag) = (Some(Term { actions: 2, adoptions: 3 }), Lag::from_seconds(0.5));
        let (mut whole, mut messages) = (Vec::new(), stream(&mut Writer::default(), 300, 0, 4));
        Writer::write_whole(Head { edition: 1, term, lag, ..head(300) }, &mut whole);
        let [alias, definition] = [3, 0].map(|nth| messages.remove(nth).1);
        let samples = [("whole", whole), ("definition", definition), ("alias", alias)];
        madake_fuzz::pin("src/heads.pinned", samples);
    }

    #[test]
    fn a_damaged_head_defines_no_more_aliases_than_a_sender_has() {
        let (stamps, samples): (Vec<_>, Vec<_>) =
            stream(&mut Writer::default(), u64::MAX, 0, 4).into_iter().unzip();
        let mut reader = Reader::default();
        madake_fuzz::bytes(&samples, 20_000, |message| {
            let is_read = reader.read(PeerId(1), stamps[0], message).is_some();
            assert!(reader.count <= MAX_ALIASES);
            is_read
        });
    }
}
