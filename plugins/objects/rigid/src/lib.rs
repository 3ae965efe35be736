//! The `rigid` object: a solid model, perhaps with jointed parts, that anyone can move, spin and
//! scale.
//!
//! Each part has a control packet: its pose and scale with their rates. The owner sends the packet
//! only when it changes, so a steady spin costs no traffic. The poses of a drag go through dead
//! reckoning.

mod config;
#[cfg(test)]
mod tests;

use config::Config;
use madake_object::{
    Context, Convergence, Input, MAX_PARTS, Message, Motion, MotionUpdate, Object, Part, Reckoner,
    Result, Setup, Thinning, Time, Timer,
};
use serde::{Deserialize, Serialize};

/// The motion of one part. A message is one packet, and a saved state is one packet for each part.
#[derive(Serialize, Deserialize)]
struct ControlPacket {
    /// Twice the part's number, plus one if the update comes from dead reckoning and so should be
    /// blended in.
    subject: u32,
    update: MotionUpdate,
}

/// `MotionUpdate::new` for the exact encoding, or `MotionUpdate::rounded` for the compact one.
type MotionEncoder = fn(&Motion, Time) -> MotionUpdate;

/// The motion and the dead-reckoning state of one part.
struct PartState {
    /// The motion that this instance shows.
    shown: Motion,
    /// The last prediction that was sent or received, if the part's motion comes from a stream of
    /// samples. The owner shows the samples themselves, and the other instances follow this
    /// prediction.
    streamed: Option<Motion>,
    reckoner: Reckoner,
    thinning: Thinning,
    /// How dead-reckoning predictions are encoded. All other packets are exact.
    encoding: MotionEncoder,
    /// The offset in metres from a position in a packet to the position that is shown.
    shift: [f64; 3],
}

fn shifted(mut motion: Motion, shift: [f64; 3]) -> Motion {
    for (coordinate, step) in motion.pose.position.iter_mut().zip(shift) {
        *coordinate += step;
    }
    motion
}

struct Rigid {
    /// The state of each part, by its number. Each part uses the timer with the same number.
    parts: Vec<PartState>,
    convergence: Convergence,
    is_held: bool,
}

impl PartState {
    fn show(&mut self, context: &mut Context, part: Part, motion: Motion) {
        self.shown = motion;
        context.set_motion(part, motion);
    }

    /// Encodes the motion that the other instances should follow.
    fn packet(&self, context: &Context, part: Part, encoding: MotionEncoder) -> Vec<u8> {
        let motion = shifted(self.streamed.unwrap_or(self.shown), self.shift.map(|step| -step));
        let update = encoding(&motion, context.now());
        let packet =
            ControlPacket { subject: 2 * part.0 + u32::from(self.streamed.is_some()), update };
        postcard::to_stdvec(&packet).expect("numbers serialise")
    }

    /// Sends the part's packet at the fidelity that limits the rate for low-fidelity receivers.
    fn send_thinned(&mut self, context: &mut Context, part: Part) {
        let encoding = if self.streamed.is_some() { self.encoding } else { MotionUpdate::new };
        context.send_at(self.thinning.pick(context.now()), &self.packet(context, part, encoding));
    }

    /// Applies a discrete action, which ends any stream of samples.
    fn set_motion(&mut self, context: &mut Context, part: Part, motion: Motion) {
        self.reckoner.finish();
        self.streamed = None;
        self.show(context, part, motion);
        self.send_thinned(context, part);
    }

    /// Shows one sample of a drag, and sends a new prediction if the last one has exceeded the
    /// error threshold.
    fn follow_sample(&mut self, context: &mut Context, part: Part, sample: Motion) {
        // A sample that does not closely follow another may be a placement, and so must not be
        // blended in.
        let is_streaming = self.reckoner.deadline().is_some();
        self.show(context, part, sample);
        if let Some(prediction) = self.reckoner.sample(context.now(), sample.pose) {
            self.streamed = is_streaming.then_some(Motion { scale: sample.scale, ..prediction });
            self.send_thinned(context, part);
        }
        context.set_timer(Timer(part.0), self.reckoner.deadline());
    }

    /// Ends a stream of samples by sending its exact last pose to every receiver.
    fn come_to_rest(&mut self, context: &mut Context, part: Part) {
        if self.reckoner.finish().is_some() {
            self.streamed = Some(self.shown);
            context.send(&self.packet(context, part, MotionUpdate::new));
        }
    }
}

impl Rigid {
    fn parts(&mut self) -> impl Iterator<Item = (Part, &mut PartState)> {
        (0..).map(Part).zip(&mut self.parts)
    }

    /// Treats a held part's new resting pose as a sample of a drag, and any other motion as a
    /// discrete action.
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

    /// Applies the packets of a message or saved state. Unless a part is following a drag already, it
    /// takes only the saved pose from a state's prediction: the drag may have ended long ago, in a crash.
    fn apply_packets(&mut self, context: &mut Context, message: Message, is_state: bool) {
        let mut bytes = message.bytes;
        let now = context.now();
        while let Ok((ControlPacket { subject, update }, rest)) = postcard::take_from_bytes(bytes) {
            bytes = rest;
            let (part, is_streamed) = (Part(subject / 2), subject % 2 == 1);
            let Some((state, motion)) =
                self.parts.get_mut(part.0 as usize).zip(update.motion(message.sent))
            else {
                continue;
            };
            let mut motion = shifted(motion, state.shift);
            let is_following = !context.is_owner() && !state.shown.rests_from(now);
            let blends = is_streamed && (is_following || !is_state);
            if is_streamed && !blends {
                motion = motion.stopped_at(message.sent);
            }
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
        let reckoner = config.reckoning.reckoner()?;
        let mut parts = Vec::with_capacity(1);
        let encoding = if config.reckoning.needs_exact_encoding() {
            MotionUpdate::new
        } else {
            MotionUpdate::rounded
        };
        for (part, (shape, colour, pose)) in (0..).map(Part).zip(config.parts(setup.pose)) {
            let shown = Motion::still(pose);
            context.set_shape(part, shape);
            context.set_motion(part, shown);
            if let Some(colour) = colour {
                context.set_colour(part, colour);
            }
            parts.push(PartState {
                shown,
                streamed: None,
                reckoner: reckoner.clone(),
                thinning: Thinning::default(),
                encoding,
                shift: if part == Part::BODY { config.shift } else { [0.0; 3] },
            });
        }
        if let Some(label) = &config.label {
            context.set_label(Part::BODY, label);
        }
        Ok(Self { parts, convergence: config.reckoning.convergence(), is_held: false })
    }

    fn ownership_changed(&mut self, context: &mut Context) {
        self.is_held = false;
        // A drag that is interrupted ends on the last prediction, which is what the other instances
        // show. That is then no stream, so every instance follows its saved state to the end.
        for (part, state) in self.parts() {
            state.reckoner.finish();
            if let Some(motion) = state.streamed.take() {
                state.show(context, part, motion);
            }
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
                for (part, state) in self.parts() {
                    state.come_to_rest(context, part);
                }
            }
            _ => {}
        }
    }

    fn timer(&mut self, context: &mut Context, Timer(number): Timer) {
        self.parts[number as usize].come_to_rest(context, Part(number));
    }

    fn receive(&mut self, context: &mut Context, message: Message) {
        // A message that reaches the owner is a late one from a former owner, and is ignored.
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
