//! Everyone who has been heard, and the opening of their datagrams.

use crate::seal::{SenderKey, SessionSecret};
use crate::wire::{ChannelFilter, Flow, Header, Salt, VERSION, peer_id_of};
use crate::{liveness::Liveness, receive_stream::ReceiveStream, send_stream::SendStream};
use madake_kit::ReplayWindow;
use madake_module::Time;
use madake_world::{PeerId, cells::Cell, channels::Peer};
use std::collections::BTreeMap;

/// Those who have left are remembered too, until their places are needed.
const MAX_REMOTE_PEERS: usize = 4096;
const MAX_NAME_CHARACTERS: usize = 64;

pub(crate) fn truncate_name(name: &str) -> String {
    name.chars().take(MAX_NAME_CHARACTERS).collect()
}

pub(crate) struct RemotePeer {
    pub(crate) salt: Salt,
    key: SenderKey,
    pub(crate) window: ReplayWindow<64>,
    pub(crate) liveness: Liveness,
    pub(crate) peer: Peer,
    /// They outlast its absence, so that nothing is delivered twice when it comes back.
    pub(crate) streams: BTreeMap<Flow, ReceiveStream>,
    /// Ours to it alone, while it is not believed. They keep count, so that it learns of its gaps.
    pub(crate) abandoned: BTreeMap<Flow, SendStream>,
    /// Where its streams to everyone began before we listened.
    pub(crate) streams_started_early: ChannelFilter,
    /// The cell in which it last spoke to everyone.
    pub(crate) last_heard_in: Option<Cell>,
}

/// Why a datagram is dropped.
pub(crate) enum DropReason {
    /// It is malformed, forged or replayed, or its sender is one too many.
    Unsound,
    /// It comes from a holder of the link whose datagrams have this format.
    Version(u8),
}

pub(crate) struct PeerTable {
    secret: SessionSecret,
    has_cells: bool,
    senders: BTreeMap<PeerId, RemotePeer>,
    /// Those for whom nothing is due until they are heard of again. No poll goes through them.
    dormant: BTreeMap<PeerId, RemotePeer>,
    /// Those whose places have been needed, until the transport is told.
    pub(crate) evicted: Vec<PeerId>,
}

impl PeerTable {
    pub(crate) fn new(secret: SessionSecret, has_cells: bool) -> Self {
        let (senders, dormant, evicted) = Default::default();
        Self { secret, has_cells, senders, dormant, evicted }
    }

    /// The frames of a datagram that is authentic and has not been seen before.
    pub(crate) fn open<'a>(
        &mut self,
        now: Time,
        header: &Header,
        clear: &[u8],
        sealed: &'a mut [u8],
    ) -> Result<&'a [u8], DropReason> {
        let id = peer_id_of(header.salt);
        let (frames, new_key) = match self.get(id) {
            Some(known) if known.salt != header.salt => (None, None),
            Some(known) => (known.key.open(header, clear, sealed), None),
            None => {
                let key = self.secret.sender_key(header.salt);
                (key.open(header, clear, sealed), Some(key))
            }
        };
        let frames = frames.ok_or(DropReason::Unsound)?;
        if header.version != VERSION {
            return Err(DropReason::Version(header.version));
        }
        if let Some(key) = new_key {
            self.insert(now, header.salt, key);
        }
        let sender = self.wake(id).ok_or(DropReason::Unsound)?;
        if !sender.window.admit(header.counter) {
            return Err(DropReason::Unsound);
        }
        if sender.window.is_newest(header.counter) {
            sender.liveness.note_heard(now);
            if header.flow.to.is_none() {
                sender.last_heard_in = header.flow.channel.cell();
            }
        }
        Ok(frames)
    }

    /// Somebody whom we may not have heard.
    pub(crate) fn get_or_insert(&mut self, now: Time, salt: Salt) -> Option<&mut RemotePeer> {
        if self.get(peer_id_of(salt)).is_none() {
            self.insert(now, salt, self.secret.sender_key(salt));
        }
        self.wake(peer_id_of(salt)).filter(|sender| sender.salt == salt)
    }

    fn wake(&mut self, id: PeerId) -> Option<&mut RemotePeer> {
        if let Some(sender) = self.dormant.remove(&id) {
            self.senders.insert(id, sender);
        }
        self.senders.get_mut(&id)
    }

    pub(crate) fn park_dormant(&mut self, now: Time) {
        self.dormant.extend(self.senders.extract_if(.., |_, it| it.liveness.is_dormant(now)));
    }

    /// Does nothing if every place is taken by somebody who is present.
    fn insert(&mut self, now: Time, salt: Salt, key: SenderKey) {
        if self.senders.len() + self.dormant.len() >= MAX_REMOTE_PEERS {
            let all = self.senders.iter().chain(&self.dormant);
            let absent = all.filter(|(_, it)| !it.liveness.is_verified());
            let Some((&id, _)) = absent.min_by_key(|(_, it)| it.liveness.last_heard()) else {
                return;
            };
            self.senders.remove(&id);
            self.dormant.remove(&id);
            self.evicted.push(id);
        }
        let (window, streams, abandoned, streams_started_early, last_heard_in) = Default::default();
        let liveness = Liveness::new(now, self.has_cells);
        let peer = Peer { id: peer_id_of(salt), name: Default::default() };
        self.senders.insert(
            peer.id,
            RemotePeer {
                salt,
                key,
                window,
                liveness,
                peer,
                streams,
                abandoned,
                streams_started_early,
                last_heard_in,
            },
        );
    }

    pub(crate) fn get(&self, id: PeerId) -> Option<&RemotePeer> {
        self.senders.get(&id).or_else(|| self.dormant.get(&id))
    }

    pub(crate) fn get_mut(&mut self, id: PeerId) -> Option<&mut RemotePeer> {
        self.senders.get_mut(&id).or_else(|| self.dormant.get_mut(&id))
    }

    pub(crate) fn active_peers(&self) -> impl Iterator<Item = &RemotePeer> {
        self.senders.values().filter(|sender| sender.liveness.is_active_peer())
    }

    /// All but the dormant, in the order of their ids, from the one after `id` and round again.
    pub(crate) fn ring_from(&self, id: PeerId) -> impl DoubleEndedIterator<Item = &RemotePeer> {
        let later = self.senders.range(id..).filter(move |(other, _)| **other != id);
        later.chain(self.senders.range(..id)).map(|(_, sender)| sender)
    }

    pub(crate) fn polled_mut(&mut self) -> impl Iterator<Item = &mut RemotePeer> {
        self.senders.values_mut()
    }

    pub(crate) fn all_mut(&mut self) -> impl Iterator<Item = &mut RemotePeer> {
        self.senders.values_mut().chain(self.dormant.values_mut())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dormant_peers_are_not_polled_and_a_full_table_evicts_the_longest_silent() {
        let mut peer_table = PeerTable::new(SessionSecret::new(&[1; 32], None), true);
        for nth in 0..MAX_REMOTE_PEERS {
            peer_table.get_or_insert(Time::from_nanos(nth as i64), (nth as u128).to_be_bytes());
        }
        let later = Time::from_nanos(60_000_000_000);
        peer_table.polled_mut().for_each(|it| it.liveness.postpone_challenge(later));
        peer_table.park_dormant(later);
        assert_eq!((peer_table.polled_mut().count(), peer_table.evicted.len()), (0, 0));

        peer_table.get_or_insert(later, 1_u128.to_be_bytes());
        peer_table.get_or_insert(later, [255; 16]);
        assert_eq!(peer_table.evicted, [PeerId(0)]);
        assert_eq!(
            (peer_table.polled_mut().count(), peer_table.all_mut().count()),
            (2, MAX_REMOTE_PEERS)
        );
    }

    #[test]
    fn a_long_name_is_cut_between_characters() {
        assert_eq!([64, 65].map(|count| truncate_name(&"é".repeat(count)).len()), [128; 2]);
    }
}
