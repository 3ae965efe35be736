//! A solid model, perhaps with jointed parts, that anyone can move, spin and scale.
//!
//! Each part has a control packet: its pose and size with their rates. The owner sends it when it
//! changes, so a steady spin costs nothing. The poses of a drag go through dead reckoning.

mod config;
#[cfg(test)]
mod tests;

use config::Config;
use madake_object::{
    Context, Convergence, Fidelity, Input, MAX_PARTS, Message, Motion, MotionUpdate, Object, Part,
    Reckoner, Result, Setup, Thinning, Time, Timer,
};
use serde::{Deserialize, Serialize};

/// A message is one of these, and a saved state is one for each part.
#[derive(Serialize, Deserialize)]
struct ControlPacket {
    /// Twice the part's number; and one more if it mends a prediction, and so is to be blended in.
    subject: u32,
    update: MotionUpdate,
}

/// Exact or rounded.
type MotionEncoder = fn(&Motion, Time) -> MotionUpdate;

struct PartState {
    shown: Motion,
    /// What the other copies go by, if it came from a stream: the owner shows the samples themselves.
    streamed: Option<Motion>,
    reckoner: Reckoner,
    thinning: Thinning,
    /// For the predictions of a stream.
    encoding: MotionEncoder,
    /// From a position in a packet to the one that is shown.
    shift: [f64; 3],
}

fn shifted(mut motion: Motion, shift: [f64; 3]) -> Motion {
    for (coordinate, step) in motion.pose.position.iter_mut().zip(shift) {
        *coordinate += step;
    }
    motion
}

struct Rigid {
    /// By the number of the part. Each has the timer of that number.
    parts: Vec<PartState>,
    convergence: Convergence,
    is_held: bool,
}

impl PartState {
    fn show(&mut self, context: &mut Context, part: Part, motion: Motion) {
        self.shown = motion;
        context.set_motion(part, motion);
    }

    fn packet(&self, context: &Context, part: Part, encoding: MotionEncoder) -> Vec<u8> {
        let motion = shifted(self.streamed.unwrap_or(self.shown), self.shift.map(|step| -step));
        let update = encoding(&motion, context.now());
        let packet =
            ControlPacket { subject: 2 * part.0 + u32::from(self.streamed.is_some()), update };
        postcard::to_stdvec(&packet).expect("numbers serialise")
    }

    fn send_thinned(&mut self, context: &mut Context, part: Part) {
        let encoding = if self.streamed.is_some() { self.encoding } else { MotionUpdate::new };
        context.send_at(self.thinning.pick(context.now()), &self.packet(context, part, encoding));
    }

    fn set_motion(&mut self, context: &mut Context, part: Part, motion: Motion) {
        self.reckoner.finish();
        self.streamed = None;
        self.show(context, part, motion);
        self.send_thinned(context, part);
    }

    fn follow_sample(&mut self, context: &mut Context, part: Part, sample: Motion) {
        // With no sample just before it, this may be a placement.
        let is_streaming = self.reckoner.deadline().is_some();
        self.show(context, part, sample);
        if let Some(prediction) = self.reckoner.sample(context.now(), sample.pose) {
            self.streamed = is_streaming.then_some(Motion { scale: sample.scale, ..prediction });
            self.send_thinned(context, part);
        }
        context.set_timer(Timer(part.0), self.reckoner.deadline());
    }

    fn come_to_rest(&mut self, context: &mut Context, part: Part) {
        if self.reckoner.finish().is_some() {
            self.streamed = Some(self.shown);
            context.send_at(Fidelity::Low, &self.packet(context, part, MotionUpdate::new));
        }
    }
}

impl Rigid {
    fn parts(&mut self) -> impl Iterator<Item = (Part, &mut PartState)> {
        (0..).map(Part).zip(&mut self.parts)
    }

    fn handle_move(&mut self, context: &mut Context, part: Part, motion: Motion) {
        let Some(state) = self.parts.get_mut(part.0 as usize).filter(|_| motion.is_valid()) else {
            return;
        };
        let now = context.now();
        if self.is_held
            && motion.rests_from(now)
            && state.shown.rests_from(now)
            && motion.scale == state.shown.scale
        {
            state.follow_sample(context, part, motion.stopped_at(now));
        } else {
            state.set_motion(context, part, motion);
        }
    }

    /// A saved state may be the first that this copy hears, and then there is nothing to blend from.
    fn apply_packets(&mut self, context: &mut Context, message: Message, is_state: bool) {
        let (mut bytes, now) = (message.bytes, context.now());
        while let Ok((ControlPacket { subject, update }, rest)) = postcard::take_from_bytes(bytes) {
            bytes = rest;
            let (part, is_streamed) = (Part(subject / 2), subject % 2 == 1);
            let Some((state, motion)) =
                self.parts.get_mut(part.0 as usize).zip(update.motion(message.sent))
            else {
                continue;
            };
            let motion = shifted(motion, state.shift);
            let blends = is_streamed && !(is_state && state.shown.rests_from(now));
            state.reckoner.finish();
            state.streamed = is_streamed.then_some(motion);
            state.show(
                context,
                part,
                if blends {
                    motion.converging(&state.shown, now, self.convergence)
                } else {
                    motion
                },
            );
        }
    }
}

impl Object for Rigid {
    fn create(context: &mut Context, setup: Setup) -> Result<Self> {
        let config: Config = setup.config()?;
        if config.parts.len() >= MAX_PARTS {
            return Err(format!("bad config: an object may have {MAX_PARTS} parts, with its body; make several objects of it").into());
        }
        let (reckoner, mut parts) = (config.reckoning.reckoner()?, Vec::with_capacity(1));
        let encoding = if config.reckoning.needs_exact_encoding() {
            MotionUpdate::new
        } else {
            MotionUpdate::rounded
        };
        for (part, (shape, colour, pose)) in (0..).map(Part).zip(config.parts(setup.pose)) {
            let shown = Motion::still(pose);
            context.set_shape(part, shape);
            context.set_motion(part, shown);
            colour.into_iter().for_each(|colour| context.set_colour(part, colour));
            parts.push(PartState {
                shown,
                streamed: None,
                reckoner: reckoner.clone(),
                thinning: Thinning::default(),
                encoding,
                shift: if part == Part::BODY { config.shift } else { [0.0; 3] },
            });
        }
        config.label.iter().for_each(|label| context.set_label(Part::BODY, label));
        Ok(Self { parts, convergence: config.reckoning.convergence(), is_held: false })
    }

    fn ownership_changed(&mut self, context: &mut Context) {
        self.is_held = false;
        // A stream that is cut short ends where the other copies think that it does.
        for (part, state) in self.parts() {
            state.reckoner.finish();
            state.streamed.into_iter().for_each(|motion| state.show(context, part, motion));
        }
    }

    fn input(&mut self, context: &mut Context, input: Input) {
        match input {
            Input::Touch { .. } => {
                self.is_held = true;
                let body = &mut self.parts[0];
                body.set_motion(context, Part::BODY, body.shown.stopped_at(context.now()));
            }
            Input::Move(motion) => self.handle_move(context, Part::BODY, motion),
            Input::MovePart(part, motion) => self.handle_move(context, part, motion),
            Input::Release => {
                self.is_held = false;
                self.parts().for_each(|(part, state)| state.come_to_rest(context, part));
            }
            _ => {}
        }
    }

    fn timer(&mut self, context: &mut Context, Timer(number): Timer) {
        self.parts[number as usize].come_to_rest(context, Part(number));
    }

    fn receive(&mut self, context: &mut Context, message: Message) {
        // What reaches an owner is a former owner's last word.
        if !context.is_owner() {
            self.apply_packets(context, message, false);
        }
    }

    fn save(&self, context: &Context) -> Vec<u8> {
        (0..)
            .map(Part)
            .zip(&self.parts)
            .flat_map(|(part, state)| state.packet(context, part, MotionUpdate::new))
            .collect()
    }

    fn restore(&mut self, context: &mut Context, state: Message) {
        self.apply_packets(context, state, true);
    }
}

madake_object::export_object!(Rigid);
