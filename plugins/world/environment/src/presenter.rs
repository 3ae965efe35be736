//! The way from one object to the scene. An object always lives in the present; local lag and the
//! method `none` change only what is shown of it, so they work for every protocol.

use crate::{stage::Stage, timing::Moment};
use madake_module::{Result, Time};
use madake_world::directory::{Description, ObjectId};
use madake_world::scene::Change;
use madake_world::{Lag, Motion, Part, Pose, asa::Method};
use std::collections::{BTreeMap, VecDeque};

/// Past this, changes are shown before their time.
const MAX_WAITING: usize = 16_384;
/// In metres and in radians: poses this close differ by rounding.
const SAME_POSE: f64 = 1e-6;

pub(crate) struct Presenter {
    id: ObjectId,
    lag: Lag,
    /// The parts that were moving when they were last set, without the lag.
    moving: BTreeMap<Part, Box<Motion>>,
    waiting: VecDeque<(Time, Part, Change)>,
    /// For the method `none`: each part's motion as the object set it, and the word that caused that.
    told: BTreeMap<Part, (Motion, Moment)>,
}

impl Presenter {
    pub(crate) fn new(id: ObjectId) -> Self {
        let (lag, moving, waiting, told) = Default::default();
        Self { id, lag, moving, waiting, told }
    }

    /// Leaves only a body, with no shape, at rest.
    pub(crate) fn clear(&mut self, stage: &Stage, of: &Description, pose: Pose) -> Result<()> {
        *self = Self::new(self.id);
        stage.scene.change(self.id, Part::BODY, Change::Remove)?;
        // What a bridge brings is part of the world.
        let is_personal = of.belongs_to.is_some() && of.foreign_id.is_none();
        let identity =
            Change::Identity { name: of.name.clone(), avatar_of: of.avatar_of(), is_personal };
        stage.scene.change(self.id, Part::BODY, identity)?;
        stage.scene.change(self.id, Part::BODY, Change::Motion(Motion::still(pose)))
    }

    pub(crate) fn lag(&self) -> Lag {
        self.lag
    }

    /// `from` is the instant of the object's life at which its owner chose this.
    pub(crate) fn set_lag(&mut self, stage: &Stage, lag: Lag, from: Time) -> Result<()> {
        if std::mem::replace(&mut self.lag, lag) == lag {
            return Ok(());
        }
        // What waits under a longer lag must not hold up what follows.
        self.waiting.iter_mut().for_each(|(due, ..)| *due = (from + lag.duration()).min(*due));
        self.moving.clone().into_iter().try_for_each(|(part, motion)| {
            self.schedule(stage, from, part, Change::Motion(*motion))
        })
    }

    pub(crate) fn is_moving(&self, now: Time) -> bool {
        self.moving.values().any(|motion| !motion.uncorrected().rests_from(now))
    }

    /// How a part moves by now, though the scene may not show it yet.
    pub(crate) fn motion(&self, stage: &Stage, part: Part) -> Result<Option<Motion>> {
        let waiting = self.waiting.iter().rev().find_map(|(_, of, change)| match change {
            Change::Motion(motion) if *of == part => Some(*motion),
            _ => None,
        });
        let shown = stage.scene.motion(self.id, part)?.into_option();
        Ok(self.moving.get(&part).map(|motion| **motion).or(waiting).or(shown))
    }

    /// Whether a part that is put at rest is shown at once, and leaves nothing to remember.
    pub(crate) fn is_plain(&self, stage: &Stage) -> bool {
        let is_idle = self.waiting.is_empty() && self.moving.is_empty();
        is_idle && self.lag == Lag::default() && stage.timing.method != Method::None
    }

    /// Shows a change that another copy's word has caused, or else one of this moment.
    pub(crate) fn show(
        &mut self,
        stage: &Stage,
        word: Option<Moment>,
        part: Part,
        mut change: Change,
    ) -> Result<()> {
        let now = stage.host.now();
        change.check()?;
        if let Change::Motion(motion) = &mut change {
            if stage.timing.method == Method::None {
                *motion = self.replay(stage, word, part, *motion)?;
            }
            if motion.rests_from(now) {
                self.moving.remove(&part);
            } else {
                **self.moving.entry(part).or_default() = *motion;
            }
        } else if let Change::Remove = change {
            self.moving.remove(&part);
            self.told.remove(&part);
        }
        let shown = self.schedule(stage, word.map_or(now, |word| word.sent), part, change);
        if shown.is_err() {
            self.moving.remove(&part);
        }
        shown
    }

    pub(crate) fn next_alarm(&self) -> Option<Time> {
        self.waiting.front().map(|(due, ..)| *due)
    }

    pub(crate) fn show_due(&mut self, stage: &Stage) -> Result<()> {
        let mut excess = self.waiting.len().saturating_sub(MAX_WAITING);
        while let Some((_, part, change)) =
            self.waiting.pop_front_if(|(due, ..)| *due <= stage.host.now() || excess > 0)
        {
            excess = excess.saturating_sub(1);
            stage.scene.change(self.id, part, change)?;
        }
        Ok(())
    }

    fn schedule(
        &mut self,
        stage: &Stage,
        happened: Time,
        part: Part,
        mut change: Change,
    ) -> Result<()> {
        let due = happened + self.lag.duration();
        let is_early = due > stage.host.now();
        if let Change::Motion(motion) = &mut change {
            // What comes in time has no wrong prediction to mend.
            *motion =
                if is_early { motion.uncorrected() } else { *motion }.delayed(self.lag.duration());
        }
        if !is_early && self.waiting.is_empty() {
            return stage.scene.change(self.id, part, change);
        }
        self.waiting.push_back((due, part, change));
        self.show_due(stage)
    }

    /// A word that only changes a part's rates applies them to wherever the part is here. One that
    /// also moves it, such as a placement or a step of a drag, is shown as it is.
    fn replay(
        &mut self,
        stage: &Stage,
        word: Option<Moment>,
        part: Part,
        new: Motion,
    ) -> Result<Motion> {
        let Some(word) = word else {
            self.told.remove(&part);
            return Ok(new);
        };
        let (told, Some(shown)) = (self.told.insert(part, (new, word)), self.motion(stage, part)?)
        else {
            return Ok(new);
        };
        let expected = match told {
            Some((old, earlier)) => {
                old.uncorrected().at(earlier.sent + word.stamp.since(earlier.stamp))
            }
            None => shown.at(word.sent),
        };
        let onward = new.continued_at(word.sent);
        let jump = onward.pose.distance_to(expected).max(onward.pose.angle_to(expected));
        Ok(if jump < SAME_POSE && !new.has_end() {
            Motion { pose: shown.at(word.sent), ..onward }
        } else {
            new
        })
    }
}
