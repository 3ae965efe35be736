//! Replicas joined by channels that deliver at once to whoever is in touch.

use crate::replica::Replica;
use madake_module::Time;
use madake_world::channels::{self, Delivery, Envelope, Peer};
use madake_world::directory::{Description, Event, Grip, ObjectId};
use madake_world::{PeerId, bundles::Reference, link::Listing};
use std::collections::BTreeSet;
use std::time::Duration;

const JAW: ObjectId = ObjectId(1);
const SKULL: ObjectId = ObjectId(2);

fn description(name: &str) -> Description {
    Description::new(name, Reference::standard("madake/rigid"))
}

/// Peer `n` has the id `n`.
#[derive(Default)]
struct Session {
    now: Time,
    peers: Vec<Replica>,
    in_touch: BTreeSet<(usize, usize)>,
    messages: usize,
    /// What the channels say that every peer has yet to receive.
    backlog: usize,
    /// The most bytes that a peer has sent in one turn.
    largest_burst: usize,
}

impl Session {
    /// Peers that have each opened the bundle and found nobody.
    fn apart(count: u64) -> Self {
        let mut session = Self::default();
        (0..count).for_each(|_| session.open(Duration::ZERO));
        session.settle();
        session
    }

    fn open(&mut self, patience: Duration) {
        let (id, listed) = (PeerId(self.peers.len() as u64), ["jaw", "skull"].map(description));
        let listed = listed.map(|description| Listing { description, state: Default::default() });
        let mut replica = Replica::new(id, listed, self.now, patience).unwrap();
        [JAW, SKULL].into_iter().for_each(|object| replica.set_running(self.now, object, true));
        self.peers.push(replica);
    }

    fn set_in_touch(&mut self, pairs: &[(usize, usize)], in_touch: bool) {
        for (us, them) in pairs.iter().flat_map(|&(a, b)| [(a, b), (b, a)]) {
            let peer = Peer { id: PeerId(them as u64), name: "".into() };
            if in_touch {
                self.in_touch.insert((us, them));
                self.peers[us].handle_peer(self.now, &channels::Event::Joined(peer));
            } else {
                self.in_touch.remove(&(us, them));
                self.peers[us].handle_peer(
                    self.now,
                    &channels::Event::Left(peer, channels::Parting::Silence),
                );
            }
        }
        self.settle();
    }

    fn settle(&mut self) {
        let mut is_busy = true;
        while std::mem::take(&mut is_busy) {
            for sender in 0..self.peers.len() {
                self.peers[sender].handle_time(self.now, |_| self.backlog);
                let messages = self.peers[sender].take_messages();
                self.largest_burst =
                    self.largest_burst.max(messages.iter().map(|(_, bytes)| bytes.len()).sum());
                for (delivery, message) in messages {
                    is_busy = true;
                    self.messages += 1;
                    let (from, stamp, arrived) = (PeerId(sender as u64), self.now, self.now);
                    for &(_, to) in self.in_touch.iter().filter(|(us, _)| *us == sender) {
                        if !matches!(delivery, Delivery::ReliableTo(peer) if peer.0 != to as u64) {
                            let envelope = Envelope { from, stamp, arrived, reliable: true };
                            self.peers[to].handle_message(self.now, envelope, &message);
                        }
                    }
                }
            }
        }
    }

    /// What each peer takes the owner to be.
    fn owners(&self, id: ObjectId) -> Vec<Option<u64>> {
        let owner = |peer: &Replica| Some(peer.entry(id).ok()?.claim.owner?.0);
        self.peers.iter().map(owner).collect()
    }
}

#[test]
fn a_late_joiner_has_the_present_state_when_it_is_told_that_it_has_joined() {
    let mut session = Session::apart(1);
    let drone = session.peers[0].add(description("drone")).unwrap();
    session.peers[0].save(session.now, drone, Default::default(), b"flying").unwrap();
    session.peers[0].remove(SKULL).unwrap();
    let saved = session.now;
    session.now = saved + Duration::from_secs(60);
    session.settle();

    session.open(Duration::from_secs(3));
    session.set_in_touch(&[(0, 1)], true);
    let events = session.peers[1].take_events();
    assert_eq!(events.last(), Some(&Event::Joined));
    assert!(events.contains(&Event::Removed(SKULL)) && events.contains(&Event::Added(drone)));
    let checkpoint = session.peers[1].entry(drone).unwrap().checkpoint().unwrap();
    assert_eq!((checkpoint.arrived, checkpoint.state.as_slice()), (saved, &b"flying"[..]));
}

#[test]
fn an_idle_peer_that_was_cut_off_does_not_overwrite_the_others_work() {
    let mut session = Session::apart(2);
    session.peers[0].claim(JAW, Grip::None).unwrap();
    session.peers[0].save(session.now, JAW, Default::default(), b"turned").unwrap();
    session.now = session.now + Duration::from_secs(60);
    session.peers[1].save(session.now, JAW, Default::default(), b"untouched").unwrap();
    session.peers[1].remove(SKULL).unwrap();
    session.settle();

    session.set_in_touch(&[(0, 1)], true);
    assert_eq!(session.owners(JAW), [Some(0); 2]);
    assert_eq!(session.owners(SKULL), [None; 2]);
    for peer in &session.peers {
        assert_eq!(peer.entry(JAW).unwrap().checkpoint().unwrap().state.as_slice(), b"turned");
    }
}

#[test]
fn a_held_object_cannot_be_taken_until_its_holder_leaves() {
    let mut session = Session::apart(3);
    session.set_in_touch(&[(0, 1), (0, 2), (1, 2)], true);
    session.peers[0].claim(JAW, Grip::Firm).unwrap();
    session.peers[2].claim(JAW, Grip::Firm).unwrap();
    session.settle();
    assert_eq!(session.owners(JAW), [Some(2); 3], "one of two rivals wins everywhere");
    assert!(session.peers[0].claim(JAW, Grip::Firm).is_err());

    session.set_in_touch(&[(0, 2), (1, 2)], false);
    assert_eq!(session.owners(JAW)[..2], [Some(0); 2]);
    assert!(session.peers[1].claim(JAW, Grip::Firm).is_ok());
}

#[test]
fn peers_that_agree_exchange_only_summaries() {
    let mut session = Session::apart(3);
    for number in 0..500 {
        session.peers[0].add(description(&number.to_string())).unwrap();
    }
    session.set_in_touch(&[(0, 1), (0, 2)], true);
    session.set_in_touch(&[(0, 1)], true);
    session.messages = 0;
    session.set_in_touch(&[(1, 2)], true);
    assert_eq!(session.messages, 4, "a question and an empty answer each way");
}

#[test]
fn an_object_passes_only_to_a_peer_that_runs_it() {
    let mut session = Session::apart(3);
    session.set_in_touch(&[(0, 1), (0, 2), (1, 2)], true);
    session.peers[0].set_running(session.now, JAW, false);
    session.peers[2].claim(JAW, Grip::Firm).unwrap();
    session.peers[2].set_running(session.now, JAW, false);
    session.settle();
    assert_eq!(session.owners(JAW), [None; 3]);
    session.now = session.peers[1].poll_deadline().unwrap();
    session.settle();
    assert_eq!(session.owners(JAW), [Some(1); 3]);
}

#[test]
fn a_peer_that_never_answers_does_not_keep_us_out() {
    let mut session = Session::default();
    session.open(Duration::from_secs(3));
    let (replica, mute) = (&mut session.peers[0], Peer { id: PeerId(9), name: "".into() });
    replica.handle_peer(session.now, &channels::Event::Joined(mute));
    assert_eq!(replica.handle_time(session.now, |_| 0), None);
    assert_eq!(replica.handle_time(replica.poll_deadline().unwrap(), |_| 0), Some(PeerId(9)));
    assert!(replica.take_events().contains(&Event::Joined));
}

#[test]
fn of_two_upgrades_made_apart_the_same_one_wins_everywhere() {
    let mut session = Session::apart(2);
    for (peer, module) in session.peers.iter_mut().zip(["a/x", "b/x"]) {
        let module = Reference::standard(module);
        peer.upgrade(JAW, Description { module, edition: 1, ..description("jaw") }).unwrap();
    }
    session.settle();
    session.set_in_touch(&[(0, 1)], true);
    let [first, second] =
        [0, 1].map(|peer| session.peers[peer].entry(JAW).unwrap().description.clone());
    assert!(first == second && first.unwrap().edition == 1);
}

#[test]
fn a_hand_over_takes_effect_only_when_it_is_accepted() {
    let mut session = Session::apart(3);
    session.set_in_touch(&[(0, 1), (0, 2), (1, 2)], true);
    session.peers[0].claim(JAW, Grip::Firm).unwrap();
    session.peers[2].set_running(session.now, JAW, false);
    session.peers[0].offer(JAW, PeerId(2), session.now + Duration::from_secs(3)).unwrap();
    session.settle();
    assert_eq!(session.owners(JAW), [Some(0); 3], "it does not run the jaw");

    session.now = session.now + Duration::from_secs(3);
    session.peers[2].set_running(session.now, JAW, true);
    session.settle();
    assert_eq!(session.owners(JAW), [Some(0); 3], "it accepted as the offer lapsed");

    session.peers[0].offer(JAW, PeerId(1), session.now + Duration::from_secs(3)).unwrap();
    assert!(session.peers[2].offer(JAW, PeerId(0), session.now + Duration::from_secs(3)).is_err());
    session.settle();
    assert_eq!(session.owners(JAW), [Some(1); 3]);
}

#[test]
fn of_two_who_take_over_one_stays_and_neither_outweighs_a_user() {
    let mut session = Session::apart(3);
    session.set_in_touch(&[(0, 1), (0, 2), (1, 2)], true);
    (1..3).for_each(|peer| session.peers[peer].take_over(JAW).unwrap());
    session.settle();
    assert_eq!(session.owners(JAW), [Some(2); 3]);

    session.peers[1].take_over(JAW).unwrap();
    session.peers[0].claim(JAW, Grip::Firm).unwrap();
    session.settle();
    assert_eq!(session.owners(JAW), [Some(0); 3]);
    assert!(session.peers[1].take_over(JAW).is_err(), "it is held");
}

#[test]
fn last_words_that_only_one_peer_heard_reach_the_others() {
    let mut session = Session::apart(3);
    session.set_in_touch(&[(0, 1), (0, 2), (1, 2)], true);
    session.in_touch.remove(&(2, 0));
    session.peers[2].remove(JAW).unwrap();
    session.settle();
    session.set_in_touch(&[(0, 2), (1, 2)], false);
    assert!(session.peers[0].entry(JAW).is_ok());
    session.now = session.now + Duration::from_secs(2);
    session.settle();
    assert!(session.peers[0].entry(JAW).is_err());
}

#[test]
fn a_large_snapshot_comes_in_pages_and_waits_for_a_slow_receiver() {
    let mut session = Session::apart(2);
    let ids: Vec<_> = (0..40)
        .map(|number| session.peers[0].add(description(&number.to_string())).unwrap())
        .collect();
    ids.iter().for_each(|id| {
        session.peers[0].save(session.now, *id, Default::default(), &[7; 100_000]).unwrap()
    });
    session.settle();
    session.backlog = 1 << 20;
    session.set_in_touch(&[(0, 1)], true);
    assert!(ids.iter().all(|id| session.peers[1].entry(*id).is_err()));
    session.backlog = 0;
    session.largest_burst = 0;
    session.settle();
    assert!(ids.iter().all(|id| session.peers[1].entry(*id).unwrap().saved.is_some()));
    assert!(session.largest_burst < 400_000);
}
