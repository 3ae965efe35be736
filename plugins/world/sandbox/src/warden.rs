//! Holds a guest's effects to its limits, before the session sees any of them.

use crate::limits::{self, Allowance};
use madake_module::{Result, Time};
use madake_object::records::{self, Effect};
use madake_object::{Part, Shape, Timer};
use smallvec::SmallVec;
use std::collections::BTreeMap;

/// What a message counts for beside its bytes, and what a change of owner counts for.
const ENVELOPE: usize = 32;
const CLAIM: usize = 1000;
/// Of a viewer's texture, for each character of a text.
const GLYPH: usize = 10_000;

const BAD_POSE: &str = "it gave a pose that is not finite, or is out of range";

/// What one copy has in the session.
#[derive(Default)]
pub(crate) struct Holdings {
    /// With the bytes of their shapes.
    parts: BTreeMap<Part, usize>,
    timers: SmallVec<[(Timer, Time); 2]>,
}

pub(crate) struct Warden {
    parts: usize,
    shapes: usize,
    sent: Allowance,
    saved: Allowance,
    log: Allowance,
}

impl Warden {
    pub(crate) fn new() -> Self {
        Self { parts: 0, shapes: 0, sent: limits::SENT, saved: limits::SAVED, log: limits::LOG }
    }

    /// Returns how many effects there are.
    pub(crate) fn inspect(
        &mut self,
        now: Time,
        copy: &mut Holdings,
        effects: &[u8],
    ) -> Result<usize> {
        let (mut count, mut length) = (0, 0);
        for record in records::split(effects) {
            (count, length) = (count + 1, length + record.len());
            limits::EFFECTS.check(count)?;
            let mut verdict = Ok(());
            records::visit(record, |effect| verdict = self.allow(now, copy, effect));
            verdict?;
        }
        // The next event's output would complete it, into effects that were not seen here.
        (length == effects.len()).then_some(count).ok_or_else(|| "it wrote a torn record".into())
    }

    pub(crate) fn forget(&mut self, copy: &Holdings) {
        self.parts -= copy.parts.len();
        self.shapes -= copy.parts.values().sum::<usize>();
    }

    fn allow(&mut self, now: Time, copy: &mut Holdings, effect: &Effect) -> Result<()> {
        match *effect {
            Effect::Send(_, bytes) | Effect::SendReliably(bytes) => {
                self.sent.spend(now, (bytes.len() + ENVELOPE) as u64)
            }
            Effect::Saved(state) => self.saved.spend(now, (state.len() + ENVELOPE) as u64),
            Effect::Pass(_) | Effect::TakeOver => self.sent.spend(now, CLAIM as u64),
            Effect::Log(text) | Effect::Failed(text) => {
                limits::TEXT.check(text.len()).and(self.log.spend(now, 1))
            }
            Effect::Motion(_, ref motion) if !motion.is_valid() => Err(BAD_POSE.into()),
            Effect::Rest(_, pose) if !pose.is_valid() => Err(BAD_POSE.into()),
            Effect::Motion(part, _)
            | Effect::Rest(part, _)
            | Effect::Colour(part, _)
            | Effect::Weights(part, _)
            | Effect::Handle(part) => self.hold(copy, part, None),
            Effect::Label(part, text) | Effect::Attach(part, text, _) => {
                limits::TEXT.check(text.len()).and(self.hold(copy, part, None))
            }
            Effect::Shape(part, ref shape) => self.hold(copy, part, Some(size_of_shape(shape)?)),
            Effect::Remove(part) if part != Part::BODY => {
                if let Some(shape) = copy.parts.remove(&part) {
                    (self.parts, self.shapes) = (self.parts - 1, self.shapes - shape);
                }
                Ok(())
            }
            Effect::Timer(timer, time) => {
                // Those that were due before now have fired.
                copy.timers.retain(|(other, due)| *other != timer && *due > now);
                copy.timers.extend(time.map(|time| (timer, time)));
                limits::TIMERS.check(copy.timers.len())
            }
            _ => Ok(()),
        }
    }

    fn hold(&mut self, copy: &mut Holdings, part: Part, shape: Option<usize>) -> Result<()> {
        if part == Part::BODY && shape.is_none() {
            // The session has given it one.
            return Ok(());
        }
        let held = copy.parts.entry(part).or_insert_with(|| {
            self.parts += 1;
            0
        });
        if let Some(new) = shape {
            self.shapes = self.shapes + new - std::mem::replace(held, new);
        }
        limits::PARTS
            .check(copy.parts.len() + usize::from(!copy.parts.contains_key(&Part::BODY)))?;
        limits::ALL_PARTS.check(self.parts)?;
        limits::SHAPES.check(self.shapes)
    }
}

/// In bytes, as the session keeps it.
fn size_of_shape(shape: &Shape) -> Result<usize> {
    Ok(match shape {
        Shape::Text { text, .. } => text.chars().count() * GLYPH,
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
