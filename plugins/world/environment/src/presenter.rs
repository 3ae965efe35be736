//! Passes one object's visual changes to the scene.
//!
//! An object always runs in the present. Local lag and the synchronisation method `none` change
//! only what is shown of it, so they work with every object's protocol.

use crate::{latency::SendTime, services::Services};
use madake_module::{Result, Time};
use madake_world::directory::{Description, ObjectId};
use madake_world::scene::Change;
use madake_world::{Lag, Motion, Part, Pose, asa::Method};
use std::collections::{BTreeMap, VecDeque};

/// The limit on the changes that local lag holds back for one object. Beyond it, the oldest are
/// shown early.
const MAX_DELAYED_CHANGES: usize = 16_384;
/// Two poses that are closer than this, in metres and in radians, differ only by rounding.
const POSE_EPSILON: f64 = 1e-6;

/// Applies local lag, and the method `none`, to one object's changes.
pub(crate) struct Presenter {
    id: ObjectId,
    lag: Lag,
    /// The motion of each part that was moving when it was last set, without the lag applied.
    moving: BTreeMap<Part, Box<Motion>>,
    /// The changes that local lag holds back, in order, each with the time at which to show it.
    delayed: VecDeque<(Time, Part, Change)>,
    /// For the method `none`: each part's motion as the object set it, and the send time of the
    /// message that caused it.
    received: BTreeMap<Part, (Motion, SendTime)>,
}

impl Presenter {
    pub(crate) fn new(id: ObjectId) -> Self {
        Self {
            id,
            lag: Lag::default(),
            moving: BTreeMap::new(),
            delayed: VecDeque::new(),
            received: BTreeMap::new(),
        }
    }

    /// Resets the object in the scene to a body with no shape, at rest in `pose`.
    pub(crate) fn clear(
        &mut self,
        services: &Services,
        description: &Description,
        pose: Pose,
    ) -> Result<()> {
        *self = Self::new(self.id);
        services.scene.change(self.id, Part::BODY, Change::Remove)?;
        // An object that a bridge imports belongs to the bridge's participant, but is shown as part
        // of the world.
        let is_personal = description.belongs_to.is_some() && description.foreign_id.is_none();
        let identity = Change::Identity {
            name: description.name.clone(),
            avatar_of: description.avatar_of(),
            is_personal,
        };
        services.scene.change(self.id, Part::BODY, identity)?;
        services.scene.change(self.id, Part::BODY, Change::Start(description.pose))?;
        services.scene.change(self.id, Part::BODY, Change::Motion(Motion::still(pose)))
    }

    pub(crate) fn lag(&self) -> Lag {
        self.lag
    }

    /// Changes the local lag. `from` is the time, on the local clock, at which the owner chose it.
    pub(crate) fn set_lag(&mut self, services: &Services, lag: Lag, from: Time) -> Result<()> {
        if std::mem::replace(&mut self.lag, lag) == lag {
            return Ok(());
        }
        // Changes that were delayed under a longer lag must not hold up later changes.
        for (due, ..) in &mut self.delayed {
            *due = (from + lag.duration()).min(*due);
        }
        for (part, motion) in self.moving.clone() {
            self.schedule(services, from, part, Change::Motion(*motion))?;
        }
        Ok(())
    }

    pub(crate) fn is_moving(&self, now: Time) -> bool {
        self.moving.values().any(|motion| !motion.uncorrected().rests_from(now))
    }

    /// The parts whose motions may not have ended.
    pub(crate) fn moving_parts(&self) -> Vec<Part> {
        self.moving.keys().copied().collect()
    }

    /// A part's latest motion, even if local lag has not yet let it into the scene.
    pub(crate) fn motion(&self, services: &Services, part: Part) -> Result<Option<Motion>> {
        let delayed = self.delayed.iter().rev().find_map(|(_, of, change)| match change {
            Change::Motion(motion) if *of == part => Some(*motion),
            _ => None,
        });
        let shown = services.scene.motion(self.id, part)?.into_option();
        Ok(self.moving.get(&part).map(|motion| **motion).or(delayed).or(shown))
    }

    /// Whether a resting pose may bypass this presenter: it would be shown at once, and would
    /// change no state here.
    pub(crate) fn shows_directly(&self, services: &Services) -> bool {
        let is_idle = self.delayed.is_empty() && self.moving.is_empty();
        is_idle && self.lag == Lag::default() && services.latency.method != Method::None
    }

    /// Shows a change, at once or after the local lag. `cause` is the send time of the remote
    /// message that caused the change, or `None` if the cause is local.
    pub(crate) fn show(
        &mut self,
        services: &Services,
        cause: Option<SendTime>,
        part: Part,
        mut change: Change,
    ) -> Result<()> {
        let now = services.host.now();
        let happened = cause.map_or(now, |cause| cause.sent);
        let is_tracked = matches!(change, Change::Motion(_) | Change::Remove);
        if !is_tracked && self.delayed.is_empty() && happened + self.lag.duration() <= now {
            return services.scene.change(self.id, part, change);
        }
        // The scene checks every change, but a change that is stored here must be checked first.
        change.check()?;
        if let Change::Motion(motion) = &mut change {
            if services.latency.method == Method::None {
                *motion = self.replay(services, cause, part, *motion)?;
            }
            if motion.rests_from(now) {
                self.moving.remove(&part);
            } else {
                **self.moving.entry(part).or_default() = *motion;
            }
        } else if let Change::Remove = change {
            self.moving.remove(&part);
            self.received.remove(&part);
        }
        let shown = self.schedule(services, happened, part, change);
        if shown.is_err() {
            self.moving.remove(&part);
        }
        shown
    }

    pub(crate) fn next_deadline(&self) -> Option<Time> {
        self.delayed.front().map(|(due, ..)| *due)
    }

    /// Passes the delayed changes that are due, and any beyond the limit, to the scene.
    pub(crate) fn show_due(&mut self, services: &Services) -> Result<()> {
        let mut excess = self.delayed.len().saturating_sub(MAX_DELAYED_CHANGES);
        while let Some((_, part, change)) =
            self.delayed.pop_front_if(|(due, ..)| *due <= services.host.now() || excess > 0)
        {
            excess = excess.saturating_sub(1);
            services.scene.change(self.id, part, change)?;
        }
        Ok(())
    }

    /// Passes a change to the scene at `happened` plus the lag, keeping the order of changes.
    fn schedule(
        &mut self,
        services: &Services,
        happened: Time,
        part: Part,
        mut change: Change,
    ) -> Result<()> {
        let due = happened + self.lag.duration();
        let is_early = due > services.host.now();
        if let Change::Motion(motion) = &mut change {
            // A motion that arrives before it is due has no misprediction to smooth over.
            *motion =
                if is_early { motion.uncorrected() } else { *motion }.delayed(self.lag.duration());
        }
        if !is_early && self.delayed.is_empty() {
            return services.scene.change(self.id, part, change);
        }
        self.delayed.push_back((due, part, change));
        self.show_due(services)
    }

    /// Implements the method `none`. A message that only changes a part's rates applies them to
    /// wherever the part is locally. A message that also moves the part, such as a placement or a
    /// step of a drag, is shown unchanged.
    fn replay(
        &mut self,
        services: &Services,
        cause: Option<SendTime>,
        part: Part,
        new: Motion,
    ) -> Result<Motion> {
        let Some(cause) = cause else {
            self.received.remove(&part);
            return Ok(new);
        };
        let previous = self.received.insert(part, (new, cause));
        let Some(shown) = self.motion(services, part)? else { return Ok(new) };
        let expected = match previous {
            Some((old, earlier)) => {
                old.uncorrected().at(earlier.sent + cause.stamp.since(earlier.stamp))
            }
            None => shown.at(cause.sent),
        };
        let onward = new.continued_at(cause.sent);
        let jump = onward.pose.distance_to(expected).max(onward.pose.angle_to(expected));
        Ok(if jump < POSE_EPSILON && !new.has_end() {
            Motion { pose: shown.at(cause.sent), ..onward }
        } else {
            new
        })
    }
}
