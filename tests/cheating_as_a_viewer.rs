//! A viewer with an altered program forges the editors' datagrams, replays their changes and sends its own.

use crate::support::cheater::{Cheater, Overheard, peer_number};
use crate::support::clinic::{Clinic, join_without_udp};
use crate::support::{User, eventually, participant::Participant};
use madake_bundle::{Link, RoleKey};
use madake_crypto::{Capability, KeyPair};
use madake_kit::encoded;
use madake_object::{ControlValue, MotionUpdate};
use madake_runtime::{Home, Options, Session, Untrusted};
use madake_world::channels::{ChannelId, Channels, Delivery};
use madake_world::{bundles::Reference, directory::Description};
use serde_json::{Value, json};
use std::time::Duration;

const DIRECTORY: u64 = 1;
const OBJECTS: u64 = 4;
const JAW: u64 = 1;
const LAST_TERM: (u64, u64) = (u64::MAX, u64::MAX);

/// A directory entry, as `docs/protocols/directory.md` specifies it.
#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
struct Entry {
    removed: bool,
    description: Option<Description>,
    claim: ((u64, u64), Option<u64>, u32, Option<u64>),
    saved: Option<SavedState>,
    relocation: Option<(u64, u64)>,
    is_personal: bool,
    lock_changes: u64,
}

#[derive(Clone, serde::Serialize, serde::Deserialize)]
struct SavedState {
    version: ((u64, u64), u64, i64),
    time: i64,
    lag: u16,
    edits: Vec<(u64, u64)>,
    state: Vec<u8>,
}

/// The cell, the kind of message, the object and the entry.
type Change = (u64, u32, u64, Entry);
/// A zero, the object, its edition, the sender's term, the lag and an alias.
type FullHeader = (u16, u64, u32, Option<(u64, u64)>, u16, Option<u16>);

/// An owner, an editor, an honest viewer and a cheating one. The jaw has been at 1, and is at 2.
struct Lesson {
    clinic: Clinic,
    users: [User; 2],
    members: [Participant; 3],
    ids: [u64; 3],
    links: [String; 2],
    cheater: Cheater,
}

impl Lesson {
    fn start() -> Self {
        let clinic = Clinic::start(&[]);
        let users = [(); 2].map(|()| User::new());
        let (mut owner, link) = clinic.host();
        let links = [link, owner.viewers_link()];
        let [editor, viewer] = [0, 1].map(|nth| join_without_udp(&users[nth], &links[nth]));
        let mut members = [owner, editor, viewer];
        let ids = members.each_mut().map(|member| peer_number(&member.id()));
        let mut cheater = Cheater::connect(&links[1], &[]);
        for member in &mut members {
            eventually("the cheater is a peer", || {
                cheater.listen();
                member.has_come(&json!({ "event": "peer", "name": "cheater" })).then_some(())
            });
        }
        let mut lesson = Self { clinic, users, members, ids, links, cheater };
        lesson.members[0].pin("note", "jaw");
        for x in [1.0, 2.0] {
            lesson.members[0].place("jaw", x);
            lesson.await_jaw_at(x);
        }
        lesson
    }

    fn await_jaw_at(&mut self, x: f64) {
        for member in &mut self.members {
            eventually(&format!("the jaw is at {x}"), || {
                self.cheater.listen();
                (member.object("jaw")["position"][0] == x).then_some(())
            });
        }
    }

    /// Adds a panel with the slider `gain`, and returns its id.
    fn add_desk(&mut self) -> u64 {
        let config =
            json!({ "controls": [{ "name": "gain", "kind": "slider", "min": 0, "max": 9 }] });
        let add =
            json!({ "do": "add", "name": "desk", "module": "madake/panel", "config": config });
        let desk = peer_number(&self.members[0].tell(add)["id"]);
        for member in &mut self.members {
            member.await_live(&["desk"]);
        }
        desk
    }

    fn await_gain(&mut self, gain: f64) {
        for member in &mut self.members {
            eventually(&format!("the slider is at {gain}"), || {
                self.cheater.listen();
                (member.control("desk", "gain") == gain).then_some(())
            });
        }
    }

    /// The first pose that the owner streamed, which puts the jaw at 1, under this term.
    fn old_pose(&self, term: Option<(u64, u64)>) -> Vec<u8> {
        let mut streamed =
            self.cheater.messages.iter().filter(|message| (4..=6).contains(&message.channel));
        let pose = streamed.find_map(|message| {
            let (header, pose) = postcard::take_from_bytes::<FullHeader>(&message.bytes).ok()?;
            (header.1 == JAW).then_some(pose)
        });
        [&encoded(&(0_u16, JAW, 0_u32, term, 0_u16, None::<u16>))[..], pose.unwrap()].concat()
    }

    /// Streams the old pose in the owner's name, until the member with this index shows it.
    fn displace_jaw_for(&mut self, member: usize) {
        let pose = self.old_pose(Some(LAST_TERM));
        eventually("the forged stream shows", || {
            self.cheater.listen();
            self.cheater.send_as(self.ids[0], OBJECTS, &pose);
            (self.members[member].object("jaw")["position"][0] == 1.0).then_some(())
        });
    }

    /// What each member finds in its kept copy, with nobody else there.
    fn kept_copies(self) -> [(Vec<String>, Value); 3] {
        let Self { clinic: Clinic { relay, surgeon, .. }, users, mut members, links, .. } = self;
        for member in &mut members {
            if member.exit().is_none() {
                member.quit();
            }
        }
        drop(relay);
        [0, 1, 2].map(|nth: usize| {
            let mut alone = match nth.checked_sub(1) {
                None => surgeon.resume(&[]).0,
                Some(guest) => users[guest].join(&links[guest]),
            };
            alone.await_live(&["jaw"]);
            let jaw = alone.object("jaw");
            (alone.names(), json!([jaw["position"][0], jaw["locked"]]))
        })
    }
}

/// Every kind of change, made from nothing or from the signed ones that the cheater has heard.
fn forged_changes(lesson: &Lesson) -> Vec<Vec<u8>> {
    let added = Description::new("graffiti", Reference::standard("madake/rigid"));
    let personal =
        Description { belongs_to: Some(madake_world::PeerId(Cheater::ID)).into(), ..added.clone() };
    let upgraded = Description { edition: 9, ..added.clone() };
    let claim = (LAST_TERM, Some(Cheater::ID), 1, None);
    let entries = [
        (JAW, Entry { removed: true, ..Entry::default() }),
        (JAW, Entry { removed: true, is_personal: true, ..Entry::default() }),
        (JAW, Entry { claim, ..Entry::default() }),
        (JAW, Entry { claim, lock_changes: 99, ..Entry::default() }),
        (JAW, Entry { description: Some(upgraded), ..Entry::default() }),
        (77, Entry { description: Some(added.clone()), claim, ..Entry::default() }),
        (u64::MAX - 1, Entry { description: Some(added), claim, ..Entry::default() }),
        (
            u64::MAX - 2,
            Entry { description: Some(personal), claim, is_personal: true, ..Entry::default() },
        ),
    ];
    let mut messages = Vec::new();
    let own_key = KeyPair::new(&[1; 32]);
    for (id, entry) in entries {
        let signature = own_key.sign("madake directory entry", &encoded(&(0_u64, id, &entry)));
        // As a change, as part of a snapshot, and as part of a handoff.
        for kind in [0_u32, 3, 6] {
            let unsigned = encoded(&(0_u64, kind, id, &entry));
            messages.extend([[&unsigned[..], &signature].concat(), unsigned]);
        }
    }
    let mut replays = 0;
    for heard in lesson.cheater.messages.iter().filter(|heard| heard.channel == DIRECTORY) {
        let Ok(((cell, 0, id, mut entry), signature)) =
            postcard::take_from_bytes::<Change>(&heard.bytes)
        else {
            continue;
        };
        replays += 1;
        messages.push(heard.bytes.clone());
        messages.push([&encoded(&(cell, 0_u32, id + 1, &entry)), signature].concat());
        if let Some(saved) = &mut entry.saved {
            saved.version.0 = LAST_TERM;
            messages.push([&encoded(&(cell, 0_u32, id, &entry)), signature].concat());
        }
    }
    assert!(replays >= 3);
    messages.push(encoded(&(0_u64, 5_u32, true)));
    messages
}

#[test]
fn forged_replayed_and_unsigned_changes_reach_nobodys_session_or_disk() {
    let mut lesson = Lesson::start();
    let changes = forged_changes(&lesson);
    let poses = [lesson.old_pose(None), lesson.old_pose(Some(LAST_TERM))];
    for sender in [Cheater::ID, lesson.ids[0], lesson.ids[1]] {
        for change in &changes {
            lesson.cheater.send_as(sender, DIRECTORY, change);
        }
        for pose in &poses {
            lesson.cheater.send_as(sender, OBJECTS, pose);
        }
    }
    // The same forgery takes effect when it has an editor's signature. So those before it have arrived.
    let Some(RoleKey::Editor(capability)) =
        lesson.links[0].parse::<Link>().unwrap().role.map(|role| role.key)
    else {
        panic!("the host's link is an editor's");
    };
    let description = Some(Description::new("signed", Reference::standard("madake/rigid")));
    let entry = Entry { description, claim: ((1, 0), None, 0, None), ..Entry::default() };
    let editing_key = KeyPair::new(&Capability(capability).editing_secret(0));
    let signature = editing_key.sign("madake directory entry", &encoded(&(0_u64, 78_u64, &entry)));
    let signed = [&encoded(&(0_u64, 0_u32, 78_u64, &entry))[..], &signature].concat();
    for member in &mut lesson.members {
        eventually("the signed change arrives", || {
            lesson.cheater.send_as(Cheater::ID, DIRECTORY, &signed);
            member.names().contains(&"signed".to_owned()).then_some(())
        });
        assert_eq!(member.names(), ["jaw", "note", "signed"]);
    }
    assert_eq!(
        lesson.members[0].object("jaw")["position"][0],
        2.0,
        "the owner shows no forged pose"
    );

    lesson.displace_jaw_for(2);
    lesson.await_jaw_at(2.0);
    for (names, jaw) in lesson.kept_copies() {
        assert_eq!(
            (names, jaw),
            (["jaw", "note", "signed"].map(String::from).into(), json!([2.0, false]))
        );
    }
}

#[test]
fn an_editor_who_moves_or_adopts_a_displaced_object_starts_from_the_signed_state() {
    let mut lesson = Lesson::start();
    lesson.displace_jaw_for(1);
    lesson.members[1].tell(json!({ "do": "move", "object": "jaw", "by": [1, 0, 0] }));
    lesson.await_jaw_at(3.0);

    lesson.members[0].place("jaw", 4.0);
    lesson.await_jaw_at(4.0);
    lesson.members[0].quit();
    let pose = lesson.old_pose(Some(LAST_TERM));
    let editor = lesson.members[1].id();
    eventually("the editor has adopted the jaw", || {
        lesson.cheater.listen();
        lesson.cheater.send_as(Cheater::ID, OBJECTS, &pose);
        (lesson.members[1].object("jaw")["owner"] == editor).then_some(())
    });
    for (_, jaw) in lesson.kept_copies() {
        assert_eq!(jaw, json!([4.0, false]));
    }
}

#[test]
fn signing_adds_nothing_to_a_streamed_pose() {
    let mut lesson = Lesson::start();
    lesson.members[0].tell(json!({ "do": "grab", "object": "jaw" }));
    lesson.cheater.listen();
    lesson.cheater.messages.clear();
    let mut x = 2.0;
    let is_streamed =
        |message: &&Overheard| (4..=6).contains(&message.channel) && !message.is_reliable;
    let has_alias = |message: &&Overheard| message.bytes[0] != 0;
    eventually("poses with compressed headers have come", || {
        for _ in 0..10 {
            x += 0.001;
            lesson.members[0].place("jaw", x);
        }
        lesson.cheater.listen();
        (lesson.cheater.messages.iter().filter(is_streamed).filter(has_alias).count() >= 20)
            .then_some(())
    });
    for message in lesson.cheater.messages.iter().filter(is_streamed).filter(has_alias) {
        let ((_alias, _subject, update), rest): ((u16, u32, MotionUpdate), _) =
            postcard::take_from_bytes(&message.bytes).unwrap();
        let position = update.motion(Default::default()).unwrap().pose.position;
        assert!(
            rest.is_empty() && (2.0..=x + 0.001).contains(&position[0]),
            "{rest:?} {position:?}"
        );
    }
}

#[test]
fn a_viewer_who_floods_is_limited_and_the_others_go_on() {
    let [teacher, colleague, student] = [(); 3].map(|()| User::new());
    let (mut host, link) = teacher.host_jaw(&[]);
    let mut editor = colleague.join(&link);
    editor.await_live(&["jaw"]);
    let mut options = Options::new(Home::at(student.path("home")));
    options.untrusted = Untrusted::Once;
    let mut flooder = Session::open(&host.viewers_link(), &options).unwrap();
    flooder.wait_until_joined().unwrap();
    let channels: Channels = flooder.runtime().service().unwrap();
    let dropped_before = host.count("datagrams_dropped");
    let mut x = 0.0;
    eventually("hundreds of the flood's datagrams have been dropped", || {
        for _ in 0..20_000 {
            channels.send(ChannelId::DIRECTORY, Delivery::Reliable, [9][..].into()).unwrap();
        }
        flooder.run_for(Duration::from_millis(200)).unwrap();
        x += 1.0;
        editor.place("jaw", x);
        host.await_place("jaw", x);
        (host.count("datagrams_dropped") > dropped_before + 200).then_some(())
    });
}

#[test]
fn a_forged_stream_cannot_move_a_scripts_slider_or_keep_it_from_moving() {
    const EDITOR: usize = 1;
    let mut lesson = Lesson::start();
    let desk = lesson.add_desk();
    let header: FullHeader = (0, desk, 0, Some(LAST_TERM), 0, None);
    let entries = vec![("gain", u64::MAX, Some(u64::MAX), ControlValue::Number(9.0))];
    lesson.cheater.send_as(lesson.ids[0], OBJECTS, &encoded(&(header, entries)));
    // This arrives after the forged value.
    lesson.displace_jaw_for(EDITOR);
    assert_eq!(lesson.members[EDITOR].control("desk", "gain"), 0.0);
    lesson.members[0].set("desk", "gain", 2);
    lesson.await_gain(2.0);
}

#[test]
fn a_forged_reliable_change_does_not_stay_with_a_viewer_who_cannot_verify_it() {
    const VIEWER: usize = 2;
    let mut lesson = Lesson::start();
    let desk = lesson.add_desk();
    let header: FullHeader = (0, desk, 0, None, 0, None);
    let tag = (1_u64, LAST_TERM, [0_u8; 8]);
    let entries = vec![("gain", u64::MAX, Some(u64::MAX), ControlValue::Number(9.0))];
    let forged = encoded(&(header, tag, entries));
    eventually("the forged value shows", || {
        lesson.cheater.listen();
        lesson.cheater.send_reliably(OBJECTS, &forged);
        (lesson.members[VIEWER].control("desk", "gain") == 9.0).then_some(())
    });
    lesson.await_gain(0.0);
    lesson.members[1].set("desk", "gain", 2);
    lesson.await_gain(2.0);
}
