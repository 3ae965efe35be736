//! The chat's protocol, with no I/O. Each line is broadcast once, and anti-entropy brings it to
//! whoever has missed it. The specification is `docs/protocols/voice-and-chat.md`.

use crate::history::History;
use crate::line::{Line, as_plain_text, text_of};
use madake_kit::{LeakyBucket, Trickle};
use madake_module::{Result, Time};
use madake_world::PeerId;
use madake_world::channels::{Delivery, Event, Peer};
use madake_world::chat::ChatEvent;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::time::Duration;

/// One may write a line a second, and a hundred in advance.
const LINE_COST: Duration = Duration::from_secs(1);
const OWN_BURST: Duration = Duration::from_secs(100);
/// A peer is allowed more than one allows oneself, since the network may bunch its lines.
const PEER_BURST: Duration = Duration::from_secs(200);
/// An answer may be large, so a peer is allowed a request every ten seconds, and six in advance.
const REQUEST_COST: Duration = Duration::from_secs(10);
const REQUEST_BURST: Duration = Duration::from_secs(60);
/// A peer that owes an answer is not asked again for this long.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(60);
/// An answer that takes longer than this may be refused.
const MAX_ANSWER_DELAY: Duration = Duration::from_secs(600);
const MIN_REQUEST_INTERVAL: Duration = Duration::from_secs(1);
/// How often idle peers are forgotten. Some senders are heard after they have left, and with cells some
/// never join or leave at all.
const SWEEP_INTERVAL: Duration = Duration::from_secs(60);
/// The shortest interval of the timer for summaries.
const MIN_SUMMARY_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Message {
    Said(Line),
    /// The root hash of the sender's history.
    Summary(u64),
    /// The hash of each author's lines in the sender's history.
    Request(BTreeMap<PeerId, u64>),
    Answer(Vec<Line>),
}

#[derive(Default)]
struct PeerState {
    lines: LeakyBucket,
    /// Limits the requests both to and from the peer.
    requests: LeakyBucket,
    /// When the peer was sent a request that it has not answered.
    asked: Option<Time>,
}

impl PeerState {
    /// Whether the peer owes no answer and has its whole allowance, as a new peer does.
    fn is_idle(&self, now: Time) -> bool {
        !self.lines.exceeds(now, Duration::ZERO)
            && !self.requests.exceeds(now, Duration::ZERO)
            && self.asked.is_none_or(|asked| now.since(asked) >= MAX_ANSWER_DELAY)
    }
}

/// The greatest Lamport clock that is accepted. No honest one comes near it, and it keeps rising, so
/// nobody can write a line that every later one would be sorted before.
fn max_clock(unix_seconds: u64) -> u64 {
    unix_seconds.saturating_mul(1000).max(u32::MAX.into())
}

pub(crate) struct Replica {
    me: Peer,
    pub(crate) history: History,
    trickle: Trickle,
    own_lines: LeakyBucket,
    peers: BTreeMap<PeerId, PeerState>,
    next_request: Time,
    next_sweep: Time,
    pub(crate) outbox: Vec<(Delivery, Message)>,
    pub(crate) events: Vec<ChatEvent>,
}

impl Replica {
    pub(crate) fn new(now: Time, me: Peer, history: History) -> Self {
        let event = |line: &Line| ChatEvent { message: line.into(), is_history: true };
        Self {
            events: history.lines().into_iter().map(event).collect(),
            trickle: Trickle::new(now, me.id.0),
            me,
            history,
            own_lines: LeakyBucket::default(),
            peers: BTreeMap::new(),
            next_request: now,
            next_sweep: now,
            outbox: Vec::new(),
        }
    }

    pub(crate) fn say(&mut self, now: Time, unix_seconds: u64, typed: &str) -> Result<()> {
        let text = text_of(typed)?;
        if !self.own_lines.admit(now, LINE_COST, OWN_BURST) {
            return Err("you are writing too fast; wait a second".into());
        }
        let clock = self.history.next_clock();
        let name = as_plain_text(&self.me.name);
        let line = Line { clock, unix_seconds, author: self.me.id, name, text };
        self.outbox.push((Delivery::Reliable, Message::Said(line.clone())));
        self.merge(vec![line], false);
        Ok(())
    }

    pub(crate) fn handle_event(&mut self, now: Time, event: &Event) {
        match event {
            Event::PeerJoined(_) => self.trickle.reset(now, MIN_SUMMARY_INTERVAL),
            Event::PeerLeft(peer, _) => _ = self.peers.remove(&peer.id),
            Event::Gap(..) => {}
        }
    }

    pub(crate) fn handle_message(
        &mut self,
        now: Time,
        unix_seconds: u64,
        from: PeerId,
        message: Message,
    ) {
        if now >= self.next_sweep {
            self.next_sweep = now + SWEEP_INTERVAL;
            self.peers.retain(|_, peer| !peer.is_idle(now));
        }
        let peer = self.peers.entry(from).or_default();
        let is_plausible = |line: &Line| line.clock <= max_clock(unix_seconds);
        match message {
            Message::Said(line) => {
                if line.author == from
                    && is_plausible(&line)
                    && peer.lines.admit(now, LINE_COST, PEER_BURST)
                {
                    self.merge(vec![line], false);
                }
            }
            Message::Summary(hash) if hash == self.history.root_hash() => self.trickle.suppress(),
            Message::Summary(_) => {
                self.trickle.reset(now, MIN_SUMMARY_INTERVAL);
                if now >= self.next_request
                    && peer.asked.is_none_or(|asked| now.since(asked) >= ANSWER_TIMEOUT)
                    && peer.requests.admit(now, REQUEST_COST, REQUEST_BURST)
                {
                    self.next_request = now + MIN_REQUEST_INTERVAL;
                    peer.asked = Some(now);
                    let request = Message::Request(self.history.author_hashes());
                    self.outbox.push((Delivery::ReliableTo(from), request));
                }
            }
            Message::Request(hashes) => {
                if peer.requests.admit(now, REQUEST_COST, REQUEST_BURST) {
                    let answer = Message::Answer(self.history.lines_unlike(&hashes));
                    self.outbox.push((Delivery::ReliableTo(from), answer));
                }
            }
            Message::Answer(mut lines) => {
                if peer.asked.take().is_some() {
                    lines.retain(is_plausible);
                    self.merge(lines, true);
                }
            }
        }
    }

    /// Sends a summary if one is due, and returns when to call again. With no history, nothing is ever due.
    pub(crate) fn handle_time(&mut self, now: Time) -> Option<Time> {
        if self.history.is_empty() {
            return None;
        }
        if self.trickle.poll(now) {
            self.outbox.push((Delivery::Unreliable, Message::Summary(self.history.root_hash())));
        }
        Some(self.trickle.deadline())
    }

    fn merge(&mut self, lines: Vec<Line>, is_history: bool) {
        for line in self.history.merge(lines) {
            self.events.push(ChatEvent { message: (&line).into(), is_history });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn senders_who_never_leave_are_forgotten() {
        let mut now = Time::default();
        let me = Peer { id: PeerId(0), name: "host".into() };
        let mut replica = Replica::new(now, me, History::default());
        for sender in 1..1000 {
            now = now + Duration::from_secs(10);
            replica.handle_message(now, 0, PeerId(sender), Message::Summary(1));
        }
        assert!(replica.peers.len() < 70);
    }
}
