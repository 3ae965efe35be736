//! The successor's side of handoffs, with no I/O and no clock: counts what arrives, and gives a
//! receipt once it has every entry and every bundle.

use crate::message::{HandoffMessage, HandoffOutbox};
use madake_module::Time;
use madake_world::{PeerId, bundles::Reference, channels::Delivery};
use std::collections::BTreeMap;
use std::time::Duration;

const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);
/// A handoff that has not ended is refused after this many reports of progress with nothing new. With
/// cells its sender may be no peer of ours, and then we never hear that it has left.
const MAX_IDLE_REPORTS: u32 = 60;

struct IncomingHandoff {
    number: u64,
    /// How many entries and bundles have been accepted.
    received: u64,
    /// How many of the bundles are still being fetched.
    fetching: u64,
    /// How many entries and bundles were sent, once the handoff has ended.
    sent: Option<u64>,
    next_progress: Time,
    /// How many reports of progress have been sent since an entry or a bundle was last received.
    idle_reports: u32,
}

/// A bundle that a peer has handed off, and that the caller must fetch.
pub(crate) struct WantedBundle {
    pub(crate) from: PeerId,
    pub(crate) number: u64,
    pub(crate) reference: Reference,
}

#[derive(Default)]
pub(crate) struct HandoffReceiver {
    incoming: BTreeMap<PeerId, IncomingHandoff>,
    pub(crate) wanted_bundles: Vec<WantedBundle>,
    pub(crate) outbox: HandoffOutbox,
}

impl HandoffReceiver {
    /// Handles `Begin`, `Bundle` and `End`.
    pub(crate) fn handle_message(
        &mut self,
        now: Time,
        from: PeerId,
        number: u64,
        message: HandoffMessage,
    ) {
        let handoff = self.incoming.get_mut(&from).filter(|handoff| handoff.number == number);
        match (message, handoff) {
            (HandoffMessage::Begin, _) => {
                let next_progress = now + PROGRESS_INTERVAL;
                let handoff = IncomingHandoff {
                    number,
                    received: 0,
                    fetching: 0,
                    sent: None,
                    next_progress,
                    idle_reports: 0,
                };
                self.incoming.insert(from, handoff);
            }
            (HandoffMessage::Bundle(reference), Some(handoff)) => {
                handoff.fetching += 1;
                handoff.idle_reports = 0;
                self.wanted_bundles.push(WantedBundle { from, number, reference });
            }
            (HandoffMessage::End(sent), Some(handoff)) => handoff.sent = Some(sent),
            _ => {}
        }
    }

    /// Counts an entry of a peer's handoff that has been merged.
    pub(crate) fn count_entry(&mut self, from: PeerId) {
        if let Some(handoff) = self.incoming.get_mut(&from) {
            handoff.received += 1;
            handoff.idle_reports = 0;
        }
    }

    /// Records the end of the fetch of a wanted bundle.
    pub(crate) fn handle_fetched(&mut self, from: PeerId, number: u64, is_held: bool) {
        if let Some(handoff) =
            self.incoming.get_mut(&from).filter(|handoff| handoff.number == number)
        {
            handoff.fetching = handoff.fetching.saturating_sub(1);
            handoff.received += u64::from(is_held);
        }
    }

    pub(crate) fn handle_peer_left(&mut self, peer: PeerId) {
        self.incoming.remove(&peer);
    }

    /// Answers the handoffs that are complete, and reports progress on the others. A participant
    /// that `is_leaving` gives no receipt.
    pub(crate) fn handle_time(&mut self, now: Time, is_leaving: bool) {
        self.incoming.retain(|peer, handoff| {
            let is_over = match handoff.sent {
                Some(_) => handoff.fetching == 0,
                None => handoff.idle_reports >= MAX_IDLE_REPORTS,
            };
            if is_leaving || is_over {
                let is_whole = !is_leaving && handoff.sent == Some(handoff.received);
                let answer =
                    if is_whole { HandoffMessage::Receipt } else { HandoffMessage::Refusal };
                self.outbox.push((Delivery::ReliableTo(*peer), handoff.number, answer));
                return false;
            }
            if handoff.next_progress <= now {
                handoff.next_progress = now + PROGRESS_INTERVAL;
                handoff.idle_reports += 1;
                self.outbox.push((
                    Delivery::ReliableTo(*peer),
                    handoff.number,
                    HandoffMessage::Progress,
                ));
            }
            true
        });
    }

    pub(crate) fn deadline(&self) -> Option<Time> {
        self.incoming.values().map(|handoff| handoff.next_progress).min()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_handoff_whose_sender_has_fallen_silent_is_refused_and_forgotten() {
        let mut receiver = HandoffReceiver::default();
        receiver.handle_message(Time::default(), PeerId(1), 7, HandoffMessage::Begin);
        while let Some(now) = receiver.deadline() {
            receiver.handle_time(now, false);
            assert!(receiver.outbox.len() <= MAX_IDLE_REPORTS as usize + 1);
        }
        let refusal = (Delivery::ReliableTo(PeerId(1)), 7, HandoffMessage::Refusal);
        assert_eq!(receiver.outbox.last(), Some(&refusal));
    }
}
