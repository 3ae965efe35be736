//! Who is heard by multicast, and whether that is everybody on this network.
//!
//! Some Wi-Fi lets its clients hear a wired host, but not each other. So after an arrival, each
//! participant calls the roll of those whom it hears, and the newcomer checks it against its own.

use madake_module::Time;
use madake_world::{PeerId, udp::Address};
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

const USUAL_BEAT: Duration = Duration::from_secs(1);
/// For so many beats, a peer that was heard by multicast is taken to be on our network.
const NEAR_BEATS: u32 = 3;
const ROLL_INTERVAL: Duration = Duration::from_secs(1);
/// For how long after an arrival the roll is called.
const NOVELTY: Duration = Duration::from_secs(10);
/// Two that can hear each other meet within this.
const MEETING: Duration = Duration::from_secs(4);
/// So many fit in a packet.
const MAX_CALLED: usize = 100;

/// The last to arrive of those whom the sender hears.
#[derive(Serialize, Deserialize)]
pub(crate) struct HeardList {
    pub(crate) sent: Time,
    pub(crate) peers: Vec<PeerId>,
}

struct MulticastPeer {
    address: Address,
    first_heard: Time,
    last_heard: Time,
}

#[derive(Default)]
pub(crate) struct MulticastPeers {
    near: BTreeMap<PeerId, MulticastPeer>,
    /// When anybody last was heard.
    last_heard: Option<Time>,
    /// Those whom we hear, by any way.
    met: BTreeSet<PeerId>,
    /// For each who calls the roll: somebody on it whom we have not met, and since when by its clock.
    unmet: BTreeMap<PeerId, (PeerId, Time)>,
    next_roll: Option<Time>,
    /// Between two beats, while a crowd makes that longer than usual.
    slow_beat: Option<Duration>,
}

impl MulticastPeers {
    pub(crate) fn note_beat(&mut self, beat: Duration) {
        self.slow_beat = (beat > USUAL_BEAT).then_some(beat);
    }

    /// Then a neighbour may well not have been heard yet.
    pub(crate) fn is_crowded(&self) -> bool {
        self.slow_beat.is_some()
    }

    fn nearness(&self) -> Duration {
        self.slow_beat.unwrap_or(USUAL_BEAT) * NEAR_BEATS
    }

    /// `by_multicast` has the peer's address, if that is how it was heard.
    pub(crate) fn hear(&mut self, now: Time, peer: PeerId, by_multicast: Option<Address>) {
        self.met.insert(peer);
        let Some(address) = by_multicast else { return };
        let first_heard = self.near.get(&peer).map(|known| known.first_heard);
        if first_heard.is_none() {
            self.next_roll.get_or_insert(now + ROLL_INTERVAL);
        }
        let first_heard = first_heard.unwrap_or(now);
        self.near.insert(peer, MulticastPeer { address, first_heard, last_heard: now });
        self.last_heard = Some(now);
    }

    pub(crate) fn forget(&mut self, peer: PeerId) {
        self.near.remove(&peer);
        self.met.remove(&peer);
        self.unmet.remove(&peer);
    }

    /// If the peer is on our network.
    pub(crate) fn address_of(&self, now: Time, peer: PeerId) -> Option<Address> {
        self.near.get(&peer).filter(|it| now < it.last_heard + self.nearness()).map(|it| it.address)
    }

    pub(crate) fn is_empty(&self, now: Time) -> bool {
        self.last_heard.is_none_or(|time| time + self.nearness() <= now)
    }

    pub(crate) fn deadline(&self) -> Option<Time> {
        self.next_roll
    }

    pub(crate) fn poll_roll(&mut self, now: Time) -> Option<HeardList> {
        self.next_roll.take_if(|time| *time <= now).filter(|_| !self.is_crowded())?;
        let present = self.near.iter().filter(|(_, it)| now < it.last_heard + self.nearness());
        let mut present: Vec<_> =
            present.map(|(peer, it)| (Reverse(it.first_heard), *peer)).collect();
        present.sort_unstable();
        present.first().filter(|(Reverse(arrival), _)| now < *arrival + NOVELTY)?;
        self.next_roll = Some(now + ROLL_INTERVAL);
        let peers: Vec<_> = present.iter().take(MAX_CALLED).map(|(_, peer)| *peer).collect();
        (peers.len() > 1).then_some(HeardList { sent: now, peers })
    }

    /// Whether a neighbour has long heard both us and somebody whom we have not met. A roll that
    /// names us is no recording from before we came.
    pub(crate) fn shows_a_gap(&mut self, me: PeerId, from: PeerId, list: &HeardList) -> bool {
        if self.is_crowded() || !list.peers.contains(&me) || !self.near.contains_key(&from) {
            return false;
        }
        let unmet = list.peers.iter().find(|peer| **peer != me && !self.met.contains(peer));
        let Some(&unmet) = unmet else {
            self.unmet.remove(&from);
            return false;
        };
        let known = self.unmet.get(&from).filter(|(peer, _)| *peer == unmet);
        let since = known.map_or(list.sent, |(_, since)| *since);
        self.unmet.insert(from, (unmet, since));
        list.sent.since(since) >= MEETING
    }
}
