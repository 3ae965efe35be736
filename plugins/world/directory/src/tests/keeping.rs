//! Tests of keeping entries between runs, of receipts, and of edits that were made apart.

use super::{JAW, SKULL, TestSession, description};
use crate::{handoff::MAX_HANDOFF_BYTES, kept_entry::KeptEntry};
use madake_world::directory::{Grip, ObjectId};
use madake_world::store::{Journal, Record, Update, WorkStatus};
use madake_world::{PeerId, bundles::Pin, cells::Cell};
use std::time::Duration;

const SECOND: Duration = Duration::from_secs(1);

impl TestSession {
    fn edit(&mut self, peer: usize, id: ObjectId, state: &[u8]) {
        self.peers[peer].with_replica_of(id, |replica| replica.claim(id, Grip::None)).unwrap();
        self.peers[peer].save(self.now, id, Default::default(), state, true).unwrap();
    }

    /// Starts another peer from the changes that `peer` has not yet written, and returns its index.
    fn resume(&mut self, peer: usize) -> usize {
        let Update { now, records, .. } = self.peers[peer].take_update(self.now);
        self.open_with(Duration::ZERO, Some(Journal { ended: now, records }));
        self.peers.len() - 1
    }

    fn state(&self, peer: usize, id: ObjectId) -> &[u8] {
        &self.peers[peer].entry(id).unwrap().saved.as_ref().unwrap().state
    }

    fn work(&mut self, peer: usize) -> WorkStatus {
        self.peers[peer].take_update(self.now).work
    }

    /// The states of the peer's edits that have lost since the last call.
    fn lost_states(&mut self, peer: usize) -> Vec<String> {
        let lost = self.peers[peer].take_overwritten().into_iter().filter(|it| it.has_unseen_edit);
        lost.map(|it| String::from_utf8(it.copy.state.into()).unwrap()).collect()
    }
}

#[test]
fn work_is_unshared_until_a_peer_gives_a_receipt_even_in_a_later_run() {
    let mut session = TestSession::apart(2);
    assert_eq!(session.work(0), WorkStatus::Untouched);
    session.edit(0, JAW, b"turned");
    let resumed = session.resume(0);
    session.run(5 * SECOND);
    assert_eq!(
        (session.work(resumed), session.state(resumed, JAW)),
        (WorkStatus::Unshared, &b"turned"[..])
    );
    session.set_connected(&[(1, resumed)], true);
    session.run(2 * SECOND);
    assert_eq!([session.work(1), session.work(resumed)], [WorkStatus::Shared; 2]);
}

#[test]
fn only_an_edit_that_the_winner_did_not_know_is_overruled() {
    let mut session = TestSession::apart(2);
    session.edit(0, JAW, b"first");
    session.set_connected(&[(0, 1)], true);
    session.set_connected(&[(0, 1)], false);
    session.edit(1, JAW, b"later, knowingly");
    session.set_connected(&[(0, 1)], true);
    assert!(session.lost_states(0).is_empty() && session.lost_states(1).is_empty());

    session.set_connected(&[(0, 1)], false);
    session.edit(1, JAW, b"theirs");
    session.edit(1, JAW, b"theirs again");
    session.edit(0, JAW, b"mine");
    let resumed = session.resume(0);
    session.set_connected(&[(1, resumed)], true);
    assert_eq!(session.lost_states(resumed), ["mine"]);
    assert!(session.lost_states(1).is_empty());
    assert_eq!(session.state(resumed, JAW), b"theirs again");
}

#[test]
fn a_removal_loses_only_an_edit_that_the_remover_had_not_seen_though_a_third_peer_has() {
    let mut session = TestSession::apart(3);
    session.edit(0, SKULL, b"seen");
    session.set_connected(&[(0, 1)], true);
    session.set_connected(&[(0, 1)], false);
    session.edit(0, JAW, b"unseen");
    session.set_connected(&[(0, 2)], true);
    session.run(2 * SECOND);
    assert_eq!(session.work(0), WorkStatus::Shared);
    for id in [JAW, SKULL] {
        session.peers[1].remove(session.now, id).unwrap();
    }
    session.settle();
    session.set_connected(&[(0, 1)], true);
    assert_eq!(session.lost_states(0), ["unseen"]);
    assert!(session.peers[0].entry(JAW).is_none() && session.peers[0].entry(SKULL).is_none());
}

#[test]
fn lost_work_is_kept_as_unshared_until_its_user_edits_the_object() {
    let mut session = TestSession::apart(2);
    session.edit(0, JAW, b"mine");
    session.edit(1, JAW, b"theirs");
    session.settle();
    session.set_connected(&[(0, 1)], true);
    session.run(2 * SECOND);
    let lost = session.peers[0].take_overwritten().remove(0).copy;
    session.peers[0].set_lost_work(JAW, vec![lost.clone()]);
    let resumed = session.resume(0);
    let [kept] = &Vec::from_iter(session.peers[resumed].lost_work())[..] else { panic!() };
    assert_eq!((kept.is_removed, &kept.copies[..]), (false, &[lost][..]));
    assert_eq!(session.work(resumed), WorkStatus::Unshared);
    session.edit(resumed, JAW, b"another");
    assert_eq!(session.peers[resumed].lost_work().count(), 0);
}

#[test]
fn a_leaver_takes_no_receipt_from_another_leaver_and_waits_five_seconds_for_a_silent_peer() {
    let mut session = TestSession::apart(3);
    session.set_connected(&[(0, 1), (1, 2)], true);
    session.connected.remove(&(2, 1));
    for peer in [0, 1] {
        session.edit(peer, [JAW, SKULL][peer], b"turned");
        session.peers[peer].leave(session.now);
    }
    session.run(4 * SECOND);
    assert_eq!([0, 1].map(|peer| session.peers[peer].may_leave()), [Some(false), None]);
    session.run(2 * SECOND);
    assert_eq!(session.peers[1].may_leave(), Some(false));
}

#[test]
fn a_receipt_waits_for_the_bundles_and_is_refused_without_them() {
    for is_held in [true, false] {
        let mut session = TestSession::apart(2);
        session.set_connected(&[(0, 1)], true);
        let mut drone = description("drone");
        drone.module.pins.push(Pin { name: "a/b".into(), url: "".into(), digest: [1; 32] });
        session.peers[0].can_hand_off = Box::new(|reference| !reference.pins.is_empty());
        session.peers[0].add(session.now, drone).unwrap();
        session.peers[0].leave(session.now);
        session.run(20 * SECOND);
        assert_eq!(session.peers[0].may_leave(), None);
        let [wanted] = &session.peers[1].take_wanted_bundles()[..] else { panic!() };
        session.peers[1].handle_fetched(PeerId(0), wanted.number, is_held);
        session.settle();
        assert_eq!(session.peers[0].may_leave(), Some(is_held));
    }
}

#[test]
fn edits_that_do_not_fit_one_handoff_stay_unshared_until_the_next() {
    let mut session = TestSession::apart(2);
    session.set_connected(&[(0, 1)], true);
    for nth in 0..=MAX_HANDOFF_BYTES >> 20 {
        let id = session.peers[0].add(session.now, description(&nth.to_string())).unwrap();
        session.edit(0, id, &[0; 1 << 20]);
    }
    session.run(SECOND * 3 / 2);
    assert_eq!(session.work(0), WorkStatus::Unshared);
    session.run(SECOND);
    assert_eq!(session.work(0), WorkStatus::Shared);
}

#[test]
fn a_cell_outlives_the_participant_who_took_it_on() {
    let mut session = TestSession::among_cells(3);
    session.go(2, 50);
    session.peers[0].remove(session.now, JAW).unwrap();
    session.go(0, -50);
    assert!(!session.holds(0, 0));
    session.set_connected(&[(0, 1), (1, 2)], false);
    session.go(2, 0);
    session.run(35 * SECOND);
    assert!(session.peers[2].entry(JAW).is_none() && session.peers[2].entry(SKULL).is_some());
}

#[test]
fn an_object_that_has_changed_cell_is_resumed_in_the_new_one_alone() {
    let mut session = TestSession::among_cells(1);
    session.edit(0, JAW, b"carried");
    session.peers[0].relocate(session.now, JAW, Cell::at([20, 0])).unwrap();
    let resumed = session.resume(0);
    session.go(resumed, 0);
    assert!(session.peers[resumed].entry(JAW).is_none());
    let distant =
        Vec::from_iter(session.peers[resumed].distant_objects().map(|it| (it.id, it.cell)));
    assert_eq!(distant, [(JAW, Cell::at([20, 0]))]);
    session.go(resumed, 20);
    assert_eq!(session.state(resumed, JAW), b"carried");
}

#[test]
fn a_damaged_record_causes_no_panic() {
    let mut session = TestSession::apart(1);
    session.edit(0, JAW, b"turned");
    session.peers[0].add(session.now, description("drone")).unwrap();
    let records = session.peers[0].take_update(session.now).records;
    let samples = Vec::from_iter(records.into_iter().map(|record| record.bytes.into_vec()));
    madake_fuzz::bytes(&samples, 2000, |bytes| {
        let mut session = TestSession::default();
        let records = [JAW.0, 3].map(|key| Record { key, bytes: bytes.into() }).to_vec().into();
        session.open_with(Duration::ZERO, Some(Journal { ended: session.now, records }));
        session.run(SECOND);
        postcard::from_bytes::<KeptEntry>(bytes).is_ok()
    });
}
