//! How an object changes hands: a user takes it, its owner hands it over, or its owner goes and
//! somebody adopts it.

use super::Replica;
use crate::entry::{Claim, DirectoryEntry};
use madake_module::{Result, Time};
use madake_world::directory::Grip;
use madake_world::{PeerId, directory::ObjectId};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

/// How long an owner that we have not met has to show itself before its objects are adopted.
const ADOPTION_TIMEOUT: Duration = Duration::from_secs(3);
/// Peers look for orphans in the order of their ids, so that they seldom adopt the same one.
const ADOPTION_DELAY_PER_RANK: Duration = Duration::from_millis(400);
const MAX_RANK: usize = 8;

pub(super) struct OwnershipTracker {
    /// The objects whose modules run here. We own no others.
    running: BTreeSet<ObjectId>,
    /// Whose objects the heir adopts at once: those who were seen to leave, or nobody's.
    vacancies: BTreeSet<Option<PeerId>>,
    /// When to adopt, heir or not, the objects of each owner who is absent.
    sweeps: BTreeMap<Option<PeerId>, Time>,
    /// Our offers, each with when it lapses.
    offers: BTreeSet<(Time, ObjectId, Claim)>,
}

impl Default for OwnershipTracker {
    fn default() -> Self {
        let (running, sweeps, offers) = Default::default();
        Self { running, vacancies: [None].into(), sweeps, offers }
    }
}

impl OwnershipTracker {
    pub(super) fn note_arrival(&mut self, peer: PeerId) {
        self.vacancies.remove(&Some(peer));
        self.sweeps.remove(&Some(peer));
    }

    pub(super) fn note_departure(&mut self, peer: PeerId) {
        self.vacancies.insert(Some(peer));
    }

    pub(super) fn deadline(&self) -> Option<Time> {
        self.sweeps.values().chain(self.offers.first().map(|(lapse, ..)| lapse)).min().copied()
    }
}

impl Replica {
    pub(crate) fn claim(&mut self, id: ObjectId, grip: Grip) -> Result<()> {
        self.open_claim(id).map(|old| self.publish_claim(id, old.taken_by(self.me, grip)))
    }

    /// It counts as no action, so a peer that does it because it is cut off outweighs nobody's work.
    pub(crate) fn take_over(&mut self, id: ObjectId) -> Result<()> {
        self.open_claim(id).map(|old| self.publish_claim(id, old.seized_by(self.me)))
    }

    /// The present claim, unless it keeps us out.
    fn open_claim(&self, id: ObjectId) -> Result<Claim> {
        let old = self.entry(id)?.claim;
        if !self.may_own(id, self.me) {
            return Err("it is somebody else's avatar or tool, which only they can move".into());
        }
        if old.grip != Grip::None && old.owner != Some(self.me) && self.is_present(old.owner) {
            return Err("somebody else is holding it; try again when they let go".into());
        }
        Ok(old)
    }

    pub(crate) fn offer(&mut self, id: ObjectId, peer: PeerId, lapse: Time) -> Result<()> {
        let old = self.entry(id)?.claim;
        if old.owner != Some(self.me) || peer == self.me {
            return Err("only an object's owner can pass it on, and only to somebody else".into());
        }
        if !self.may_own(id, peer) {
            return Err("an avatar stays with its participant".into());
        }
        let offer = Claim { offered_to: Some(peer), ..old.passed_to(old.owner) };
        self.ownership.offers.insert((lapse, id, offer));
        self.publish_claim(id, offer);
        Ok(())
    }

    pub(crate) fn set_running(&mut self, now: Time, id: ObjectId, is_running: bool) {
        let is_running = is_running && self.may_own(id, self.me);
        let running = &mut self.ownership.running;
        if is_running {
            running.insert(id)
        } else {
            running.remove(&id)
        };
        let Some(claim) = self.claim_to(id) else { return };
        match claim.owner {
            Some(owner) if !is_running && owner == self.me => {
                self.publish_claim(id, claim.passed_to(None))
            }
            None if is_running && self.snapshot.has_joined() && self.rank() == 0 => {
                self.publish_claim(id, claim.passed_to(Some(self.me)))
            }
            _ => self.review_claim(now, id),
        }
    }

    /// For an object that goes on to another cell. Returns whether it was running.
    pub(crate) fn stop_running(&mut self, id: ObjectId) -> bool {
        self.ownership.running.remove(&id)
    }

    /// Accepts an offer to us, and sees to an object whose owner is not here.
    pub(super) fn review_claim(&mut self, now: Time, id: ObjectId) {
        let Some(claim) = self.claim_to(id).filter(|_| self.ownership.running.contains(&id)) else {
            return;
        };
        if claim.offered_to == Some(self.me) {
            self.publish_claim(id, claim.passed_to(Some(self.me)));
        } else if !self.is_present(claim.owner) {
            self.ownership.vacancies.extend(claim.owner.is_none().then_some(None));
            self.sweep_later(now, claim.owner);
        }
    }

    pub(super) fn settle_ownership(&mut self, now: Time) {
        while self.ownership.offers.first().is_some_and(|(lapse, ..)| *lapse <= now)
            && let Some((_, id, offer)) = self.ownership.offers.pop_first()
        {
            if self.claim_to(id) == Some(offer) {
                self.publish_claim(id, offer.seized_by(self.me));
            }
        }
        self.adopt(now);
    }

    /// The heir is the present peer with the least id, which needs no discussion. What it leaves,
    /// because it cannot run it or has gone too, anyone takes a little later.
    fn adopt(&mut self, now: Time) {
        let vacancies = std::mem::take(&mut self.ownership.vacancies);
        let due = self.ownership.sweeps.extract_if(.., |_, time| *time <= now);
        let mut absent = BTreeSet::from_iter(due.map(|(owner, _)| owner));
        vacancies.iter().for_each(|owner| self.sweep_later(now, *owner));
        absent.extend(vacancies.into_iter().filter(|_| self.rank() == 0));
        if absent.is_empty() {
            return;
        }
        let claims =
            self.ownership.running.iter().filter_map(|id| Some((*id, self.claim_to(*id)?)));
        for (id, claim) in
            claims.filter(|(_, claim)| absent.contains(&claim.owner)).collect::<Vec<_>>()
        {
            self.publish_claim(id, claim.passed_to(Some(self.me)));
        }
    }

    fn sweep_later(&mut self, now: Time, owner: Option<PeerId>) {
        let time = now + ADOPTION_TIMEOUT + ADOPTION_DELAY_PER_RANK * self.rank() as u32;
        self.ownership.sweeps.entry(owner).or_insert(time);
    }

    fn rank(&self) -> usize {
        self.present.range(..self.me).take(MAX_RANK).count()
    }

    fn is_present(&self, owner: Option<PeerId>) -> bool {
        owner.is_some_and(|owner| self.present.contains(&owner))
    }

    fn may_own(&self, id: ObjectId, peer: PeerId) -> bool {
        let description = self.entry(id).ok().and_then(|entry| entry.description.as_ref());
        description.and_then(|it| it.belongs_to.into_option()).is_none_or(|only| only == peer)
    }

    fn claim_to(&self, id: ObjectId) -> Option<Claim> {
        self.entry(id).ok().map(|entry| entry.claim)
    }

    fn publish_claim(&mut self, id: ObjectId, claim: Claim) {
        // A claim to a known object is past no limit.
        let _ = self.change(id, DirectoryEntry { claim, ..self.blank(id) });
    }
}
