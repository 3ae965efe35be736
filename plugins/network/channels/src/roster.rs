//! Everyone who has been heard, and the opening of their datagrams.

use crate::seal::{Secret, SenderKey};
use crate::wire::{ChannelSet, Header, Lane, Salt, VERSION, peer_of};
use crate::{incoming::Incoming, liveness::Liveness};
use madake_carrier::ReplayWindow;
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
}

impl Roster {
    pub(crate) fn new(secret: Secret, has_cells: bool) -> Self {
        Self { secret, has_cells, senders: BTreeMap::new() }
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
        let (frames, new_key) = match self.senders.get(&id) {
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
        let sender = self.senders.get_mut(&id).ok_or(Refusal::Unsound)?;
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
        if !self.senders.contains_key(&peer_of(salt)) {
            self.enrol(now, salt, self.secret.sender_key(salt));
        }
        self.get_mut(peer_of(salt)).filter(|sender| sender.salt == salt)
    }

    /// Does nothing if every place is taken by somebody who is present.
    fn enrol(&mut self, now: Time, salt: Salt, key: SenderKey) {
        if self.senders.len() >= MAX_SENDERS {
            let absent = self.senders.values().filter(|sender| !sender.liveness.is_believed());
            let Some(longest_absent) = absent.min_by_key(|sender| sender.liveness.last_heard())
            else {
                return;
            };
            self.senders.remove(&{ longest_absent.peer.id });
        }
        let (window, streams, begun_early, heard_in) = Default::default();
        let liveness = Liveness::new(now, self.has_cells);
        let peer = Peer { id: peer_of(salt), name: Default::default() };
        self.senders.insert(
            peer.id,
            Sender { salt, key, window, liveness, peer, streams, begun_early, heard_in },
        );
    }

    pub(crate) fn get(&self, id: PeerId) -> Option<&Sender> {
        self.senders.get(&id)
    }

    pub(crate) fn get_mut(&mut self, id: PeerId) -> Option<&mut Sender> {
        self.senders.get_mut(&id)
    }

    pub(crate) fn staying(&self) -> impl Iterator<Item = &Sender> {
        self.senders.values().filter(|sender| sender.liveness.is_staying())
    }

    /// In the order of their ids, from the one after `id` and round again.
    pub(crate) fn ring_from(&self, id: PeerId) -> impl DoubleEndedIterator<Item = &Sender> {
        let later = self.senders.range(id..).filter(move |(other, _)| **other != id);
        later.chain(self.senders.range(..id)).map(|(_, sender)| sender)
    }

    pub(crate) fn all_mut(&mut self) -> impl Iterator<Item = &mut Sender> {
        self.senders.values_mut()
    }
}
