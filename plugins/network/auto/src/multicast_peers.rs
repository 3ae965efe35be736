//! Tracks which peers are heard by multicast, and detects Wi-Fi client isolation.
//!
//! Some Wi-Fi lets its clients hear a wired host, but not each other. So after each arrival, every
//! participant multicasts a list of the peers that it hears, and each receiver checks that list for
//! a peer that it has never heard.

use crate::lan_packet::HeardList;
use madake_module::Time;
use madake_world::{PeerId, udp::Address};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::time::Duration;
use tracing::debug;

/// The session's heartbeat interval, unless a crowd lengthens it.
const USUAL_HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);
/// A peer counts as being on our LAN for this many heartbeat intervals after it is heard by multicast.
const MISSED_HEARTBEATS: u32 = 3;
const HEARD_LIST_INTERVAL: Duration = Duration::from_secs(1);
/// Heard lists are sent for this long after the latest arrival of a peer.
const HEARD_LIST_PERIOD: Duration = Duration::from_secs(10);
/// Two peers that can hear each other do so within this time. A longer silence shows isolation.
const ISOLATION_TIMEOUT: Duration = Duration::from_secs(4);
/// The most peers in a heard list, so that the list fits in a packet.
const MAX_LISTED_PEERS: usize = 100;

struct MulticastPeer {
    address: Address,
    first_heard: Time,
    last_heard: Time,
}

/// A peer that another participant hears and we do not.
struct UnheardPeer {
    peer: PeerId,
    /// When the other participant first listed the peer, on that participant's clock.
    first_listed: Time,
}

#[derive(Default)]
pub(crate) struct MulticastPeers {
    /// The peers whose own multicast we have heard.
    peers: BTreeMap<PeerId, MulticastPeer>,
    /// When any peer was last heard by multicast.
    last_heard: Option<Time>,
    /// The peers that we have heard by any path, the tree included.
    heard_by_any_path: BTreeSet<PeerId>,
    /// For each sender of heard lists, the first peer on its list that we have not heard.
    unheard: BTreeMap<PeerId, UnheardPeer>,
    next_list: Option<Time>,
    /// The heartbeat interval, while a crowd makes it longer than usual.
    crowded_heartbeat_interval: Option<Duration>,
}

impl MulticastPeers {
    pub(crate) fn set_heartbeat_interval(&mut self, interval: Duration) {
        self.crowded_heartbeat_interval = (interval > USUAL_HEARTBEAT_INTERVAL).then_some(interval);
    }

    /// Whether heartbeats are rarer than usual, so that a peer on our LAN may not have been heard yet.
    pub(crate) fn is_crowded(&self) -> bool {
        self.crowded_heartbeat_interval.is_some()
    }

    /// Whether a peer that was last heard at `last_heard` still counts as being on our LAN.
    fn is_recent(&self, now: Time, last_heard: Time) -> bool {
        let interval = self.crowded_heartbeat_interval.unwrap_or(USUAL_HEARTBEAT_INTERVAL);
        now < last_heard + interval * MISSED_HEARTBEATS
    }

    /// Records an authentic datagram of `peer`. `multicast_source` is the peer's address if the
    /// datagram came by the peer's own multicast, and `None` if it came any other way.
    pub(crate) fn note_heard(
        &mut self,
        now: Time,
        peer: PeerId,
        multicast_source: Option<Address>,
    ) {
        self.heard_by_any_path.insert(peer);
        let Some(address) = multicast_source else { return };
        let known = self.peers.entry(peer).or_insert_with(|| {
            debug!(%peer, address = %SocketAddr::from(address), "a peer is heard by multicast");
            self.next_list.get_or_insert(now + HEARD_LIST_INTERVAL);
            MulticastPeer { address, first_heard: now, last_heard: now }
        });
        known.address = address;
        known.last_heard = now;
        self.last_heard = Some(now);
    }

    pub(crate) fn forget(&mut self, peer: PeerId) {
        self.peers.remove(&peer);
        self.heard_by_any_path.remove(&peer);
        self.unheard.remove(&peer);
    }

    /// How many of the present peers have been heard by multicast.
    pub(crate) fn count(&self) -> usize {
        self.peers.len()
    }

    /// The address of `peer`, if the peer has lately been heard by multicast.
    pub(crate) fn address_of(&self, now: Time, peer: PeerId) -> Option<Address> {
        let known = self.peers.get(&peer)?;
        self.is_recent(now, known.last_heard).then_some(known.address)
    }

    /// As [`Self::address_of`], if we have only one peer.
    pub(crate) fn address_of_only_peer(&self, now: Time) -> Option<Address> {
        let peer = self.heard_by_any_path.first().filter(|_| self.heard_by_any_path.len() == 1)?;
        self.address_of(now, *peer)
    }

    /// Whether no peer has lately been heard by multicast.
    pub(crate) fn is_empty(&self, now: Time) -> bool {
        self.last_heard.is_none_or(|time| !self.is_recent(now, time))
    }

    pub(crate) fn deadline(&self) -> Option<Time> {
        self.next_list
    }

    /// The heard list to multicast now, if one is due and would name at least two peers.
    pub(crate) fn poll_heard_list(&mut self, now: Time) -> Option<HeardList> {
        self.next_list.take_if(|time| *time <= now)?;
        if self.is_crowded() {
            return None;
        }
        let recent = self.peers.iter().filter(|(_, known)| self.is_recent(now, known.last_heard));
        let mut newest_first: Vec<_> =
            recent.map(|(peer, known)| (Reverse(known.first_heard), *peer)).collect();
        newest_first.sort_unstable();
        let &(Reverse(latest_arrival), _) = newest_first.first()?;
        if now >= latest_arrival + HEARD_LIST_PERIOD {
            return None;
        }
        self.next_list = Some(now + HEARD_LIST_INTERVAL);
        let listed = newest_first.iter().take(MAX_LISTED_PEERS);
        let peers: Vec<_> = listed.map(|(_, peer)| *peer).collect();
        (peers.len() > 1).then_some(HeardList { sent: now, peers })
    }

    /// Checks the heard list of the peer `from`. Returns a peer from which we are isolated: one
    /// that `from` has listed beside us for `ISOLATION_TIMEOUT`, and that we have never heard.
    pub(crate) fn detect_isolation(
        &mut self,
        me: PeerId,
        from: PeerId,
        list: &HeardList,
    ) -> Option<PeerId> {
        // A list that names us cannot be a replay from before we joined.
        if self.is_crowded() || !list.peers.contains(&me) || !self.peers.contains_key(&from) {
            return None;
        }
        let is_unheard = |peer: &PeerId| *peer != me && !self.heard_by_any_path.contains(peer);
        let Some(peer) = list.peers.iter().copied().find(is_unheard) else {
            self.unheard.remove(&from);
            return None;
        };
        let known = self.unheard.get(&from).filter(|known| known.peer == peer);
        let first_listed = known.map_or(list.sent, |known| known.first_listed);
        self.unheard.insert(from, UnheardPeer { peer, first_listed });
        (list.sent.since(first_listed) >= ISOLATION_TIMEOUT).then_some(peer)
    }
}
