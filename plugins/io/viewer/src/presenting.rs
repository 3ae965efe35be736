//! Who is presenting, so that everybody looks from their viewpoint. It does no I/O.
//!
//! A presenter repeats its claim, which reaches newcomers too. Each claim has a higher round than any
//! that its maker has heard, and the highest wins.

use madake_module::Time;
use madake_world::PeerId;
use serde::{Deserialize, Serialize};
use std::time::Duration;

pub(crate) const CLAIM_INTERVAL: Duration = Duration::from_secs(1);
/// A presenter who has not been heard for this long has stopped.
const CLAIM_TIMEOUT: Duration = Duration::from_secs(10);

/// A message on [`ChannelId::PRESENTING`](madake_world::transport::ChannelId::PRESENTING).
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Claim {
    round: u32,
    has_ended: bool,
}

#[derive(Clone, Copy)]
struct Presentation {
    presenter: PeerId,
    claim: Claim,
    last_heard: Time,
}

/// The latest presentation, which may have ended.
#[derive(Default)]
pub(crate) struct Presentations(Option<Presentation>);

impl Presentations {
    pub(crate) fn presenter(&self, now: Time) -> Option<PeerId> {
        let is_running = |latest: &Presentation| {
            !latest.claim.has_ended && now.since(latest.last_heard) < CLAIM_TIMEOUT
        };
        self.0.filter(is_running).map(|latest| latest.presenter)
    }

    pub(crate) fn handle_claim(&mut self, now: Time, presenter: PeerId, claim: Claim) {
        let wins = self.0.is_none_or(|latest| {
            let is_later = (claim.round, presenter, claim.has_ended)
                >= (latest.claim.round, latest.presenter, latest.claim.has_ended);
            // A newcomer has not heard the rounds of presentations that are over.
            is_later
                || presenter != latest.presenter
                    && self.presenter(now).is_none()
                    && now.since(latest.last_heard) > CLAIM_INTERVAL
        });
        if wins {
            self.0 = Some(Presentation { presenter, claim, last_heard: now });
        }
    }

    /// Begins or ends our own presentation. Returns the claim to send, if that is a change.
    pub(crate) fn present(&mut self, now: Time, me: PeerId, is_presenting: bool) -> Option<Claim> {
        let round = self.0.map_or(0, |latest| latest.claim.round);
        let claim = match (self.presenter(now) == Some(me), is_presenting) {
            (false, true) => Claim { round: round.saturating_add(1), has_ended: false },
            (true, false) => Claim { round, has_ended: true },
            _ => return None,
        };
        self.0 = Some(Presentation { presenter: me, claim, last_heard: now });
        Some(claim)
    }

    /// The claim to repeat, while we are presenting.
    pub(crate) fn renew(&mut self, now: Time, me: PeerId) -> Option<Claim> {
        let own =
            self.0.as_mut().filter(|latest| latest.presenter == me && !latest.claim.has_ended)?;
        own.last_heard = now;
        Some(own.claim)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ANN: PeerId = PeerId(1);
    const BOB: PeerId = PeerId(2);

    fn at(seconds: u64) -> Time {
        Time::default() + Duration::from_secs(seconds)
    }

    #[test]
    fn of_two_who_begin_at_once_one_presents_and_the_other_can_take_over() {
        let [mut ann, mut bob] = [(); 2].map(|()| Presentations::default());
        let anns = ann.present(at(0), ANN, true).unwrap();
        let bobs = bob.present(at(0), BOB, true).unwrap();
        ann.handle_claim(at(0), BOB, bobs);
        bob.handle_claim(at(0), ANN, anns);
        assert_eq!([&ann, &bob].map(|view| view.presenter(at(0))), [Some(BOB); 2]);
        assert!(ann.renew(at(1), ANN).is_none());
        bob.handle_claim(at(1), ANN, ann.present(at(1), ANN, true).unwrap());
        assert_eq!(bob.presenter(at(1)), Some(ANN));
        assert_eq!(bob.presenter(at(11)), None);
    }

    #[test]
    fn a_late_claim_does_not_revive_a_presentation_and_a_newcomer_can_begin_one() {
        let [mut bob, mut guest, mut newcomer] = [(); 3].map(|()| Presentations::default());
        let begun = bob.present(at(0), BOB, true).unwrap();
        guest.handle_claim(at(1), BOB, bob.present(at(1), BOB, false).unwrap());
        guest.handle_claim(at(3), BOB, begun);
        assert_eq!(guest.presenter(at(3)), None);
        guest.handle_claim(at(3), ANN, newcomer.present(at(3), ANN, true).unwrap());
        assert_eq!(guest.presenter(at(3)), Some(ANN));
    }
}
