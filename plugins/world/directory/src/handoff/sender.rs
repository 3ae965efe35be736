//! The giving side of a handoff, with no I/O and no clock: finds a successor, and awaits its receipt.

use crate::message::{HandoffMessage, HandoffOutbox};
use madake_module::Time;
use madake_world::{PeerId, channels::Delivery};
use std::collections::BTreeSet;
use std::time::Duration;
use tracing::debug;

/// A handoff begins this long after the last edit, so that a drag has only one.
const EDIT_DEBOUNCE: Duration = Duration::from_secs(1);
/// The wait before a handoff that has failed is tried again, unless a peer joins.
const RETRY_DELAY: Duration = Duration::from_secs(30);
const REQUEST_INTERVAL: Duration = Duration::from_millis(200);
/// How many peers are asked at a time when leaving. Otherwise it is one.
const LEAVING_FANOUT: usize = 8;
/// If the successor says nothing for this long, another is sought.
const SUCCESSOR_TIMEOUT: Duration = Duration::from_secs(3);
/// A handoff is given up when no peer has offered, or reported progress, for this long.
const STALL_TIMEOUT: Duration = Duration::from_secs(5);
/// Both timeouts grow by their own length for every this many peers. A crowd takes longer to ask, and
/// its members may all be handing off to one successor.
const PEERS_PER_TIMEOUT: u32 = 10;
/// Leaving takes no longer than this, however large the bundles are.
const MAX_LEAVING_TIME: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Default)]
enum HandoffPhase {
    #[default]
    Idle,
    Scheduled(Time),
    Searching {
        next_request: Time,
    },
    AwaitingReceipt {
        successor: PeerId,
        timeout: Time,
    },
}

#[derive(Default)]
pub(crate) struct HandoffSender {
    phase: HandoffPhase,
    /// The number of the present handoff. Answers to any other are ignored.
    number: u64,
    /// The present peers, in the order in which they joined. The earliest are the likeliest to stay.
    peers: Vec<PeerId>,
    /// The peers that have refused since this handoff was begun.
    refusers: BTreeSet<PeerId>,
    /// How many requests the search has sent, which rotates it through the peers.
    requests: usize,
    stall_deadline: Time,
    /// When leaving is given up. `None` unless we are leaving.
    leaving_deadline: Option<Time>,
    /// When another handoff is due, because of an edit during this one.
    next_due: Option<Time>,
    pub(crate) outbox: HandoffOutbox,
}

impl HandoffSender {
    pub(crate) fn is_leaving(&self) -> bool {
        self.leaving_deadline.is_some()
    }

    /// Whether we are leaving, and have nothing more to wait for.
    pub(crate) fn may_leave(&self) -> bool {
        self.is_leaving() && matches!(self.phase, HandoffPhase::Idle)
    }

    /// Schedules a handoff, because there is work that nobody else has confirmed.
    pub(crate) fn schedule(&mut self, now: Time) {
        match self.phase {
            _ if self.is_leaving() => {}
            HandoffPhase::Idle | HandoffPhase::Scheduled(_) => {
                self.phase = HandoffPhase::Scheduled(now + EDIT_DEBOUNCE)
            }
            _ => self.next_due = Some(now + EDIT_DEBOUNCE),
        }
    }

    /// Begins the last handoff, if there is anything to hand off.
    pub(crate) fn leave(&mut self, now: Time, is_needed: bool) {
        self.leaving_deadline = Some(now + MAX_LEAVING_TIME);
        self.phase = if is_needed { HandoffPhase::Scheduled(now) } else { HandoffPhase::Idle };
    }

    pub(crate) fn handle_peer_joined(&mut self, peer: PeerId) {
        self.peers.push(peer);
    }

    pub(crate) fn handle_peer_left(&mut self, now: Time, peer: PeerId) {
        self.peers.retain(|present| *present != peer);
        if self.is_successor(peer) {
            self.search(now);
        }
    }

    /// Accepts a peer's offer if a successor is wanted. If so, the caller must send the handoff.
    pub(crate) fn handle_offer(&mut self, now: Time, from: PeerId, number: u64) -> bool {
        if number != self.number || !matches!(self.phase, HandoffPhase::Searching { .. }) {
            return false;
        }
        self.await_receipt(now, from);
        true
    }

    /// Handles any other answer. Returns whether it is the receipt for the present handoff.
    pub(crate) fn handle_answer(
        &mut self,
        now: Time,
        from: PeerId,
        number: u64,
        answer: &HandoffMessage,
    ) -> bool {
        match answer {
            _ if number != self.number => {}
            HandoffMessage::Progress if self.is_successor(from) => self.await_receipt(now, from),
            HandoffMessage::Receipt if self.is_successor(from) => {
                debug!(successor = %from, "a peer has confirmed our changes");
                self.finish(None);
                return true;
            }
            HandoffMessage::Refusal => {
                self.refusers.insert(from);
                if self.is_successor(from) {
                    self.search(now);
                }
            }
            _ => {}
        }
        false
    }

    /// Runs the timers. Call this after any other input, and at `deadline`.
    pub(crate) fn handle_time(&mut self, now: Time) {
        match self.phase {
            HandoffPhase::Idle => return,
            HandoffPhase::Scheduled(due) if now < due => return,
            HandoffPhase::Scheduled(_) => {
                self.refusers.clear();
                self.requests = 0;
                self.stall_deadline = now + self.scaled(STALL_TIMEOUT);
                self.search(now);
            }
            HandoffPhase::AwaitingReceipt { timeout, .. } if timeout <= now => self.search(now),
            HandoffPhase::AwaitingReceipt { .. } | HandoffPhase::Searching { .. } => {}
        }
        let has_candidates = self.peers.iter().any(|peer| !self.refusers.contains(peer));
        if !has_candidates || self.give_up_time() <= now {
            debug!(peers = self.peers.len(), "no peer has confirmed our changes");
            self.finish((!self.peers.is_empty()).then_some(now + RETRY_DELAY));
        } else if matches!(self.phase, HandoffPhase::Searching { next_request } if next_request <= now)
        {
            self.send_requests();
            self.phase = HandoffPhase::Searching { next_request: now + REQUEST_INTERVAL };
        }
    }

    pub(crate) fn deadline(&self) -> Option<Time> {
        match self.phase {
            HandoffPhase::Idle => None,
            HandoffPhase::Scheduled(due) => Some(due),
            HandoffPhase::Searching { next_request: time }
            | HandoffPhase::AwaitingReceipt { timeout: time, .. } => {
                Some(time.min(self.give_up_time()))
            }
        }
    }

    fn scaled(&self, timeout: Duration) -> Duration {
        timeout * (1 + self.peers.len() as u32 / PEERS_PER_TIMEOUT)
    }

    fn give_up_time(&self) -> Time {
        self.leaving_deadline.map_or(self.stall_deadline, |end| end.min(self.stall_deadline))
    }

    fn is_successor(&self, peer: PeerId) -> bool {
        matches!(self.phase, HandoffPhase::AwaitingReceipt { successor, .. } if successor == peer)
    }

    fn search(&mut self, now: Time) {
        self.number += 1;
        self.phase = HandoffPhase::Searching { next_request: now };
    }

    fn await_receipt(&mut self, now: Time, successor: PeerId) {
        self.phase = HandoffPhase::AwaitingReceipt {
            successor,
            timeout: now + self.scaled(SUCCESSOR_TIMEOUT),
        };
        self.stall_deadline = now + self.scaled(STALL_TIMEOUT);
    }

    fn send_requests(&mut self) {
        let candidates =
            Vec::from_iter(self.peers.iter().filter(|peer| !self.refusers.contains(peer)));
        let fanout = if self.is_leaving() { LEAVING_FANOUT } else { 1 };
        for _ in 0..fanout.min(candidates.len()) {
            let peer = *candidates[self.requests % candidates.len()];
            self.outbox.push((Delivery::UnreliableTo(peer), self.number, HandoffMessage::Request));
            self.requests += 1;
        }
    }

    fn finish(&mut self, retry: Option<Time>) {
        let next = self.next_due.take().or(retry).filter(|_| !self.is_leaving());
        self.phase = next.map_or(HandoffPhase::Idle, HandoffPhase::Scheduled);
    }
}
