//! Tests of the access protocol on a simulated network, which loses a share of its messages.

use super::*;
use madake_module::abi::{RNone, RVec};
use madake_world::channels::{Parting, Peer};

const SECRET: OwnerSecret = OwnerSecret([7; 32]);
const OWNER: usize = 0;

fn keyring(role: Role) -> Keyring {
    Keyring {
        owner: SECRET.key_pair().public(),
        key: SECRET.key_chain(0).unwrap().key,
        generation: 0,
        link_editing_key: SECRET.capability(0).editing_key(0),
        capability: (role >= Role::Editor).then_some(SECRET.capability(0).0).into(),
        owner_secret: if role == Role::Owner { RSome(SECRET.0) } else { RNone },
        access_list: RVec::new(),
    }
}

struct TestSession {
    now: Time,
    members: Vec<Access>,
    /// The members whose messages get nowhere, and who hear none.
    cut_off: BTreeSet<usize>,
    loss: f64,
    random: fastrand::Rng,
    /// Every message that has been sent, with its sender's salt.
    recording: Vec<(Salt, Vec<u8>)>,
}

impl TestSession {
    /// A session of the owner and then `guests`, who have all met.
    fn new(guests: &[Role], loss: f64) -> Self {
        let mut session = Self {
            now: Time::default(),
            members: Vec::new(),
            cut_off: BTreeSet::new(),
            loss,
            random: fastrand::Rng::with_seed(1),
            recording: Vec::new(),
        };
        for role in [&[Role::Owner], guests].concat() {
            let newcomer = session.open(keyring(role));
            for other in 0..newcomer {
                session.report(other, Event::PeerJoined, newcomer);
                session.report(newcomer, Event::PeerJoined, other);
            }
        }
        session.run(10);
        session
    }

    fn open(&mut self, keyring: Keyring) -> usize {
        let identity = KeyPair::new(&[self.members.len() as u8; 32]);
        self.members.push(Access::new(self.now, &identity, keyring).unwrap());
        self.members.len() - 1
    }

    fn id(&self, member: usize) -> PeerId {
        peer_id_of(self.members[member].salt())
    }

    fn report(&mut self, to: usize, event: impl Fn(Peer) -> Event, about: usize) {
        let peer = Peer { id: self.id(about), name: "".into() };
        self.members[to].handle_peer(self.now, &event(peer));
    }

    fn run(&mut self, seconds: u32) {
        for _ in 0..seconds * 100 {
            self.now = self.now + Duration::from_millis(10);
            for from in 0..self.members.len() {
                let salt = self.members[from].salt();
                for (to, message) in self.members[from].poll_messages(self.now) {
                    for other in (0..self.members.len()).filter(|other| *other != from) {
                        if to.is_none_or(|to| to == self.id(other))
                            && self.cut_off.is_disjoint(&[from, other].into())
                            && self.random.f64() >= self.loss
                        {
                            self.members[other].handle_message(self.now, salt, &message);
                        }
                    }
                    self.recording.push((salt, message));
                }
            }
        }
    }

    fn set_role(&mut self, member: usize, role: Role) {
        let peer = self.id(member);
        self.members[OWNER].set_role(self.now, peer, role).unwrap();
        self.run(10);
    }

    fn dismiss(&mut self, member: usize) {
        let peer = self.id(member);
        self.members[OWNER].dismiss(self.now, peer).unwrap();
    }

    /// Each member's role, after checking that exactly the editors can sign under the owner's key.
    fn roles(&self) -> Vec<Role> {
        let key = self.members[OWNER].rights().editing_key;
        let role = |member: &Access| {
            let rights = member.rights();
            let can_sign =
                rights.editing_secret.map(|secret| KeyPair::new(&secret).public()) == key;
            assert!(rights.editing_key == key && can_sign == (rights.role >= Role::Editor));
            rights.role
        };
        self.members.iter().map(role).collect()
    }

    fn has_newest_key(&self, member: usize) -> bool {
        self.members[member].keyring().key == self.members[OWNER].keyring().key
    }
}

#[test]
fn roles_change_back_and_forth_despite_loss_and_only_a_demoted_link_is_replaced() {
    use Role::{Editor, Owner, Viewer};
    let mut session = TestSession::new(&[Editor, Editor, Viewer], 0.2);
    assert_eq!(session.roles(), [Owner, Editor, Editor, Viewer]);
    session.set_role(3, Editor);
    assert_eq!(session.roles(), [Owner, Editor, Editor, Editor]);
    assert!(session.members[3].keyring().capability.is_none());
    session.set_role(3, Viewer);
    session.open(keyring(Editor));
    session.run(10);
    assert_eq!(session.roles(), [Owner, Editor, Editor, Viewer, Editor]);
    session.set_role(1, Viewer);
    assert_eq!(session.roles(), [Owner, Viewer, Editor, Viewer, Viewer]);
    assert!(session.members[1].set_role(session.now, PeerId(0), Editor).is_err());
}

#[test]
fn a_promoted_viewer_loses_the_editing_key_on_leaving_and_has_it_again_after_a_time_out() {
    let mut session = TestSession::new(&[Role::Viewer], 0.0);
    session.set_role(1, Role::Editor);
    for (parting, role) in [(Parting::Silence, Role::Editor), (Parting::Goodbye, Role::Viewer)] {
        session.report(OWNER, |peer| Event::PeerLeft(peer, parting), 1);
        session.run(10);
        assert_eq!(session.roles()[1], Role::Viewer);
        session.report(OWNER, Event::PeerJoined, 1);
        session.run(10);
        assert_eq!(session.roles()[1], role);
    }
}

#[test]
fn a_peer_who_was_only_vouched_for_gets_no_newer_key() {
    let mut session = TestSession::new(&[Role::Viewer], 0.0);
    session.dismiss(1);
    let second_id = session.open(keyring(Role::Viewer));
    session.report(OWNER, Event::PeerJoined, second_id);
    session.report(second_id, Event::PeerJoined, OWNER);
    session.run(10);
    assert!(!session.has_newest_key(second_id));
}

#[test]
fn the_new_key_reaches_those_who_stay_and_nobody_who_was_away_or_has_an_old_link() {
    let mut session =
        TestSession::new(&[Role::Editor, Role::Editor, Role::Viewer, Role::Editor], 0.2);
    session.report(OWNER, |peer| Event::PeerLeft(peer, Parting::Silence), 4);
    session.cut_off.insert(2);
    session.dismiss(1);
    session.run(3);
    assert!(!session.members[OWNER].is_settled());
    session.cut_off.clear();
    session.open(keyring(Role::Editor));
    session.run(20);

    assert_eq!(
        [1, 2, 3, 4, 5].map(|member| session.has_newest_key(member)),
        [false, true, true, false, false]
    );
    let replaced = Some(ExclusionCause::LinkReplaced);
    assert_eq!(
        Vec::from_iter(session.members.iter().map(Access::exclusion)),
        [None, Some(ExclusionCause::Dismissed), None, None, replaced, replaced]
    );
    assert_eq!(session.members[2].rights().role, Role::Editor);
    assert!(session.members[OWNER].is_settled());
}

#[test]
fn a_dismissed_member_gets_no_key_by_a_recording_or_in_anothers_name() {
    let mut session = TestSession::new(&[Role::Editor, Role::Viewer], 0.0);
    session.report(OWNER, Event::PeerJoined, 1);
    session.dismiss(1);
    let forged = madake_kit::encoded(&session.members[1].report());
    let stayer = session.members[2].salt();
    session.members[OWNER].handle_message(session.now, stayer, &forged);
    session.run(10);
    for (salt, message) in session.recording.clone() {
        session.members[1].handle_message(session.now, salt, &message);
    }
    assert_eq!([1, 2].map(|member| session.has_newest_key(member)), [false, true]);
    let key = session.members[OWNER].keyring().key;
    assert!(
        session.recording.iter().all(|(_, message)| !message.windows(32).any(|bytes| bytes == key))
    );
}

#[test]
fn a_list_that_the_owner_has_not_signed_is_ignored_and_an_owner_who_forgot_catches_up() {
    let mut session = TestSession::new(&[Role::Editor, Role::Viewer], 0.0);
    let forged = AccessList { serial: 9, dismissed: vec![session.id(1)], ..AccessList::default() };
    let message = madake_kit::encoded(&AccessMessage::List(forged.sign(&KeyPair::new(&[2; 32]))));
    session.members[1].handle_message(session.now, [0; 16], &message);
    assert_eq!(session.members[1].exclusion(), None);

    session.dismiss(2);
    session.run(1);
    session.cut_off.insert(OWNER);
    let resumed = session.open(keyring(Role::Owner));
    session.run(2);
    assert!(session.has_newest_key(resumed));
}

#[test]
fn a_crowd_passes_a_list_on_about_once_in_each_interval() {
    let mut session = TestSession::new(&[Role::Viewer; 40], 0.0);
    session.set_role(1, Role::Editor);
    session.run(60);
    session.recording.clear();
    session.run(120);
    assert!((2..=10).contains(&session.recording.len()), "{}", session.recording.len());
}

#[test]
fn damaged_messages_change_nobodys_rights() {
    let mut session = TestSession::new(&[Role::Viewer], 0.0);
    session.set_role(1, Role::Editor);
    session.set_role(1, Role::Viewer);
    let samples = Vec::from_iter(session.recording.iter().map(|(_, message)| message.clone()));
    let salts = [1, 0].map(|member| session.members[member].salt());
    madake_fuzz::bytes(&samples, 2000, |message| {
        for (member, salt) in session.members.iter_mut().zip(salts) {
            member.handle_message(session.now, salt, message);
        }
        postcard::from_bytes::<AccessMessage>(message).is_ok()
    });
    assert_eq!(session.roles(), [Role::Owner, Role::Viewer]);
}

#[test]
fn keys_and_messages_are_as_released() {
    let mut session = TestSession::new(&[Role::Viewer], 0.0);
    session.set_role(1, Role::Editor);
    let last_of = |tag: u8| {
        session.recording.iter().rev().find(|(_, message)| message[0] == tag).unwrap().1.clone()
    };
    let keyring = keyring(Role::Owner);
    let samples = [
        ("owner", keyring.owner.to_vec()),
        ("first-key", keyring.key.to_vec()),
        ("capability", SECRET.capability(0).0.to_vec()),
        ("editing-key", keyring.link_editing_key.to_vec()),
        ("salt", session.members[1].salt().to_vec()),
        ("inquiry", last_of(0)),
        ("list", last_of(1)),
        ("poll", last_of(2)),
        ("report", last_of(3)),
        ("delivery", last_of(4)),
    ];
    madake_fuzz::pin("src/access/message.pinned", samples);
}
