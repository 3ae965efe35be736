//! The table of every participant that has been heard, and the decryption and replay check of
//! their datagrams.

use crate::drops::DropReason;
use crate::liveness::{LastHeartbeat, Liveness};
use crate::seal::SenderKey;
use crate::wire::{ChannelFilter, Flow, Header, Salt, VERSION, Vouch, peer_id_of};
use crate::{receive_stream::ReceiveStream, send_stream::SendStream};
use madake_crypto::SessionSecret;
use madake_kit::LeakyBucket;
use madake_kit::ReplayWindow;
use madake_module::Time;
use madake_world::{PeerId, cells::Cell, channels::Peer};
use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;
use tracing::debug;

/// The size of the table. Peers that have timed out stay in it until their slots are needed.
const MAX_REMOTE_PEERS: usize = 4096;
/// A peer that has said goodbye is forgotten after this long, when none of its datagrams and no vouch
/// for it can still be on the way.
const GONE_PEER_LIFETIME: Duration = Duration::from_secs(60);
const MAX_NAME_CHARACTERS: usize = 64;

pub(crate) fn truncate_name(name: &str) -> String {
    name.chars().take(MAX_NAME_CHARACTERS).collect()
}

/// All that is known of one other participant, whether or not it is verified or still present.
pub(crate) struct RemotePeer {
    salt: Salt,
    key: SenderKey,
    pub(crate) window: ReplayWindow<64>,
    pub(crate) liveness: Liveness,
    pub(crate) rate_limit: LeakyBucket,
    pub(crate) peer: Peer,
    /// The peer's reliable streams. They outlast a timeout, so that nothing is delivered twice
    /// when the peer returns.
    pub(crate) streams: BTreeMap<Flow, ReceiveStream>,
    /// The next segment number of each of our unicast streams to the peer, while it is not verified.
    /// A message that is discarded meanwhile takes a number, so that the peer learns of the gap.
    pub(crate) suspended_streams: BTreeMap<Flow, u64>,
    /// The channels on which the peer's broadcast stream may have started before we listened.
    pub(crate) streams_started_early: ChannelFilter,
    /// The cell of the peer's latest broadcast, if that was on a cell's channel.
    pub(crate) last_heard_in: Option<Cell>,
    /// How many challenges were sent since the peer was last verified. Only the log uses this.
    pub(crate) unanswered_challenges: u32,
}

impl RemotePeer {
    /// A vouch for this peer, unless it is leaving or is suspected of having failed.
    pub(crate) fn vouch(&self, now: Time) -> Option<Vouch<'_>> {
        if !self.liveness.is_active_peer() || self.liveness.is_suspected(now) {
            return None;
        }
        let LastHeartbeat { channel, interval, .. } = self.liveness.last_heartbeat(now)?;
        Some(Vouch {
            salt: self.salt,
            name: &self.peer.name,
            counter: self.window.newest(),
            streams_started: self.streams_started_early,
            channel,
            interval,
        })
    }

    /// Frees the buffers in both directions once the peer has timed out or left, and takes over
    /// `to_peer`, our unicast streams to it.
    pub(crate) fn suspend_streams(&mut self, to_peer: impl Iterator<Item = (Flow, SendStream)>) {
        for stream in self.streams.values_mut() {
            stream.release_buffers();
        }
        self.suspended_streams.extend(to_peer.map(|(flow, stream)| (flow, stream.queued_end())));
    }
}

pub(crate) struct PeerTable {
    secret: SessionSecret,
    has_cells: bool,
    /// The peers that may have a timer running.
    polled: BTreeMap<PeerId, Box<RemotePeer>>,
    /// The peers that have no timer until they are heard again. Polling skips them.
    dormant: BTreeMap<PeerId, Box<RemotePeer>>,
    /// The peers that have said goodbye, each with the time at which to forget it, the earliest first.
    gone: VecDeque<(Time, PeerId)>,
    /// The peers that the table has dropped, until the transport is told to forget them.
    pub(crate) evicted: Vec<PeerId>,
}

impl PeerTable {
    pub(crate) fn new(secret: SessionSecret, has_cells: bool) -> Self {
        Self {
            secret,
            has_cells,
            polled: BTreeMap::new(),
            dormant: BTreeMap::new(),
            gone: VecDeque::new(),
            evicted: Vec::new(),
        }
    }

    /// From now on, accepts only the datagrams that are sealed under `secret`.
    pub(crate) fn set_secret(&mut self, secret: SessionSecret) {
        for remote in self.all_mut() {
            remote.key = SenderKey::new(&secret, remote.salt);
        }
        self.secret = secret;
    }

    /// Decrypts a datagram in place, and returns its frames if it is authentic and is no replay.
    /// `clear` is the header's bytes. A new sender is added to the table.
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
                let key = SenderKey::new(&self.secret, header.salt);
                (key.open(header, clear, sealed), Some(key))
            }
        };
        let frames = frames.ok_or(DropReason::DecryptionFailed)?;
        if header.version != VERSION {
            return Err(DropReason::OtherVersion(header.version));
        }
        if let Some(key) = new_key {
            self.insert(now, header.salt, key);
        }
        let sender = self.wake(id).ok_or(DropReason::PeerTableFull)?;
        if !sender.window.admit(header.counter) {
            return Err(DropReason::Replayed);
        }
        if sender.window.is_newest(header.counter) {
            sender.liveness.note_heard(now);
            if header.flow.to.is_none() {
                sender.last_heard_in = header.flow.channel.cell();
            }
        }
        Ok(frames)
    }

    /// The participant with this salt, added if it is new. `None` if the table is full, or if its
    /// id is taken by another salt.
    pub(crate) fn get_or_insert(&mut self, now: Time, salt: Salt) -> Option<&mut RemotePeer> {
        if self.get(peer_id_of(salt)).is_none() {
            self.insert(now, salt, SenderKey::new(&self.secret, salt));
        }
        self.wake(peer_id_of(salt)).filter(|remote| remote.salt == salt)
    }

    /// Looks a peer up, and has it polled again if it was dormant.
    fn wake(&mut self, id: PeerId) -> Option<&mut RemotePeer> {
        if let Some(remote) = self.dormant.remove(&id) {
            self.polled.insert(id, remote);
        }
        self.polled.get_mut(&id).map(Box::as_mut)
    }

    /// Stops polling the peers that have no timer running.
    pub(crate) fn park_dormant(&mut self, now: Time) {
        self.dormant
            .extend(self.polled.extract_if(.., |_, remote| remote.liveness.is_dormant(now)));
    }

    /// Notes that a peer has said goodbye, so that [`Self::forget_gone`] drops it in time.
    pub(crate) fn note_goodbye(&mut self, now: Time, id: PeerId) {
        self.gone.push_back((now + GONE_PEER_LIFETIME, id));
    }

    pub(crate) fn forget_gone(&mut self, now: Time) {
        while let Some((_, id)) = self.gone.pop_front_if(|(expiry, _)| *expiry <= now) {
            self.evict(id);
        }
    }

    fn evict(&mut self, id: PeerId) {
        if self.polled.remove(&id).or_else(|| self.dormant.remove(&id)).is_some() {
            self.evicted.push(id);
        }
    }

    /// Adds an unverified participant. A full table evicts the unverified one that has been silent
    /// for longest; if all are verified, nothing is added.
    fn insert(&mut self, now: Time, salt: Salt, key: SenderKey) {
        if self.polled.len() + self.dormant.len() >= MAX_REMOTE_PEERS {
            let all = self.polled.iter().chain(&self.dormant);
            let unverified = all.filter(|(_, remote)| !remote.liveness.is_verified());
            let oldest = unverified.min_by_key(|(_, remote)| remote.liveness.last_heard());
            let Some((&id, _)) = oldest else { return };
            self.evict(id);
        }
        let id = peer_id_of(salt);
        debug!(peer = %id, "first heard of a participant, who is not verified yet");
        let remote = RemotePeer {
            salt,
            key,
            window: ReplayWindow::default(),
            liveness: Liveness::new(now, self.has_cells),
            rate_limit: LeakyBucket::default(),
            peer: Peer { id, name: "".into() },
            streams: BTreeMap::new(),
            suspended_streams: BTreeMap::new(),
            streams_started_early: ChannelFilter::default(),
            last_heard_in: None,
            unanswered_challenges: 0,
        };
        self.polled.insert(id, Box::new(remote));
    }

    pub(crate) fn get(&self, id: PeerId) -> Option<&RemotePeer> {
        self.polled.get(&id).or_else(|| self.dormant.get(&id)).map(Box::as_ref)
    }

    pub(crate) fn get_mut(&mut self, id: PeerId) -> Option<&mut RemotePeer> {
        self.polled.get_mut(&id).or_else(|| self.dormant.get_mut(&id)).map(Box::as_mut)
    }

    pub(crate) fn is_verified(&self, id: PeerId) -> bool {
        self.get(id).is_some_and(|remote| remote.liveness.is_verified())
    }

    /// The peers that have joined, and have neither said goodbye nor timed out.
    pub(crate) fn active_peers(&self) -> impl Iterator<Item = &RemotePeer> {
        self.polled.values().map(Box::as_ref).filter(|remote| remote.liveness.is_active_peer())
    }

    /// All but the dormant peers, in ring order: by id, starting after `id` and wrapping round.
    pub(crate) fn ring_from(&self, id: PeerId) -> impl Iterator<Item = &RemotePeer> {
        let later = self.polled.range(id..).filter(move |(other, _)| **other != id);
        later.chain(self.polled.range(..id)).map(|(_, remote)| remote.as_ref())
    }

    /// All but the dormant peers.
    pub(crate) fn polled_mut(&mut self) -> impl Iterator<Item = &mut RemotePeer> {
        self.polled.values_mut().map(Box::as_mut)
    }

    pub(crate) fn all_mut(&mut self) -> impl Iterator<Item = &mut RemotePeer> {
        self.polled.values_mut().chain(self.dormant.values_mut()).map(Box::as_mut)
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
        for remote in peer_table.polled_mut() {
            remote.liveness.postpone_challenge(later);
        }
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
    fn only_a_peer_that_said_goodbye_is_forgotten_with_time() {
        let mut peer_table = PeerTable::new(SessionSecret::new(&[1; 32], None), false);
        let start = Time::default();
        let [gone, silent] =
            [[1; 16], [2; 16]].map(|salt| peer_table.get_or_insert(start, salt).unwrap().peer.id);
        peer_table.note_goodbye(start, gone);
        peer_table.forget_gone(start + GONE_PEER_LIFETIME / 2);
        assert!(peer_table.get(gone).is_some());
        peer_table.forget_gone(start + GONE_PEER_LIFETIME);
        assert!(peer_table.get(gone).is_none() && peer_table.get(silent).is_some());
        assert_eq!(peer_table.evicted, [gone]);
    }

    #[test]
    fn a_long_name_is_cut_between_characters() {
        assert_eq!([64, 65].map(|count| truncate_name(&"é".repeat(count)).len()), [128; 2]);
    }
}
