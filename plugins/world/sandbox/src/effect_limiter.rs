//! Holds a guest's effects to its limits, before the session sees any of them.

use crate::limits::{self, RateLimit};
use madake_module::{Result, Time};
use madake_object::records::{self, Effect};
use madake_object::{Part, Shape, Timer};
use smallvec::SmallVec;
use std::collections::BTreeMap;

/// What a message counts for beside its bytes, and what a change of owner counts for.
const MESSAGE_OVERHEAD: usize = 32;
const CLAIM_COST: usize = 1000;
/// Of a viewer's texture, for each character of a text.
const GLYPH_BYTES: usize = 10_000;

const BAD_POSE: &str = "it gave a pose that is not finite, or is out of range";

/// What one copy has in the session.
#[derive(Default)]
pub(crate) struct ResourceUsage {
    /// With the bytes of their shapes.
    parts: BTreeMap<Part, usize>,
    timers: SmallVec<[(Timer, Time); 2]>,
}

pub(crate) struct EffectLimiter {
    parts: usize,
    shape_bytes: usize,
    sent: RateLimit,
    saved: RateLimit,
    log: RateLimit,
}

impl EffectLimiter {
    pub(crate) fn new() -> Self {
        Self {
            parts: 0,
            shape_bytes: 0,
            sent: limits::SENT,
            saved: limits::SAVED,
            log: limits::LOG,
        }
    }

    /// Returns how many effects there are.
    pub(crate) fn check_effects(
        &mut self,
        now: Time,
        usage: &mut ResourceUsage,
        effects: &[u8],
    ) -> Result<usize> {
        let (mut count, mut length) = (0, 0);
        for record in records::split(effects) {
            (count, length) = (count + 1, length + record.len());
            limits::EFFECTS.check(count)?;
            let mut verdict = Ok(());
            records::visit(record, |effect| verdict = self.check_effect(now, usage, effect));
            verdict?;
        }
        // The next event's output would complete it, into effects that were not seen here.
        (length == effects.len()).then_some(count).ok_or_else(|| "it wrote a torn record".into())
    }

    pub(crate) fn release(&mut self, usage: &ResourceUsage) {
        self.parts -= usage.parts.len();
        self.shape_bytes -= usage.parts.values().sum::<usize>();
    }

    fn check_effect(
        &mut self,
        now: Time,
        usage: &mut ResourceUsage,
        effect: &Effect,
    ) -> Result<()> {
        match *effect {
            Effect::Send(_, bytes) | Effect::SendReliably(bytes) => {
                self.sent.spend(now, (bytes.len() + MESSAGE_OVERHEAD) as u64)
            }
            Effect::Saved(state) => self.saved.spend(now, (state.len() + MESSAGE_OVERHEAD) as u64),
            Effect::Pass(_) | Effect::TakeOver => self.sent.spend(now, CLAIM_COST as u64),
            Effect::Log(text) | Effect::Failed(text) => {
                limits::TEXT.check(text.len()).and(self.log.spend(now, 1))
            }
            Effect::Motion(_, ref motion) if !motion.is_valid() => Err(BAD_POSE.into()),
            Effect::Rest(_, pose) if !pose.is_valid() => Err(BAD_POSE.into()),
            Effect::Motion(part, _)
            | Effect::Rest(part, _)
            | Effect::Colour(part, _)
            | Effect::Weights(part, _)
            | Effect::Handle(part) => self.count_part(usage, part, None),
            Effect::Label(part, text) | Effect::Attach(part, text, _) => {
                limits::TEXT.check(text.len()).and(self.count_part(usage, part, None))
            }
            Effect::Shape(part, ref shape) => {
                self.count_part(usage, part, Some(size_of_shape(shape)?))
            }
            Effect::Remove(part) if part != Part::BODY => {
                if let Some(shape) = usage.parts.remove(&part) {
                    (self.parts, self.shape_bytes) = (self.parts - 1, self.shape_bytes - shape);
                }
                Ok(())
            }
            Effect::Timer(timer, time) => {
                // Those that were due before now have fired.
                usage.timers.retain(|(other, due)| *other != timer && *due > now);
                usage.timers.extend(time.map(|time| (timer, time)));
                limits::TIMERS.check(usage.timers.len())
            }
            _ => Ok(()),
        }
    }

    fn count_part(
        &mut self,
        usage: &mut ResourceUsage,
        part: Part,
        shape: Option<usize>,
    ) -> Result<()> {
        if part == Part::BODY && shape.is_none() {
            // The session has given it one.
            return Ok(());
        }
        let held = usage.parts.entry(part).or_insert_with(|| {
            self.parts += 1;
            0
        });
        if let Some(new) = shape {
            self.shape_bytes = self.shape_bytes + new - std::mem::replace(held, new);
        }
        limits::PARTS
            .check(usage.parts.len() + usize::from(!usage.parts.contains_key(&Part::BODY)))?;
        limits::ALL_PARTS.check(self.parts)?;
        limits::SHAPES.check(self.shape_bytes)
    }
}

/// In bytes, as the session keeps it.
fn size_of_shape(shape: &Shape) -> Result<usize> {
    Ok(match shape {
        Shape::Text { text, .. } => text.chars().count() * GLYPH_BYTES,
        Shape::Mesh { positions, triangles } => {
            size_of_val(&**positions) + size_of_val(&**triangles)
        }
        Shape::Morphing { positions, triangles, targets } => {
            limits::TARGETS.check(targets.len())?;
            let points = targets.iter().chain([positions]).map(|it| size_of_val(&**it));
            points.sum::<usize>() + size_of_val(&**triangles)
        }
        _ => 0,
    })
}
