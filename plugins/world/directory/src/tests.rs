//! Tests of replicas on a simulated network, which delivers at once between connected peers.

mod format;
mod keeping;

use crate::entry::{Claim, DirectoryEntry, Relocation};
use crate::{cell_replicas::CellReplicas, message::DirectoryMessage};
use madake_module::Time;
use madake_world::cells::{Cell, Grid};
use madake_world::channels::{self, Delivery, Envelope, Peer};
use madake_world::directory::{Description, Event, Grip, ObjectId};
use madake_world::{PeerId, bundles::Reference, link::Listing, store::Journal};
use std::borrow::Cow;
use std::collections::BTreeSet;
use std::time::Duration;

const JAW: ObjectId = ObjectId(1);
const SKULL: ObjectId = ObjectId(2);

fn description(name: &str) -> Description {
    Description::new(name, Reference::standard("madake/rigid"))
}

/// A simulated session, in which the peer at index `n` has the id `n`.
#[derive(Default)]
struct TestSession {
    now: Time,
    peers: Vec<CellReplicas>,
    connected: BTreeSet<(usize, usize)>,
    messages: usize,
    /// Every message that has been sent, if the test asks for a recording.
    recording: Option<BTreeSet<Vec<u8>>>,
    /// The backlog in bytes that is reported for every peer.
    backlog: usize,
    /// The most bytes that a peer has sent in one turn.
    largest_burst: usize,
    grid: Option<Grid>,
    is_large: bool,
}

impl TestSession {
    /// A session of `count` peers that have each opened the bundle and found nobody.
    fn apart(count: u64) -> Self {
        let mut session = Self::default();
        for _ in 0..count {
            session.open(Duration::ZERO);
        }
        session.settle();
        session
    }

    fn open(&mut self, join_timeout: Duration) {
        self.open_with(join_timeout, None);
    }

    fn open_with(&mut self, join_timeout: Duration, journal: Option<Journal>) {
        let id = PeerId(self.peers.len() as u64);
        let listed = ["jaw", "skull"].map(description);
        let listed = listed.map(|description| Listing {
            description,
            state: Default::default(),
            is_locked: false,
        });
        let journals = Some(Vec::from_iter(journal));
        let mut replica =
            CellReplicas::new(id, self.grid, listed, journals, self.now, join_timeout).unwrap();
        for object in [JAW, SKULL] {
            replica.set_running(self.now, object, true);
        }
        self.peers.push(replica);
    }

    fn set_connected(&mut self, pairs: &[(usize, usize)], connected: bool) {
        for (us, them) in pairs.iter().flat_map(|&(a, b)| [(a, b), (b, a)]) {
            let peer = Peer { id: PeerId(them as u64), name: "".into() };
            if connected {
                self.connected.insert((us, them));
                self.peers[us].handle_peer(self.now, &channels::Event::PeerJoined(peer));
            } else {
                self.connected.remove(&(us, them));
                self.peers[us].handle_peer(
                    self.now,
                    &channels::Event::PeerLeft(peer, channels::Parting::Silence),
                );
            }
        }
        self.settle();
    }

    fn settle(&mut self) {
        let mut is_busy = true;
        while std::mem::take(&mut is_busy) {
            for sender in 0..self.peers.len() {
                self.peers[sender].handle_time(self.now, self.is_large, |_| self.backlog);
                self.peers[sender].poll_update(self.now);
                let messages = self.peers[sender].take_messages();
                self.largest_burst =
                    self.largest_burst.max(messages.iter().map(|(.., bytes)| bytes.len()).sum());
                for (_, delivery, message) in messages {
                    is_busy = true;
                    self.messages += 1;
                    let from = PeerId(sender as u64);
                    let stamp = self.now;
                    let arrived = self.now;
                    for &(_, to) in self.connected.iter().filter(|(us, _)| *us == sender) {
                        if !matches!(delivery, Delivery::ReliableTo(peer) | Delivery::UnreliableTo(peer) if peer.0 != to as u64)
                        {
                            let envelope = Envelope { from, stamp, arrived, is_reliable: true };
                            self.peers[to].handle_message(self.now, envelope, &message);
                        }
                    }
                    if let Some(recording) = &mut self.recording {
                        recording.insert(message);
                    }
                }
            }
        }
    }

    /// Delivers a message to `peer` as if from peer 0.
    fn inject(&mut self, peer: usize, message: &[u8]) {
        let from = PeerId(0);
        let stamp = self.now;
        let arrived = self.now;
        let envelope = Envelope { from, stamp, arrived, is_reliable: true };
        self.peers[peer].handle_message(self.now, envelope, message);
    }

    /// A session with cells whose `count` peers are all connected and at the origin, where the
    /// objects are.
    fn among_cells(count: usize) -> Self {
        let mut session = Self { grid: Grid::new(10.0), is_large: true, ..Self::default() };
        for _ in 0..count {
            session.open(Duration::ZERO);
        }
        session.set_connected(
            &Vec::from_iter((0..count).flat_map(|a| (0..a).map(move |b| (a, b)))),
            true,
        );
        for peer in 0..count {
            session.go(peer, 0);
        }
        session
    }

    /// Moves a peer to this column of cells, and lets a few seconds pass.
    fn go(&mut self, peer: usize, column: i32) {
        let range = Vec::from_iter(Cell::at([column, 0]).neighbourhood());
        self.peers[peer].set_range(self.now, &range).unwrap();
        self.run(Duration::from_secs(4));
    }

    fn run(&mut self, duration: Duration) {
        let end = self.now + duration;
        while self.now < end {
            self.settle();
            let deadlines = self.peers.iter().filter_map(|it| it.poll_deadline(self.now));
            self.now = deadlines.fold(end, Time::min);
        }
    }

    fn holds(&self, peer: usize, column: i32) -> bool {
        self.peers[peer].cells().any(|cell| cell == Cell::at([column, 0]))
    }

    /// An object's owner, as each peer sees it.
    fn owners(&self, id: ObjectId) -> Vec<Option<u64>> {
        let owner = |peer: &CellReplicas| Some(peer.entry(id)?.claim.owner?.0);
        self.peers.iter().map(owner).collect()
    }
}

#[test]
fn a_late_joiner_has_the_present_state_when_it_is_told_that_it_has_joined() {
    let mut session = TestSession::apart(1);
    let drone = session.peers[0].add(session.now, description("drone")).unwrap();
    session.peers[0].save(session.now, drone, Default::default(), b"flying", false).unwrap();
    session.peers[0].with_replica_of(SKULL, |replica| replica.remove(SKULL)).unwrap();
    let saved = session.now;
    session.now = saved + Duration::from_secs(60);
    session.settle();

    session.open(Duration::from_secs(3));
    session.set_connected(&[(0, 1)], true);
    let events = session.peers[1].take_events();
    assert_eq!(events.last(), Some(&Event::Joined));
    assert!(events.contains(&Event::Removed(SKULL)) && events.contains(&Event::Added(drone)));
    let checkpoint = session.peers[1].entry(drone).unwrap().checkpoint().unwrap();
    assert_eq!((checkpoint.arrived, checkpoint.state.as_slice()), (saved, &b"flying"[..]));
}

#[test]
fn an_idle_peer_that_was_cut_off_does_not_overwrite_the_others_work() {
    let mut session = TestSession::apart(2);
    session.peers[0].with_replica_of(JAW, |replica| replica.claim(JAW, Grip::None)).unwrap();
    session.peers[0].save(session.now, JAW, Default::default(), b"turned", false).unwrap();
    session.now = session.now + Duration::from_secs(60);
    session.peers[1].save(session.now, JAW, Default::default(), b"untouched", false).unwrap();
    session.peers[1].with_replica_of(SKULL, |replica| replica.remove(SKULL)).unwrap();
    session.settle();

    session.set_connected(&[(0, 1)], true);
    assert_eq!(session.owners(JAW), [Some(0); 2]);
    assert_eq!(session.owners(SKULL), [None; 2]);
    for peer in &session.peers {
        assert_eq!(peer.entry(JAW).unwrap().checkpoint().unwrap().state.as_slice(), b"turned");
    }
}

#[test]
fn a_held_object_cannot_be_taken_until_its_holder_leaves() {
    let mut session = TestSession::apart(3);
    session.set_connected(&[(0, 1), (0, 2), (1, 2)], true);
    session.peers[0].with_replica_of(JAW, |replica| replica.claim(JAW, Grip::Firm)).unwrap();
    session.peers[2].with_replica_of(JAW, |replica| replica.claim(JAW, Grip::Firm)).unwrap();
    session.settle();
    assert_eq!(session.owners(JAW), [Some(2); 3], "one of two rivals wins everywhere");
    assert!(
        session.peers[0].with_replica_of(JAW, |replica| replica.claim(JAW, Grip::Firm)).is_err()
    );

    session.set_connected(&[(0, 2), (1, 2)], false);
    assert_eq!(session.owners(JAW)[..2], [Some(0); 2]);
    assert!(
        session.peers[1].with_replica_of(JAW, |replica| replica.claim(JAW, Grip::Firm)).is_ok()
    );
}

#[test]
fn peers_that_agree_exchange_only_bucket_hashes() {
    let mut session = TestSession::apart(3);
    for number in 0..500 {
        session.peers[0].add(session.now, description(&number.to_string())).unwrap();
    }
    session.set_connected(&[(0, 1), (0, 2)], true);
    session.set_connected(&[(0, 1)], true);
    session.messages = 0;
    session.set_connected(&[(1, 2)], true);
    assert_eq!(session.messages, 4, "a question and an empty answer each way");
}

#[test]
fn an_object_passes_only_to_a_peer_that_runs_it() {
    let mut session = TestSession::apart(3);
    session.set_connected(&[(0, 1), (0, 2), (1, 2)], true);
    session.peers[0].set_running(session.now, JAW, false);
    session.peers[2].with_replica_of(JAW, |replica| replica.claim(JAW, Grip::Firm)).unwrap();
    session.peers[2].set_running(session.now, JAW, false);
    session.settle();
    assert_eq!(session.owners(JAW), [None; 3]);
    session.run(Duration::from_secs(4));
    assert_eq!(session.owners(JAW), [Some(1); 3]);
}

#[test]
fn a_peer_that_never_answers_does_not_keep_us_out() {
    let mut session = TestSession::default();
    session.open(Duration::from_secs(3));
    let replica = &mut session.peers[0];
    let mute = Peer { id: PeerId(9), name: "".into() };
    replica.handle_peer(session.now, &channels::Event::PeerJoined(mute));
    assert_eq!(replica.handle_time(session.now, false, |_| 0), None);
    assert!(replica.poll_update(session.now).is_some());
    assert_eq!(
        replica.handle_time(replica.poll_deadline(session.now).unwrap(), false, |_| 0),
        Some(PeerId(9))
    );
    assert!(replica.take_events().contains(&Event::Joined));
}

#[test]
fn of_two_upgrades_made_apart_the_same_one_wins_everywhere() {
    let mut session = TestSession::apart(2);
    for (peer, module) in session.peers.iter_mut().zip(["a/x", "b/x"]) {
        let module = Reference::standard(module);
        peer.with_replica_of(JAW, |replica| {
            replica.upgrade(JAW, Description { module, edition: 1, ..description("jaw") })
        })
        .unwrap();
    }
    session.settle();
    session.set_connected(&[(0, 1)], true);
    let [first, second] =
        [0, 1].map(|peer| session.peers[peer].entry(JAW).unwrap().description.clone());
    assert!(first == second && first.unwrap().edition == 1);
}

#[test]
fn a_hand_over_takes_effect_only_when_it_is_accepted() {
    let mut session = TestSession::apart(3);
    session.set_connected(&[(0, 1), (0, 2), (1, 2)], true);
    session.peers[0].with_replica_of(JAW, |replica| replica.claim(JAW, Grip::Firm)).unwrap();
    session.peers[2].set_running(session.now, JAW, false);
    session.peers[0]
        .with_replica_of(JAW, |replica| {
            replica.offer(JAW, PeerId(2), session.now + Duration::from_secs(3))
        })
        .unwrap();
    session.settle();
    assert_eq!(session.owners(JAW), [Some(0); 3], "it does not run the jaw");

    session.now = session.now + Duration::from_secs(3);
    session.peers[2].set_running(session.now, JAW, true);
    session.settle();
    assert_eq!(session.owners(JAW), [Some(0); 3], "it accepted as the offer lapsed");

    session.peers[0]
        .with_replica_of(JAW, |replica| {
            replica.offer(JAW, PeerId(1), session.now + Duration::from_secs(3))
        })
        .unwrap();
    assert!(
        session.peers[2]
            .with_replica_of(JAW, |replica| replica.offer(
                JAW,
                PeerId(0),
                session.now + Duration::from_secs(3)
            ))
            .is_err()
    );
    session.settle();
    assert_eq!(session.owners(JAW), [Some(1); 3]);
}

#[test]
fn of_two_who_take_over_one_stays_and_neither_outweighs_a_user() {
    let mut session = TestSession::apart(3);
    session.set_connected(&[(0, 1), (0, 2), (1, 2)], true);
    for peer in 1..3 {
        session.peers[peer].with_replica_of(JAW, |replica| replica.take_over(JAW)).unwrap();
    }
    session.settle();
    assert_eq!(session.owners(JAW), [Some(2); 3]);

    session.peers[1].with_replica_of(JAW, |replica| replica.take_over(JAW)).unwrap();
    session.peers[0].with_replica_of(JAW, |replica| replica.claim(JAW, Grip::Firm)).unwrap();
    session.settle();
    assert_eq!(session.owners(JAW), [Some(0); 3]);
    assert!(
        session.peers[1].with_replica_of(JAW, |replica| replica.take_over(JAW)).is_err(),
        "it is held"
    );
}

#[test]
fn a_final_change_that_only_one_peer_received_reaches_the_others() {
    let mut session = TestSession::apart(3);
    session.set_connected(&[(0, 1), (0, 2), (1, 2)], true);
    session.connected.remove(&(2, 0));
    session.peers[2].with_replica_of(JAW, |replica| replica.remove(JAW)).unwrap();
    session.settle();
    session.set_connected(&[(0, 2), (1, 2)], false);
    assert!(session.peers[0].entry(JAW).is_some());
    session.now = session.now + Duration::from_secs(2);
    session.settle();
    assert!(session.peers[0].entry(JAW).is_none());
}

#[test]
fn a_large_snapshot_comes_in_pages_and_waits_for_a_slow_receiver() {
    let mut session = TestSession::apart(2);
    let ids: Vec<_> = (0..40)
        .map(|number| session.peers[0].add(session.now, description(&number.to_string())).unwrap())
        .collect();
    for id in ids.iter() {
        session.peers[0].save(session.now, *id, Default::default(), &[7; 100_000], false).unwrap();
    }
    session.settle();
    session.backlog = 1 << 20;
    session.set_connected(&[(0, 1)], true);
    assert!(ids.iter().all(|id| session.peers[1].entry(*id).is_none()));
    session.backlog = 0;
    session.largest_burst = 0;
    session.settle();
    assert!(ids.iter().all(|id| session.peers[1].entry(*id).unwrap().saved.is_some()));
    assert!(session.largest_burst < 400_000);
}

#[test]
fn a_crowd_sends_few_root_hashes_after_a_departure_and_still_converges() {
    let mut session = TestSession::apart(40);
    let pairs = Vec::from_iter((0..40).flat_map(|a| (0..a).map(move |b| (a, b))));
    session.set_connected(&pairs, true);
    session.run(Duration::from_secs(10));
    session.is_large = true;
    session.connected.retain(|&(from, to)| from != 39 || to == 20);
    session.peers[39].with_replica_of(JAW, |replica| replica.remove(JAW)).unwrap();
    session.settle();
    session.set_connected(&Vec::from_iter((0..39).map(|peer| (peer, 39))), false);
    session.messages = 0;
    session.run(Duration::from_secs(5));
    assert!(session.peers.iter().all(|peer| peer.entry(JAW).is_none()));
    assert!(session.messages < 4 * 40, "{}", session.messages);
}

#[test]
fn the_last_to_leave_a_cell_retains_it_until_somebody_comes() {
    let mut session = TestSession::among_cells(2);
    session.go(1, 50);
    session.peers[0].with_replica_of(JAW, |replica| replica.claim(JAW, Grip::None)).unwrap();
    session.peers[0].save(session.now, JAW, Default::default(), b"turned", false).unwrap();
    session.peers[0].with_replica_of(SKULL, |replica| replica.remove(SKULL)).unwrap();
    session.go(0, -50);
    assert!(session.peers[0].entry(JAW).is_none() && session.holds(0, 0) && !session.holds(0, 1));

    session.peers[1].take_events();
    session.go(1, 1);
    assert_eq!(session.peers[1].take_events(), [Event::Added(JAW)], "the skull is never seen");
    assert_eq!(session.peers[1].entry(JAW).unwrap().saved.as_ref().unwrap().state, b"turned");
    session.run(Duration::from_secs(15));
    assert!(!session.holds(0, 0));
}

#[test]
fn of_two_who_leave_a_cell_together_one_retains_it_and_hands_it_off() {
    let mut session = TestSession::among_cells(3);
    session.go(2, 50);
    session.peers[1].with_replica_of(JAW, |replica| replica.remove(JAW)).unwrap();
    session.settle();
    session.peers[1].set_range(session.now, &[Cell::at([9, 9])]).unwrap();
    session.go(0, -50);
    assert_eq!([0, 1].map(|peer| session.holds(peer, 0)), [true, false]);

    session.set_connected(&[(0, 1)], false);
    session.peers[0].leave(session.now);
    session.settle();
    assert_eq!(session.peers[0].may_leave(), Some(true));
    session.set_connected(&[(0, 2), (1, 2)], false);
    session.go(2, 0);
    assert!(session.peers[2].entry(JAW).is_none() && session.peers[2].entry(SKULL).is_some());
}

#[test]
fn handoffs_open_at_most_512_cells_and_256_are_retained() {
    let mut session = TestSession::among_cells(2);
    let gone = DirectoryEntry { removed: true, ..DirectoryEntry::default() };
    for column in 100..1100 {
        let handoff = DirectoryMessage::HandoffEntry(ObjectId(column as u64), Cow::Borrowed(&gone));
        session.inject(1, &handoff.encode(Cell::at([column, 0])));
    }
    assert_eq!(session.peers[1].cells().count(), 512);
    session.run(Duration::from_secs(3));
    assert_eq!(session.peers[1].cells().count(), 9 + 256);
}

#[test]
fn a_name_a_description_and_a_state_may_reach_their_limits_and_not_pass_them() {
    let mut session = TestSession::apart(1);
    let now = session.now;
    let replicas = &mut session.peers[0];
    let configured = |size| Description { config: " ".repeat(size).into(), ..description("x") };
    let large =
        DirectoryEntry { description: Some(configured(100_000)), ..DirectoryEntry::default() };
    let longest_config = (256 << 10) - (large.sizes()[0] - 100_000);
    replicas.with_replica_of(JAW, |replica| replica.claim(JAW, Grip::None)).unwrap();
    for excess in [0, 1] {
        let are_taken = [
            replicas.add(now, description(&"x".repeat(200 + excess))).is_ok(),
            replicas.add(now, configured(longest_config + excess)).is_ok(),
            replicas
                .save(now, JAW, Default::default(), &vec![0; (1 << 20) + excess], false)
                .is_ok(),
        ];
        assert_eq!(are_taken, [excess == 0; 3]);
    }
}

#[test]
fn an_object_crosses_cells_without_a_flicker_and_leaves_no_double_behind() {
    let mut session = TestSession::among_cells(3);
    session.go(2, 3);
    session.peers[0].with_replica_of(JAW, |replica| replica.claim(JAW, Grip::None)).unwrap();
    session.settle();
    let mut relocate = |column| {
        for peer in &mut session.peers {
            peer.take_events();
        }
        session.peers[0].relocate(session.now, JAW, Cell::at([column, 0])).unwrap();
        session.run(Duration::from_secs(4));
        [1, 2].map(|peer| session.peers[peer].take_events())
    };
    assert_eq!(relocate(1), [vec![Event::Moved(JAW)], vec![]]);
    assert_eq!(relocate(2), [[Event::Removed(JAW)], [Event::Added(JAW)]]);
    session.go(2, 0);
    assert!(session.peers[2].entry(JAW).is_none() && session.peers[2].entry(SKULL).is_some());
}

#[test]
fn an_orphan_is_adopted_however_many_pass_by() {
    let mut session = TestSession::among_cells(4);
    session.go(0, 50);
    session.peers[1].with_replica_of(JAW, |replica| replica.claim(JAW, Grip::None)).unwrap();
    session.peers[2].set_running(session.now, JAW, true);
    session.settle();
    session.set_connected(&[(1, 2)], false);
    for is_near in [false, true].repeat(4) {
        session.set_connected(&[(2, 3)], is_near);
        session.run(Duration::from_secs(1));
    }
    assert_eq!(session.owners(JAW)[2], Some(2));
}

#[test]
fn whoever_takes_an_object_as_it_leaves_their_range_can_give_it_up() {
    let mut session = TestSession::among_cells(2);
    session.go(1, -1);
    session.peers[0].with_replica_of(JAW, |replica| replica.claim(JAW, Grip::None)).unwrap();
    session.settle();
    session.peers[0].relocate(session.now, JAW, Cell::at([1, 0])).unwrap();
    session.peers[1].with_replica_of(JAW, |replica| replica.claim(JAW, Grip::Firm)).unwrap();
    session.settle();
    assert_eq!(session.owners(JAW), [Some(1), None]);
    session.peers[1].set_running(session.now, JAW, false);
    session.settle();
    assert!(
        session.peers[0].with_replica_of(JAW, |replica| replica.claim(JAW, Grip::Firm)).is_ok()
    );
}

#[test]
fn a_move_to_a_cell_that_the_session_cannot_have_makes_nobody_hold_it() {
    let sessions = [
        (TestSession::among_cells(2), Cell::at([0, 0]), Cell::WHOLE),
        (TestSession::apart(2), Cell::WHOLE, Cell::at([5, 5])),
    ];
    for (mut session, from, to) in sessions {
        let moved = DirectoryEntry {
            description: Some(description("drone")),
            claim: Claim::default().taken_by(PeerId(1), Grip::None),
            relocation: Some(Relocation { moves: 1, cell: to }),
            ..DirectoryEntry::default()
        };
        session.inject(1, &DirectoryMessage::Change(ObjectId(99), Cow::Owned(moved)).encode(from));
        session.run(Duration::from_secs(35));
        assert!(session.peers[1].cells().all(|cell| cell != to));
    }
}

#[test]
fn another_peers_personal_object_can_be_removed_and_not_taken_and_its_removal_is_not_kept() {
    let mut session = TestSession::apart(2);
    session.set_connected(&[(0, 1)], true);
    let stylus = Description { belongs_to: Some(PeerId(1)).into(), ..description("stylus") };
    let id = session.peers[1].add(session.now, stylus).unwrap();
    session.settle();
    assert!(session.peers[0].with_replica_of(id, |replica| replica.claim(id, Grip::None)).is_err());
    session.peers[0].remove(session.now, id).unwrap();
    session.settle();
    assert!(session.peers[1].take_events().contains(&Event::Removed(id)));
    for peer in &mut session.peers {
        assert!(peer.entry(id).is_none() && !peer.has_unshared_work());
        assert!(peer.take_update(session.now).records.iter().all(|record| record.key != id.0));
    }
}
