//! Everyone who has been heard, and the opening of their datagrams.

use crate::seal::{Secret, SenderKey};
use crate::wire::{ChannelSet, Header, Lane, Salt, VERSION, peer_of};
use crate::{incoming::Incoming, liveness::Liveness, outgoing::Outgoing};
use madake_kit::ReplayWindow;
use madake_module::Time;
use madake_world::{PeerId, cells::Cell, channels::Peer};
use std::collections::BTreeMap;

/// Those who have left are remembered too, until their places are needed.
const MAX_SENDERS: usize = 4096;
const MAX_NAME_CHARACTERS: usize = 64;

pub(crate) fn shorten(name: &str) -> String {
    name.chars().take(MAX_NAME_CHARACTERS).collect()
}

pub(crate) struct Sender {
    pub(crate) salt: Salt,
    key: SenderKey,
    pub(crate) window: ReplayWindow<64>,
    pub(crate) liveness: Liveness,
    pub(crate) peer: Peer,
    /// They outlast its absence, so that nothing is delivered twice when it comes back.
    pub(crate) streams: BTreeMap<Lane, Incoming>,
    /// Ours to it alone, while it is not believed. They keep count, so that it learns of its gaps.
    pub(crate) abandoned: BTreeMap<Lane, Outgoing>,
    /// Where its streams to everyone began before we listened.
    pub(crate) begun_early: ChannelSet,
    /// The cell in which it last spoke to everyone.
    pub(crate) heard_in: Option<Cell>,
}

/// Why a datagram is dropped.
pub(crate) enum Refusal {
    /// It is malformed, forged or replayed, or its sender is one too many.
    Unsound,
    /// It comes from a holder of the link whose datagrams have this format.
    Version(u8),
}

pub(crate) struct Roster {
    secret: Secret,
    has_cells: bool,
    senders: BTreeMap<PeerId, Sender>,
    /// Those for whom nothing is due until they are heard of again. No poll goes through them.
    dormant: BTreeMap<PeerId, Sender>,
    /// Those whose places have been needed, until the transport is told.
    pub(crate) forgotten: Vec<PeerId>,
}

impl Roster {
    pub(crate) fn new(secret: Secret, has_cells: bool) -> Self {
        let (senders, dormant, forgotten) = Default::default();
        Self { secret, has_cells, senders, dormant, forgotten }
    }

    /// The frames of a datagram that is authentic and has not been seen before.
    pub(crate) fn open<'a>(
        &mut self,
        now: Time,
        header: &Header,
        clear: &[u8],
        sealed: &'a mut [u8],
    ) -> Result<&'a [u8], Refusal> {
        let id = peer_of(header.salt);
        let (frames, new_key) = match self.get(id) {
            Some(known) if known.salt != header.salt => (None, None),
            Some(known) => (known.key.open(header, clear, sealed), None),
            None => {
                let key = self.secret.sender_key(header.salt);
                (key.open(header, clear, sealed), Some(key))
            }
        };
        let frames = frames.ok_or(Refusal::Unsound)?;
        if header.version != VERSION {
            return Err(Refusal::Version(header.version));
        }
        if let Some(key) = new_key {
            self.enrol(now, header.salt, key);
        }
        let sender = self.wake(id).ok_or(Refusal::Unsound)?;
        if !sender.window.admit(header.counter) {
            return Err(Refusal::Unsound);
        }
        if sender.window.is_newest(header.counter) {
            sender.liveness.hear(now);
            if header.lane.to.is_none() {
                sender.heard_in = header.lane.channel.cell();
            }
        }
        Ok(frames)
    }

    /// Somebody whom we may not have heard.
    pub(crate) fn hear_of(&mut self, now: Time, salt: Salt) -> Option<&mut Sender> {
        if self.get(peer_of(salt)).is_none() {
            self.enrol(now, salt, self.secret.sender_key(salt));
        }
        self.wake(peer_of(salt)).filter(|sender| sender.salt == salt)
    }

    fn wake(&mut self, id: PeerId) -> Option<&mut Sender> {
        if let Some(sender) = self.dormant.remove(&id) {
            self.senders.insert(id, sender);
        }
        self.senders.get_mut(&id)
    }

    pub(crate) fn set_dormant_aside(&mut self, now: Time) {
        self.dormant.extend(self.senders.extract_if(.., |_, it| it.liveness.is_dormant(now)));
    }

    /// Does nothing if every place is taken by somebody who is present.
    fn enrol(&mut self, now: Time, salt: Salt, key: SenderKey) {
        if self.senders.len() + self.dormant.len() >= MAX_SENDERS {
            let all = self.senders.iter().chain(&self.dormant);
            let absent = all.filter(|(_, it)| !it.liveness.is_believed());
            let Some((&id, _)) = absent.min_by_key(|(_, it)| it.liveness.last_heard()) else {
                return;
            };
            self.senders.remove(&id);
            self.dormant.remove(&id);
            self.forgotten.push(id);
        }
        let (window, streams, abandoned, begun_early, heard_in) = Default::default();
        let liveness = Liveness::new(now, self.has_cells);
        let peer = Peer { id: peer_of(salt), name: Default::default() };
        self.senders.insert(
            peer.id,
            Sender { salt, key, window, liveness, peer, streams, abandoned, begun_early, heard_in },
        );
    }

    pub(crate) fn get(&self, id: PeerId) -> Option<&Sender> {
        self.senders.get(&id).or_else(|| self.dormant.get(&id))
    }

    pub(crate) fn get_mut(&mut self, id: PeerId) -> Option<&mut Sender> {
        self.senders.get_mut(&id).or_else(|| self.dormant.get_mut(&id))
    }

    pub(crate) fn staying(&self) -> impl Iterator<Item = &Sender> {
        self.senders.values().filter(|sender| sender.liveness.is_staying())
    }

    /// All but the dormant, in the order of their ids, from the one after `id` and round again.
    pub(crate) fn ring_from(&self, id: PeerId) -> impl DoubleEndedIterator<Item = &Sender> {
        let later = self.senders.range(id..).filter(move |(other, _)| **other != id);
        later.chain(self.senders.range(..id)).map(|(_, sender)| sender)
    }

    pub(crate) fn awake_mut(&mut self) -> impl Iterator<Item = &mut Sender> {
        self.senders.values_mut()
    }

    pub(crate) fn all_mut(&mut self) -> impl Iterator<Item = &mut Sender> {
        self.senders.values_mut().chain(self.dormant.values_mut())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_absent_cost_no_poll_and_the_longest_absent_of_too_many_is_forgotten() {
        let mut roster = Roster::new(Secret::new(&[1; 32], None), true);
        for nth in 0..MAX_SENDERS {
            roster.hear_of(Time::from_nanos(nth as i64), (nth as u128).to_be_bytes());
        }
        let later = Time::from_nanos(60_000_000_000);
        roster.awake_mut().for_each(|it| it.liveness.put_off(later));
        roster.set_dormant_aside(later);
        assert_eq!((roster.awake_mut().count(), roster.forgotten.len()), (0, 0));

        roster.hear_of(later, 1_u128.to_be_bytes());
        roster.hear_of(later, [255; 16]);
        assert_eq!(roster.forgotten, [PeerId(0)]);
        assert_eq!((roster.awake_mut().count(), roster.all_mut().count()), (2, MAX_SENDERS));
    }

    #[test]
    fn a_long_name_is_cut_between_characters() {
        assert_eq!([64, 65].map(|count| shorten(&"é".repeat(count)).len()), [128; 2]);
    }
}
