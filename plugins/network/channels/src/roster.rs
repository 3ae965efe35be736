//! Who is out there. A sender is believed only once it has answered a challenge of ours, so a
//! recording of a session cannot be played to a newcomer.

use crate::clock::PeerClock;
use crate::incoming::Incoming;
use crate::seal::{ReplayWindow, Secret, SenderKey};
use crate::wire::{Frame, Header, Lane, Salt, peer_of};
use madake_module::Time;
use madake_world::PeerId;
use madake_world::channels::Peer;
use std::collections::BTreeMap;
use std::time::Duration;

/// Those who have left are remembered too, until their places are needed.
const MAX_SENDERS: usize = 4096;
const MAX_NAME_CHARACTERS: usize = 64;
const SILENCE: Duration = Duration::from_secs(10);
/// A goodbye can overtake the last messages, which travel on other channels.
const LINGER: Duration = Duration::from_millis(100);
const CHALLENGE_INTERVAL: Duration = Duration::from_millis(50);

pub(crate) fn shorten(name: &str) -> String {
    name.chars().take(MAX_NAME_CHARACTERS).collect()
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Standing {
    Stranger {
        nonce: u64,
        challenged: Option<Time>,
    },
    Present,
    Leaving {
        since: Time,
    },
    /// It fell silent, and may come back.
    Away,
    Gone,
}

pub(crate) struct Sender {
    salt: Salt,
    key: SenderKey,
    window: ReplayWindow,
    standing: Standing,
    last_heard: Time,
    pub(crate) peer: Peer,
    pub(crate) clock: PeerClock,
    pub(crate) streams: BTreeMap<Lane, Incoming>,
}

impl Sender {
    pub(crate) fn is_present(&self) -> bool {
        matches!(self.standing, Standing::Present | Standing::Leaving { .. })
    }

    /// Whether it was away, and is now present again.
    pub(crate) fn come_back(&mut self) -> bool {
        let was_away = self.standing == Standing::Away;
        if was_away {
            self.standing = Standing::Present;
        }
        was_away
    }

    pub(crate) fn poll_challenge(&mut self, now: Time) -> Option<Frame<'static>> {
        let Standing::Stranger { nonce, challenged } = &mut self.standing else { return None };
        challenged.is_none_or(|last| now.since(last) >= CHALLENGE_INTERVAL).then(|| {
            *challenged = Some(now);
            Frame::Challenge { to: self.peer.id, nonce: *nonce }
        })
    }

    /// Whether this answer, in the datagram numbered `counter`, makes a stranger present.
    pub(crate) fn handle_answer(&mut self, answer: u64, name: &str, counter: u64) -> bool {
        let is_proof = matches!(self.standing, Standing::Stranger { nonce, .. } if nonce == answer);
        if is_proof {
            self.standing = Standing::Present;
            self.peer.name = shorten(name).into();
            self.window.refuse_before(counter);
        }
        is_proof
    }

    pub(crate) fn handle_goodbye(&mut self, now: Time) {
        if self.standing == Standing::Present {
            self.standing = Standing::Leaving { since: now };
        }
    }

    /// When it will count as having left, unless it is heard from.
    pub(crate) fn departure(&self) -> Option<Time> {
        match self.standing {
            Standing::Present => Some(self.last_heard + SILENCE),
            Standing::Leaving { since } => Some(since + LINGER),
            _ => None,
        }
    }

    pub(crate) fn depart(&mut self) {
        let was_silent = self.standing == Standing::Present;
        self.standing = if was_silent { Standing::Away } else { Standing::Gone };
        self.streams.values_mut().for_each(Incoming::rest);
    }
}

pub(crate) struct Roster {
    secret: Secret,
    senders: BTreeMap<PeerId, Sender>,
    /// A counter is fresh enough, because an answer also names our run, which is random.
    last_nonce: u64,
}

impl Roster {
    pub(crate) fn new(secret: Secret) -> Self {
        Self { secret, senders: BTreeMap::new(), last_nonce: 0 }
    }

    /// The sender and the frames of a datagram that is authentic and has not been seen before.
    pub(crate) fn open<'a>(
        &mut self,
        now: Time,
        header: &Header,
        clear: &[u8],
        sealed: &'a mut [u8],
    ) -> Option<(PeerId, &'a [u8])> {
        let id = peer_of(header.salt);
        let frames = match self.senders.get(&id) {
            Some(known) if known.salt != header.salt => return None,
            Some(known) => known.key.open(header, clear, sealed)?,
            None => {
                let key = self.secret.sender_key(header.salt);
                let frames = key.open(header, clear, sealed)?;
                self.enrol(header.salt, key)?;
                frames
            }
        };
        let sender = self.senders.get_mut(&id)?;
        sender.window.admit(header.counter).then(|| sender.last_heard = now)?;
        Some((id, frames))
    }

    fn enrol(&mut self, salt: Salt, key: SenderKey) -> Option<()> {
        if self.senders.len() >= MAX_SENDERS {
            let absent = self.senders.values().filter(|sender| !sender.is_present());
            let longest_absent = absent.min_by_key(|sender| sender.last_heard)?.peer.id;
            self.senders.remove(&longest_absent);
        }
        self.last_nonce += 1;
        let sender = Sender {
            salt,
            key,
            window: ReplayWindow::default(),
            standing: Standing::Stranger { nonce: self.last_nonce, challenged: None },
            last_heard: Time::default(),
            peer: Peer { id: peer_of(salt), name: Default::default() },
            clock: PeerClock::default(),
            streams: BTreeMap::new(),
        };
        self.senders.insert(sender.peer.id, sender);
        Some(())
    }

    pub(crate) fn get(&self, id: PeerId) -> Option<&Sender> {
        self.senders.get(&id)
    }

    pub(crate) fn get_mut(&mut self, id: PeerId) -> Option<&mut Sender> {
        self.senders.get_mut(&id)
    }

    pub(crate) fn present(&self) -> impl Iterator<Item = &Sender> {
        self.senders.values().filter(|sender| sender.is_present())
    }

    pub(crate) fn all_mut(&mut self) -> impl Iterator<Item = &mut Sender> {
        self.senders.values_mut()
    }
}
