//! Checks a guest's effects against its limits, before the environment sees any of them.
//!
//! The environment and the scene ignore a single bad effect of any module. This check decodes the
//! effects separately because it does more: it stops the whole guest, and keeps totals over all the
//! guest's objects.

use crate::limits::{self, RateLimit};
use madake_module::{Result, Time};
use madake_object::records::{self, Effect};
use madake_object::{Control, Part, Shape, Timer};
use smallvec::SmallVec;
use std::collections::BTreeMap;

/// The bytes that each message or saved state counts towards its rate limit, besides its own
/// length.
const MESSAGE_OVERHEAD: usize = 32;
/// The bytes that a change of ownership counts towards the rate limit on sending.
const CLAIM_COST: usize = 1000;
/// The bytes of texture that the viewer needs for each character of a text shape.
const GLYPH_BYTES: usize = 10_000;

const BAD_POSE: &str = "it gave a pose that is not finite, or is out of range";

/// The scene parts, controls and timers that one copy of an object uses.
#[derive(Default)]
pub(crate) struct ResourceUsage {
    /// Each part, with the size of its shape in bytes.
    parts: BTreeMap<Part, usize>,
    /// Each control, with the size of its text in bytes.
    controls: BTreeMap<String, usize>,
    timers: SmallVec<[(Timer, Time); 2]>,
}

/// One guest's total resource usage and rate limits.
pub(crate) struct EffectLimiter {
    parts: usize,
    shape_bytes: usize,
    sent: RateLimit,
    saved: RateLimit,
    log: RateLimit,
    sounds: RateLimit,
}

impl EffectLimiter {
    pub(crate) fn new() -> Self {
        Self {
            parts: 0,
            shape_bytes: 0,
            sent: limits::SENT,
            saved: limits::SAVED,
            log: limits::LOG,
            sounds: limits::SOUNDS,
        }
    }

    /// Checks and accounts for the encoded effects of one event. Returns how many effects there
    /// are.
    pub(crate) fn check_effects(
        &mut self,
        now: Time,
        usage: &mut ResourceUsage,
        effects: &[u8],
    ) -> Result<usize> {
        let mut count = 0;
        let mut length = 0;
        for record in records::split(effects) {
            count += 1;
            length += record.len();
            limits::EFFECTS.check(count)?;
            let mut verdict = Ok(());
            records::visit(record, |effect| verdict = self.check_effect(now, usage, effect));
            verdict?;
        }
        // A truncated last record is refused. The next event's output would otherwise complete it,
        // and so form effects that were never checked.
        if length != effects.len() {
            return Err("it wrote a torn record".into());
        }
        Ok(count)
    }

    /// Subtracts a destroyed copy's usage from the totals.
    pub(crate) fn release(&mut self, usage: &ResourceUsage) {
        self.parts -= usage.parts.len();
        self.shape_bytes -= usage.parts.values().chain(usage.controls.values()).sum::<usize>();
    }

    fn check_effect(
        &mut self,
        now: Time,
        usage: &mut ResourceUsage,
        effect: &Effect,
    ) -> Result<()> {
        match *effect {
            Effect::Send(_, bytes) | Effect::SendReliably(bytes) | Effect::Frame(_, bytes) => {
                self.sent.spend(now, (bytes.len() + MESSAGE_OVERHEAD) as u64)
            }
            Effect::Saved(state) => self.saved.spend(now, (state.len() + MESSAGE_OVERHEAD) as u64),
            Effect::Pass(_) | Effect::TakeOver => self.sent.spend(now, CLAIM_COST as u64),
            Effect::Log(text) | Effect::Failed(text) => {
                limits::TEXT.check(text.len()).and(self.log.spend(now, 1))
            }
            Effect::Sound(_, path, _) => {
                limits::TEXT.check(path.len()).and(self.sounds.spend(now, 1))
            }
            Effect::Motion(_, ref motion) if !motion.is_valid() => Err(BAD_POSE.into()),
            Effect::Rest(_, pose) if !pose.is_valid() => Err(BAD_POSE.into()),
            Effect::Motion(part, _)
            | Effect::Rest(part, _)
            | Effect::Colour(part, _)
            | Effect::Weights(part, _)
            | Effect::Positions(part, _)
            | Effect::VertexColours(part, _)
            | Effect::Handle(part) => self.count_part(usage, part, None),
            Effect::Label(part, text) | Effect::Attach(part, text, _) => {
                limits::TEXT.check(text.len()).and(self.count_part(usage, part, None))
            }
            Effect::Shape(part, ref shape) => {
                self.count_part(usage, part, Some(size_of_shape(shape)?))
            }
            Effect::Remove(part) if part != Part::BODY => {
                if let Some(shape) = usage.parts.remove(&part) {
                    self.parts -= 1;
                    self.shape_bytes -= shape;
                }
                Ok(())
            }
            Effect::Control(name, ref control) => {
                self.shape_bytes -= usage.controls.remove(name).unwrap_or(0);
                if let Some(control) = control {
                    let size = name.len() + size_of_control(control);
                    self.shape_bytes += size;
                    usage.controls.insert(name.into(), size);
                }
                limits::CONTROLS
                    .check(usage.controls.len())
                    .and(limits::SHAPES.check(self.shape_bytes))
            }
            Effect::Timer(timer, time) => {
                // Timers that were due by now have fired, and no longer count.
                usage.timers.retain(|(other, due)| *other != timer && *due > now);
                usage.timers.extend(time.map(|time| (timer, time)));
                limits::TIMERS.check(usage.timers.len())
            }
            _ => Ok(()),
        }
    }

    /// Accounts for a part that an effect uses. `shape` is the size in bytes of the part's new
    /// shape, if the effect sets one.
    fn count_part(
        &mut self,
        usage: &mut ResourceUsage,
        part: Part,
        shape: Option<usize>,
    ) -> Result<()> {
        if part == Part::BODY && shape.is_none() {
            // The environment gives every object a body, so a body counts only once it has a shape.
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

/// The viewer draws each segment of a polyline as an instance of its own, of about this size.
const POLYLINE_POINT_BYTES: usize = 512;

/// The approximate memory that a shape takes outside the sandbox, in bytes.
fn size_of_shape(shape: &Shape) -> Result<usize> {
    Ok(match shape {
        Shape::Text { text, .. } => text.chars().count() * GLYPH_BYTES,
        Shape::Polyline { points } => points.len() * POLYLINE_POINT_BYTES,
        Shape::Mesh { positions, triangles } => {
            size_of_val(&**positions) + size_of_val(&**triangles)
        }
        Shape::Points { positions } => size_of_val(&**positions),
        Shape::Lines { positions, segments } => {
            size_of_val(&**positions) + size_of_val(&**segments)
        }
        Shape::Morphing { positions, triangles, targets } => {
            limits::TARGETS.check(targets.len())?;
            let points = targets.iter().chain([positions]).map(|points| size_of_val(&**points));
            points.sum::<usize>() + size_of_val(&**triangles)
        }
        _ => 0,
    })
}

/// The most that a control takes besides its name and its options, whose text the environment cuts.
const CONTROL_BYTES: usize = 1024;

fn size_of_control(control: &Control) -> usize {
    let Control::Choice { options, .. } = control else { return CONTROL_BYTES };
    CONTROL_BYTES + options.iter().map(|option| size_of::<String>() + option.len()).sum::<usize>()
}

#[cfg(test)]
mod tests {
    use super::*;
    use madake_object::{Align, Motion};

    fn check(effects: &[Effect]) -> Result<usize> {
        let bytes = Vec::from_iter(effects.iter().flat_map(records::one));
        EffectLimiter::new().check_effects(Time::default(), &mut ResourceUsage::default(), &bytes)
    }

    /// Checks that a guest may have `limit` effects that `nth` makes, and is stopped for one more.
    fn expect_limit(limit: u32, unit: &str, nth: impl Fn(u32) -> Effect<'static>) {
        let effects = Vec::from_iter((0..=limit).map(nth));
        assert!(check(&effects[..limit as usize]).is_ok());
        let error = check(&effects).unwrap_err().to_string();
        assert!(error.ends_with(unit), "{error}");
    }

    #[test]
    fn effects_may_reach_their_limits_and_not_pass_them() {
        let never = Some(Time::from_nanos(i64::MAX));
        expect_limit(16_384, "effects of one event", |_| Effect::Handle(Part::BODY));
        expect_limit(4096, "parts of one object", |nth| Effect::Handle(Part(nth)));
        expect_limit(256, "timers of one object", |nth| Effect::Timer(Timer(nth), never));
        expect_limit(1000, "lines logged a second", |_| Effect::Log("hello"));
        expect_limit(2000, "sounds a second", |_| Effect::Sound(Part::BODY, "a.wav", 1.0));
        let takes_label =
            |length: usize| check(&[Effect::Label(Part::BODY, &"x".repeat(length))]).is_ok();
        assert!(takes_label(2048) && !takes_label(2049));
    }

    #[test]
    fn a_copy_with_damaged_effects_gives_back_all_that_it_has_used() {
        let mesh = Shape::Mesh { positions: vec![[0.0; 3]; 3], triangles: vec![[0, 1, 2]] };
        let text = Shape::Text { text: "hello".into(), height: 0.1, align: Align::Left };
        let choice = Control::Choice { value: "a".into(), options: vec!["a".into(), "b".into()] };
        let pairs = [
            [Effect::Shape(Part(1), mesh), Effect::Remove(Part(1))],
            [Effect::Shape(Part::BODY, text), Effect::Motion(Part(2), Motion::default())],
            [Effect::Control("side", Some(choice)), Effect::Control("side", None)],
            [Effect::Timer(Timer(0), Some(Time::from_nanos(9))), Effect::SendReliably(b"hello")],
        ];
        let samples = pairs.map(|pair| Vec::from_iter(pair.iter().flat_map(records::one)));
        madake_fuzz::bytes(&samples, 5000, |effects| {
            let mut limiter = EffectLimiter::new();
            let mut usage = ResourceUsage::default();
            let is_accepted = limiter.check_effects(Time::default(), &mut usage, effects).is_ok();
            limiter.release(&usage);
            assert_eq!((limiter.parts, limiter.shape_bytes), (0, 0));
            is_accepted
        });
    }
}
