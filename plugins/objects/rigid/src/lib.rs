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
type Encoding = fn(&Motion, Time) -> MotionUpdate;

struct Link {
    shown: Motion,
    /// What the other copies go by, if it came from a stream: the owner shows the samples themselves.
    streamed: Option<Motion>,
    reckoner: Reckoner,
    thinning: Thinning,
    /// For the predictions of a stream.
    encoding: Encoding,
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
    links: Vec<Link>,
    convergence: Convergence,
    is_held: bool,
}

impl Link {
    fn show(&mut self, context: &mut Context, part: Part, motion: Motion) {
        self.shown = motion;
        context.set_motion(part, motion);
    }

    fn packet(&self, context: &Context, part: Part, encoding: Encoding) -> Vec<u8> {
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

    fn act(&mut self, context: &mut Context, part: Part, motion: Motion) {
        self.reckoner.finish();
        self.streamed = None;
        self.show(context, part, motion);
        self.send_thinned(context, part);
    }

    fn follow(&mut self, context: &mut Context, part: Part, sample: Motion) {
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
    fn links(&mut self) -> impl Iterator<Item = (Part, &mut Link)> {
        (0..).map(Part).zip(&mut self.links)
    }

    fn take_move(&mut self, context: &mut Context, part: Part, motion: Motion) {
        let Some(link) = self.links.get_mut(part.0 as usize).filter(|_| motion.is_valid()) else {
            return;
        };
        let now = context.now();
        if self.is_held
            && motion.rests_from(now)
            && link.shown.rests_from(now)
            && motion.scale == link.shown.scale
        {
            link.follow(context, part, motion.stopped_at(now));
        } else {
            link.act(context, part, motion);
        }
    }

    /// A saved state may be the first that this copy hears, and then there is nothing to blend from.
    fn take_packets(&mut self, context: &mut Context, message: Message, is_state: bool) {
        let (mut bytes, now) = (message.bytes, context.now());
        while let Ok((ControlPacket { subject, update }, rest)) = postcard::take_from_bytes(bytes) {
            bytes = rest;
            let (part, is_streamed) = (Part(subject / 2), subject % 2 == 1);
            let Some((link, motion)) =
                self.links.get_mut(part.0 as usize).zip(update.motion(message.sent))
            else {
                continue;
            };
            let motion = shifted(motion, link.shift);
            let blends = is_streamed && !(is_state && link.shown.rests_from(now));
            link.reckoner.finish();
            link.streamed = is_streamed.then_some(motion);
            link.show(
                context,
                part,
                if blends { motion.converging(&link.shown, now, self.convergence) } else { motion },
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
        let (reckoner, mut links) = (config.reckoning.reckoner()?, Vec::with_capacity(1));
        let encoding =
            if config.reckoning.is_fine() { MotionUpdate::new } else { MotionUpdate::rounded };
        for (part, (shape, colour, pose)) in (0..).map(Part).zip(config.parts(setup.pose)) {
            let shown = Motion::still(pose);
            context.set_shape(part, shape);
            context.set_motion(part, shown);
            colour.into_iter().for_each(|colour| context.set_colour(part, colour));
            links.push(Link {
                shown,
                streamed: None,
                reckoner: reckoner.clone(),
                thinning: Thinning::default(),
                encoding,
                shift: if part == Part::BODY { config.shift } else { [0.0; 3] },
            });
        }
        config.label.iter().for_each(|label| context.set_label(Part::BODY, label));
        Ok(Self { links, convergence: config.reckoning.convergence(), is_held: false })
    }

    fn ownership_changed(&mut self, context: &mut Context) {
        self.is_held = false;
        // A stream that is cut short ends where the other copies think that it does.
        for (part, link) in self.links() {
            link.reckoner.finish();
            link.streamed.into_iter().for_each(|motion| link.show(context, part, motion));
        }
    }

    fn input(&mut self, context: &mut Context, input: Input) {
        match input {
            Input::Touch { .. } => {
                self.is_held = true;
                let body = &mut self.links[0];
                body.act(context, Part::BODY, body.shown.stopped_at(context.now()));
            }
            Input::Move(motion) => self.take_move(context, Part::BODY, motion),
            Input::MovePart(part, motion) => self.take_move(context, part, motion),
            Input::Release => {
                self.is_held = false;
                self.links().for_each(|(part, link)| link.come_to_rest(context, part));
            }
            _ => {}
        }
    }

    fn timer(&mut self, context: &mut Context, Timer(number): Timer) {
        self.links[number as usize].come_to_rest(context, Part(number));
    }

    fn receive(&mut self, context: &mut Context, message: Message) {
        // What reaches an owner is a former owner's last word.
        if !context.is_owner() {
            self.take_packets(context, message, false);
        }
    }

    fn save(&self, context: &Context) -> Vec<u8> {
        (0..)
            .map(Part)
            .zip(&self.links)
            .flat_map(|(part, link)| link.packet(context, part, MotionUpdate::new))
            .collect()
    }

    fn restore(&mut self, context: &mut Context, state: Message) {
        self.take_packets(context, state, true);
    }
}

madake_object::export_object!(Rigid);
