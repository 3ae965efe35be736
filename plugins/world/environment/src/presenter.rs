//! The way from one object to the scene. An object always lives in the present; local lag and the
//! method `none` change only what is shown of it, so they work for every protocol.

use crate::{latency::SendTime, services::Services};
use madake_module::{Result, Time};
use madake_world::directory::{Description, ObjectId};
use madake_world::scene::Change;
use madake_world::{Lag, Motion, Part, Pose, asa::Method};
use std::collections::{BTreeMap, VecDeque};

/// Past this, changes are shown before their time.
const MAX_DELAYED_CHANGES: usize = 16_384;
/// In metres and in radians: poses this close differ by rounding.
const POSE_EPSILON: f64 = 1e-6;

pub(crate) struct Presenter {
    id: ObjectId,
    lag: Lag,
    /// The parts that were moving when they were last set, without the lag.
    moving: BTreeMap<Part, Box<Motion>>,
    delayed: VecDeque<(Time, Part, Change)>,
    /// For the method `none`: each part's motion as the object set it, and the word that caused that.
    received: BTreeMap<Part, (Motion, SendTime)>,
}

impl Presenter {
    pub(crate) fn new(id: ObjectId) -> Self {
        let (lag, moving, delayed, received) = Default::default();
        Self { id, lag, moving, delayed, received }
    }

    /// Leaves only a body, with no shape, at rest.
    pub(crate) fn clear(
        &mut self,
        services: &Services,
        of: &Description,
        pose: Pose,
    ) -> Result<()> {
        *self = Self::new(self.id);
        services.scene.change(self.id, Part::BODY, Change::Remove)?;
        // What a bridge brings is part of the world.
        let is_personal = of.belongs_to.is_some() && of.foreign_id.is_none();
        let identity =
            Change::Identity { name: of.name.clone(), avatar_of: of.avatar_of(), is_personal };
        services.scene.change(self.id, Part::BODY, identity)?;
        services.scene.change(self.id, Part::BODY, Change::Motion(Motion::still(pose)))
    }

    pub(crate) fn lag(&self) -> Lag {
        self.lag
    }

    /// `from` is the instant of the object's life at which its owner chose this.
    pub(crate) fn set_lag(&mut self, services: &Services, lag: Lag, from: Time) -> Result<()> {
        if std::mem::replace(&mut self.lag, lag) == lag {
            return Ok(());
        }
        // What waits under a longer lag must not hold up what follows.
        self.delayed.iter_mut().for_each(|(due, ..)| *due = (from + lag.duration()).min(*due));
        self.moving.clone().into_iter().try_for_each(|(part, motion)| {
            self.schedule(services, from, part, Change::Motion(*motion))
        })
    }

    pub(crate) fn is_moving(&self, now: Time) -> bool {
        self.moving.values().any(|motion| !motion.uncorrected().rests_from(now))
    }

    /// How a part moves by now, though the scene may not show it yet.
    pub(crate) fn motion(&self, services: &Services, part: Part) -> Result<Option<Motion>> {
        let delayed = self.delayed.iter().rev().find_map(|(_, of, change)| match change {
            Change::Motion(motion) if *of == part => Some(*motion),
            _ => None,
        });
        let shown = services.scene.motion(self.id, part)?.into_option();
        Ok(self.moving.get(&part).map(|motion| **motion).or(delayed).or(shown))
    }

    /// Whether a part that is put at rest is shown at once, and leaves nothing to remember.
    pub(crate) fn shows_directly(&self, services: &Services) -> bool {
        let is_idle = self.delayed.is_empty() && self.moving.is_empty();
        is_idle && self.lag == Lag::default() && services.latency.method != Method::None
    }

    /// Shows a change that another copy's word has caused, or else one of this moment.
    pub(crate) fn show(
        &mut self,
        services: &Services,
        cause: Option<SendTime>,
        part: Part,
        mut change: Change,
    ) -> Result<()> {
        let now = services.host.now();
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
        let shown = self.schedule(services, cause.map_or(now, |cause| cause.sent), part, change);
        if shown.is_err() {
            self.moving.remove(&part);
        }
        shown
    }

    pub(crate) fn next_deadline(&self) -> Option<Time> {
        self.delayed.front().map(|(due, ..)| *due)
    }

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
            // What comes in time has no wrong prediction to mend.
            *motion =
                if is_early { motion.uncorrected() } else { *motion }.delayed(self.lag.duration());
        }
        if !is_early && self.delayed.is_empty() {
            return services.scene.change(self.id, part, change);
        }
        self.delayed.push_back((due, part, change));
        self.show_due(services)
    }

    /// A word that only changes a part's rates applies them to wherever the part is here. One that
    /// also moves it, such as a placement or a step of a drag, is shown as it is.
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
        let (received, Some(shown)) =
            (self.received.insert(part, (new, cause)), self.motion(services, part)?)
        else {
            return Ok(new);
        };
        let expected = match received {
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
