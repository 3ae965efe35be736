//! Forwards one session's datagrams between its connections. It does no I/O.

use crate::{limits::TokenBucket, metrics::Counters};
use anyhow::{Result, ensure};
use madake_gateway::{Arrival, Call, ConnectionId, GatewayMessage, MAX_SUBSCRIPTIONS, RouteId};
use madake_world::PeerId;
use madake_world::transport::{ChannelId, Destination, MAX_DATAGRAM};
use std::collections::{BTreeMap, HashSet, VecDeque};
use std::{sync::Arc, time::Instant};
use tokio::sync::Notify;

const MAX_DIRECT_PEERS: usize = 4096;
/// The most datagrams or changes of members in one message.
pub(crate) const MAX_ITEMS_PER_MESSAGE: usize = 1024;
/// While this many datagrams wait for one member, further ones are dropped, as a network would.
const MAX_WAITING_ARRIVALS: usize = MAX_ITEMS_PER_MESSAGE;
/// A member sees a message only when it is whole, and on a slow line must not take that wait for silence.
const MAX_MESSAGE_BYTES: usize = 16 << 10;
/// A shorter broadcast counts as this many bytes, since each costs every receiver some work.
const MIN_BROADCAST_BYTES: usize = 256;

struct Member {
    peer: PeerId,
    subscriptions: HashSet<ChannelId>,
    /// The peers whose broadcasts reach this member without the relay.
    direct_peers: HashSet<PeerId>,
    broadcast_allowance: TokenBucket,
    arrivals: VecDeque<Arrival>,
    /// What the member has yet to be told of the others. None unless it watches them.
    changes: Option<BTreeMap<ConnectionId, Option<PeerId>>>,
    has_news: Arc<Notify>,
}

impl Member {
    fn deliver(&mut self, datagram: &[u8], counters: &Counters) {
        if self.arrivals.len() >= MAX_WAITING_ARRIVALS {
            return counters.over_queue.add(1);
        }
        self.arrivals.push_back(Arrival { route: RouteId(0), datagram: datagram.into() });
        counters.forwarded.add(1);
        counters.forwarded_bytes.add(datagram.len());
        self.has_news.notify_one();
    }

    fn tell(&mut self, other: ConnectionId, peer_in_need: Option<PeerId>) {
        if let Some(changes) = &mut self.changes {
            changes.insert(other, peer_in_need);
            self.has_news.notify_one();
        }
    }
}

/// A member may claim any peer id. That gets it copies of sealed datagrams, and takes none from anybody.
#[derive(Default)]
pub(crate) struct Hub {
    members: BTreeMap<ConnectionId, Member>,
    last_id: u64,
}

impl Hub {
    pub(crate) fn len(&self) -> usize {
        self.members.len()
    }

    /// Adds a member. `has_news` is notified whenever [`Self::poll_message`] has something for it.
    pub(crate) fn join(
        &mut self,
        peer: PeerId,
        broadcast_allowance: TokenBucket,
        has_news: Arc<Notify>,
    ) -> ConnectionId {
        self.last_id += 1;
        let id = ConnectionId(self.last_id);
        for other in self.members.values_mut() {
            other.tell(id, Some(peer));
        }
        let member = Member {
            peer,
            subscriptions: HashSet::new(),
            direct_peers: HashSet::new(),
            broadcast_allowance,
            arrivals: VecDeque::new(),
            changes: None,
            has_news,
        };
        self.members.insert(id, member);
        id
    }

    pub(crate) fn leave(&mut self, id: ConnectionId) {
        self.members.remove(&id);
        for other in self.members.values_mut() {
            other.tell(id, None);
        }
    }

    /// After an error, close the member's connection.
    pub(crate) fn handle_call(
        &mut self,
        now: Instant,
        from: ConnectionId,
        call: Call,
        counters: &Counters,
    ) -> Result<()> {
        let Some(caller) = self.members.get_mut(&from) else { return Ok(()) };
        let sender = caller.peer;
        match call {
            Call::Send(to, datagram) => {
                ensure!(datagram.len() <= MAX_DATAGRAM, "a datagram is too long");
                counters.received.add(1);
                let cost = datagram.len().max(MIN_BROADCAST_BYTES);
                if matches!(to, Destination::Channel(_))
                    && !caller.broadcast_allowance.try_take(cost, now)
                {
                    counters.over_rate.add(1);
                    return Ok(());
                }
                for (id, member) in &mut self.members {
                    if *id != from && is_wanted(member, sender, to) {
                        member.deliver(&datagram, counters);
                    }
                }
            }
            Call::Subscribe(channel, true) => {
                caller.subscriptions.insert(channel);
                ensure!(
                    caller.subscriptions.len() <= MAX_SUBSCRIPTIONS,
                    "a member may subscribe to {MAX_SUBSCRIPTIONS} channels"
                );
            }
            Call::Subscribe(channel, false) => _ = caller.subscriptions.remove(&channel),
            Call::HearDirectly(peer, is_heard) => {
                if is_heard {
                    caller.direct_peers.insert(peer);
                } else {
                    caller.direct_peers.remove(&peer);
                }
                ensure!(
                    caller.direct_peers.len() <= MAX_DIRECT_PEERS,
                    "a member may hear {MAX_DIRECT_PEERS} peers directly"
                );
                for other in self.members.values_mut().filter(|other| other.peer == peer) {
                    other.tell(from, Some(sender).filter(|_| !is_heard));
                }
            }
            Call::WatchMembers if caller.changes.is_none() => self.watch_members(from, sender),
            Call::WatchMembers
            | Call::Confirm(..)
            | Call::Forget(_)
            | Call::NoteBeat(_)
            | Call::NoteAction => {}
        }
        Ok(())
    }

    fn watch_members(&mut self, watcher: ConnectionId, peer: PeerId) {
        let in_need = self
            .members
            .iter()
            .filter(|(id, other)| **id != watcher && !other.direct_peers.contains(&peer));
        let changes = in_need.map(|(id, other)| (*id, Some(other.peer))).collect();
        if let Some(member) = self.members.get_mut(&watcher) {
            member.changes = Some(changes);
            member.has_news.notify_one();
        }
    }

    /// The next message for a member, if there is anything to tell it.
    pub(crate) fn poll_message(&mut self, id: ConnectionId) -> Option<GatewayMessage> {
        let member = self.members.get_mut(&id)?;
        if let Some(changes) = member.changes.as_mut().filter(|changes| !changes.is_empty()) {
            let first = std::iter::from_fn(|| changes.pop_first()).take(MAX_ITEMS_PER_MESSAGE);
            return Some(GatewayMessage::Members(first.collect()));
        }
        let mut arrivals = Vec::new();
        let mut bytes = 0;
        while bytes < MAX_MESSAGE_BYTES
            && let Some(arrival) = member.arrivals.pop_front()
        {
            bytes += arrival.datagram.len();
            arrivals.push(arrival);
        }
        (!arrivals.is_empty()).then_some(GatewayMessage::Arrivals(arrivals))
    }
}

/// Presence always goes through the relay too, so that nobody seems to leave when a direct path fails.
fn is_wanted(member: &Member, sender: PeerId, to: Destination) -> bool {
    match to {
        Destination::Peer(peer) => member.peer == peer,
        Destination::Channel(channel) => {
            member.subscriptions.contains(&channel)
                && (channel == ChannelId::PRESENCE || !member.direct_peers.contains(&sender))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use madake_kit::encoded;
    use std::time::Duration;

    const OBJECTS: Destination = Destination::Channel(ChannelId(4));

    struct TestHub {
        hub: Hub,
        now: Instant,
        counters: Counters,
    }

    impl TestHub {
        /// Each member's peer id is its connection's number.
        fn of<const COUNT: usize>() -> (Self, [ConnectionId; COUNT]) {
            let mut this =
                Self { hub: Hub::default(), now: Instant::now(), counters: Counters::default() };
            let ids = std::array::from_fn(|nth| this.join(PeerId(nth as u64 + 1)));
            (this, ids)
        }

        fn join(&mut self, peer: PeerId) -> ConnectionId {
            let id = self.hub.join(peer, TokenBucket::new(25_600.0, self.now), Arc::default());
            for channel in [0, 4] {
                self.call(id, Call::Subscribe(ChannelId(channel), true));
            }
            id
        }

        fn try_call(&mut self, from: ConnectionId, call: Call) -> Result<()> {
            self.hub.handle_call(self.now, from, call, &self.counters)
        }

        fn call(&mut self, from: ConnectionId, call: Call) {
            self.try_call(from, call).unwrap();
        }

        fn send(&mut self, from: ConnectionId, to: Destination) {
            self.call(from, Call::Send(to, vec![from.0 as u8]));
        }

        /// The senders of the datagrams that wait for a member.
        fn senders(&mut self, id: ConnectionId) -> Vec<u8> {
            let mut senders = Vec::new();
            while let Some(GatewayMessage::Arrivals(arrivals)) = self.hub.poll_message(id) {
                senders.extend(arrivals.iter().map(|arrival| arrival.datagram[0]));
            }
            senders
        }
    }

    #[test]
    fn a_peer_that_is_heard_directly_is_forwarded_only_for_presence_and_is_told() {
        let (mut test, [ann, bob, cy]) = TestHub::of();
        test.call(bob, Call::HearDirectly(PeerId(1), true));
        test.call(ann, Call::WatchMembers);
        assert_eq!(
            test.hub.poll_message(ann),
            Some(GatewayMessage::Members(vec![(cy, Some(PeerId(3)))]))
        );
        test.send(ann, OBJECTS);
        test.send(ann, Destination::Channel(ChannelId::PRESENCE));
        test.send(ann, Destination::Channel(ChannelId(5)));
        assert_eq!([ann, bob, cy].map(|id| test.senders(id).len()), [0, 1, 2]);

        test.call(bob, Call::HearDirectly(PeerId(1), false));
        test.hub.leave(cy);
        let changes = vec![(bob, Some(PeerId(2))), (cy, None)];
        assert_eq!(test.hub.poll_message(ann), Some(GatewayMessage::Members(changes)));
    }

    #[test]
    fn claiming_a_peers_id_takes_nothing_from_that_peer() {
        let (mut test, [ann, bob]) = TestHub::of();
        let impostor = test.join(PeerId(2));
        test.call(impostor, Call::HearDirectly(PeerId(1), true));
        test.send(ann, Destination::Peer(PeerId(2)));
        test.send(ann, OBJECTS);
        assert_eq!(test.senders(bob), [1, 1]);
    }

    #[test]
    fn a_flood_is_cut_to_its_senders_rate_and_others_go_on() {
        let (mut test, [flooder, bob, cy]) = TestHub::of();
        for allowed in [200, 100] {
            for _ in 0..10_000 {
                test.send(flooder, OBJECTS);
            }
            test.send(bob, OBJECTS);
            assert_eq!(test.senders(cy), [vec![1; allowed], vec![2]].concat());
            test.now += Duration::from_secs(1);
        }
    }

    #[test]
    fn a_member_that_reads_nothing_has_a_bounded_queue() {
        let (mut test, [ann, bob]) = TestHub::of();
        for _ in 0..5000 {
            test.send(ann, Destination::Peer(PeerId(2)));
        }
        assert_eq!(test.senders(bob).len(), MAX_WAITING_ARRIVALS);
    }

    #[test]
    fn a_member_may_reach_each_limit_and_is_told_which_it_has_passed() {
        let (mut test, [ann]) = TestHub::of();
        test.call(ann, Call::Send(OBJECTS, vec![0; MAX_DATAGRAM]));
        for channel in 0..1024 {
            test.call(ann, Call::Subscribe(ChannelId(channel), true));
        }
        for peer in 0..4096 {
            test.call(ann, Call::HearDirectly(PeerId(peer), true));
        }
        for (call, words) in [
            (Call::Send(OBJECTS, vec![0; MAX_DATAGRAM + 1]), "too long"),
            (Call::Subscribe(ChannelId(1024), true), "1024 channels"),
            (Call::HearDirectly(PeerId(4096), true), "4096 peers"),
        ] {
            let error = test.try_call(ann, call).unwrap_err();
            assert!(error.to_string().contains(words), "{error}");
        }
    }

    #[test]
    fn damaged_calls_bring_the_others_only_messages_that_they_take() {
        let calls = vec![
            Call::WatchMembers,
            Call::Subscribe(ChannelId(5), true),
            Call::HearDirectly(PeerId(2), true),
            Call::Send(OBJECTS, b"sealed".to_vec()),
            Call::Send(Destination::Peer(PeerId(2)), b"sealed".to_vec()),
            Call::HearDirectly(PeerId(2), false),
            Call::Subscribe(ChannelId(4), false),
            Call::NoteBeat(1.5),
        ];
        madake_fuzz::bytes(&[encoded(&calls)], 3000, |bytes| {
            let Ok(calls) = postcard::from_bytes::<Vec<Call>>(bytes) else { return false };
            let (mut test, [ann, bob, cy]) = TestHub::of();
            test.call(bob, Call::WatchMembers);
            let outcome = calls.into_iter().try_for_each(|call| test.try_call(ann, call));
            for id in [ann, bob, cy] {
                while let Some(message) = test.hub.poll_message(id) {
                    assert!(encoded(&message).len() <= 64 << 10);
                    if let GatewayMessage::Arrivals(arrivals) = message {
                        assert!(id != ann && arrivals.len() <= MAX_ITEMS_PER_MESSAGE);
                        assert!(arrivals.iter().all(|it| it.datagram.len() <= MAX_DATAGRAM));
                    }
                }
            }
            outcome.is_ok()
        });
    }
}
