//! Tests of the wire format: the pinned bytes of released versions, and fuzzing.

use super::{JAW, SKULL, TestSession, description};
use crate::entry::{Claim, DirectoryEntry, Relocation, SavedState};
use crate::kept_entry::KeptEntry;
use crate::message::{DirectoryMessage, HandoffMessage, RootHashReport};
use crate::table::EntryTable;
use madake_module::{Time, abi::RSome};
use madake_world::bundles::{Pin, Reference};
use madake_world::cells::Cell;
use madake_world::directory::{Description, Edit, Grip, ObjectId, Term, Version};
use madake_world::{Lag, PeerId, Pose};
use std::borrow::Cow;
use std::collections::BTreeSet;
use std::time::Duration;

/// An entry with every field in use.
fn full_entry(cell: Cell) -> DirectoryEntry {
    let pin = Pin { name: "a/b".into(), url: "http://a.invalid/b.bar".into(), digest: [7; 32] };
    let description = Description {
        assets: RSome(Reference { name: "a/b".into(), pins: vec![pin].into() }),
        folder: "jaw/".into(),
        pose: Pose::at([1.0, 2.0, 3.0]),
        seed: RSome(300),
        edition: 2,
        belongs_to: RSome(PeerId(1)),
        is_avatar: true,
        foreign_id: RSome("1:2:3".into()),
        ..description("jaw")
    };
    let term = Term { actions: 3, adoptions: 4 };
    let owner = PeerId(0);
    let version = Version { term, author: owner, stamp: Time::from_nanos(300) };
    let time = Time::from_nanos(-300);
    let lag = Lag::from_seconds(0.25);
    DirectoryEntry {
        removed: false,
        description: Some(description),
        claim: Claim { term, owner: Some(owner), grip: Grip::Stale, offered_to: Some(PeerId(1)) },
        saved: Some(SavedState {
            version,
            time,
            lag,
            edits: vec![Edit { author: PeerId(1), actions: 2 }],
            state: b"state".to_vec(),
        }),
        relocation: Some(Relocation { moves: 5, cell }),
        is_personal: true,
        lock_changes: 3,
    }
}

fn one_of_each(cell: Cell) -> [(&'static str, Vec<u8>); 15] {
    let full = full_entry(cell);
    let gone = DirectoryEntry { removed: true, ..DirectoryEntry::default() };
    let comparison = RootHashReport {
        root_hash: 300,
        has_changes: true,
        has_joined: true,
        is_in_range: false,
        wants_reply: true,
    };
    [
        ("change", DirectoryMessage::Change(JAW, Cow::Borrowed(&full))),
        ("compare", DirectoryMessage::RootHash(comparison)),
        ("ask", DirectoryMessage::SnapshotRequest(vec![1, 300], JAW)),
        ("known", DirectoryMessage::SnapshotEntry(JAW, Cow::Borrowed(&full))),
        ("more", DirectoryMessage::SnapshotPageEnd(SKULL)),
        ("answered", DirectoryMessage::SnapshotEnd { has_joined: true }),
        ("bequest", DirectoryMessage::HandoffEntry(SKULL, Cow::Borrowed(&gone))),
        ("handoff-request", DirectoryMessage::Handoff(1, HandoffMessage::Request)),
        ("handoff-offer", DirectoryMessage::Handoff(1, HandoffMessage::Offer(vec![1, 300]))),
        ("handoff-begin", DirectoryMessage::Handoff(1, HandoffMessage::Begin)),
        (
            "handoff-bundle",
            DirectoryMessage::Handoff(1, HandoffMessage::Bundle(Reference::standard("a/b"))),
        ),
        ("handoff-end", DirectoryMessage::Handoff(1, HandoffMessage::End(300))),
        ("handoff-progress", DirectoryMessage::Handoff(1, HandoffMessage::Progress)),
        ("handoff-receipt", DirectoryMessage::Handoff(1, HandoffMessage::Receipt)),
        ("handoff-refusal", DirectoryMessage::Handoff(1, HandoffMessage::Refusal)),
    ]
    .map(|(name, message)| (name, message.encode(cell)))
}

#[test]
fn messages_ids_and_hashes_are_as_released() {
    let cell = Cell::at([-40, 70]);
    let mut session = TestSession::apart(1);
    let added = session.peers[0].add(session.now, description("drone")).unwrap();
    let listed = ["jaw", "skull"].map(|name| {
        let named = |id: &u64| {
            let entry = session.peers[0].entry(ObjectId(*id));
            entry.and_then(|it| it.description.as_ref()).is_some_and(|it| it.name.as_str() == name)
        };
        (0..9).find(named).unwrap()
    });
    let mut table = EntryTable::new(cell);
    let untouched =
        DirectoryEntry { description: Some(description("skull")), ..DirectoryEntry::default() };
    for (id, entry) in [(ObjectId(300), full_entry(cell)), (SKULL, untouched)] {
        table.merge(id, entry, &mut Vec::new()).unwrap();
    }
    let bytes = |numbers: &[u64]| Vec::from_iter(numbers.iter().flat_map(|it| it.to_be_bytes()));
    let derived = [
        ("listed-ids", bytes(&listed)),
        ("added-id", bytes(&[added.0])),
        ("gist", bytes(&[table.root_hash()])),
        ("summary", bytes(table.bucket_hashes())),
    ];
    madake_fuzz::pin("src/message.pinned", one_of_each(cell).into_iter().chain(derived));
}

#[test]
fn a_kept_entry_is_as_stored() {
    let cell = Cell::at([-40, 70]);
    let kept = KeptEntry {
        cells: vec![cell],
        entry: full_entry(cell),
        was_last_edited_here: true,
        is_unshared: false,
        lost_work: Vec::from_iter(full_entry(cell).copy(JAW, cell)),
    };
    madake_fuzz::pin_serialised("src/kept.pinned", &[("entry", kept)]);
}

/// Feeds damaged messages about `cell` to the second peer of the session that `build` makes.
fn fuzz_second_peer(build: fn() -> TestSession, cell: Cell) {
    let mut session = TestSession { recording: Some(BTreeSet::new()), ..build() };
    session.peers[0].with_replica_of(JAW, |replica| replica.claim(JAW, Grip::Firm)).unwrap();
    session.peers[0].save(session.now, JAW, Lag::default(), b"turned", false).unwrap();
    session.peers[0].relocate(session.now, JAW, Cell::at([1, 0])).unwrap();
    session.peers[1].add(session.now, description("drone")).unwrap();
    session.set_connected(&[(0, 1)], true);
    let mut samples = Vec::from_iter(session.recording.take().unwrap());
    samples.extend(one_of_each(cell).map(|(_, bytes)| bytes));

    let mut told = 0_u32;
    madake_fuzz::bytes(&samples, 2000, |input| {
        told += 1;
        if told.is_multiple_of(50) {
            session.run(Duration::from_secs(15));
            session = build();
            session.set_connected(&[(0, 1)], true);
        }
        session.inject(1, input);
        session.run(Duration::from_millis(100));
        assert!(session.peers[1].entry(JAW).is_none_or(|entry| entry.check().is_ok()));
        DirectoryMessage::decode(input).is_some()
    });
}

#[test]
fn damaged_messages_cause_no_panic_in_a_small_session() {
    fuzz_second_peer(|| TestSession::apart(2), Cell::WHOLE);
}

#[test]
fn damaged_messages_cause_no_panic_among_cells() {
    fuzz_second_peer(|| TestSession::among_cells(2), Cell::at([0, 0]));
}
