//! An example object: an airway trainer, after Hamza-Lup, *Dynamic Shared State Maintenance in
//! Distributed Virtual Environments*, 7.2. It is a demonstration, and not a medical device.
//!
//! Every copy animates the breathing by itself. A message is sent only when an instructor changes
//! the breathing or a trainee moves the tube. Both may act at once, because the breathing and the
//! tube's tip are separate last-writer-wins registers.

mod airway;
mod anatomy;
mod breathing;
mod mesh;
mod monitor;
mod patient;
mod register;

use airway::Tip;
use breathing::{Breathing, waveform};
use madake_object::{Context, ControlValue, Input, Message, Object, Result, Setup, Time, Timer};
use patient::{HANDLE, Patient};
use register::LwwRegister;
use serde::{Deserialize, Serialize};
use std::time::Duration;

const FRAME: Timer = Timer(0);
const FRAME_INTERVAL: Duration = Duration::from_micros(16_667);

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Config {
    rate: u16,
    depth: u16,
}

impl Default for Config {
    fn default() -> Self {
        Self { rate: 14, depth: 600 }
    }
}

/// The trainer's wire format. A message sets one field, and a saved state sets both. The
/// breathing's phase is that at the time of sending.
#[derive(Default, Serialize, Deserialize)]
struct TrainerUpdate {
    breathing: Option<LwwRegister<Breathing>>,
    tip: Option<LwwRegister<Tip>>,
}

impl TrainerUpdate {
    fn encode(&self) -> Vec<u8> {
        postcard::to_stdvec(self).unwrap_or_default()
    }

    fn decode(bytes: &[u8]) -> Self {
        postcard::from_bytes(bytes).unwrap_or_default()
    }
}

struct Trainer {
    breathing: LwwRegister<Breathing>,
    /// The time at which the phase stored in `breathing` held.
    phase_time: Time,
    tip: LwwRegister<Tip>,
    patient: Patient,
    shown_tip: Option<Tip>,
    last_frame: Time,
}

impl Trainer {
    fn breathing_at(&self, time: Time) -> LwwRegister<Breathing> {
        let mut breathing = self.breathing;
        breathing.value = breathing.value.after(time.seconds_since(self.phase_time));
        breathing
    }

    fn send_breathing(&self, context: &mut Context) {
        let breathing = Some(self.breathing_at(context.now()));
        context.send_reliably(&TrainerUpdate { breathing, tip: None }.encode());
    }

    fn send_tip(&self, context: &mut Context) {
        context.send_reliably(&TrainerUpdate { breathing: None, tip: Some(self.tip) }.encode());
    }

    fn move_tip(&mut self, context: &mut Context, tip: Tip) {
        if tip != self.tip.value {
            self.tip.change(tip, context.me());
            self.send_tip(context);
        }
    }

    fn show_tube(&mut self, context: &mut Context) {
        let tip = self.tip.value;
        let old = self.shown_tip.replace(tip);
        if old != Some(tip) {
            self.patient.show_tube(context, tip);
            monitor::show_tube(context, tip);
        }
        if old.is_some_and(|old| old.ventilation_text() != tip.ventilation_text()) {
            context.log(tip.ventilation_text());
        }
    }
}

impl Object for Trainer {
    fn create(context: &mut Context, setup: Setup) -> Result<Self> {
        let Config { rate, depth } = setup.config()?;
        let breathing = Breathing { rate, depth, phase: 0.0 };
        if !breathing.is_valid() {
            return Err("give a rate from 6 to 40 a minute, and a depth from 200 to 800 ml".into());
        }
        monitor::build(context)?;
        monitor::show_settings(context, breathing);
        context.log(monitor::DISCLAIMER);
        let mut trainer = Self {
            breathing: LwwRegister::new(breathing),
            phase_time: context.now(),
            tip: LwwRegister::new(Tip::WELL_PLACED),
            patient: Patient::new(context),
            shown_tip: None,
            last_frame: context.now(),
        };
        trainer.timer(context, FRAME);
        Ok(trainer)
    }

    fn timer(&mut self, context: &mut Context, _: Timer) {
        let now = context.now();
        let breathing = self.breathing_at(now).value;
        let seconds = now.seconds_since(std::mem::replace(&mut self.last_frame, now));
        if let Ok(&[fullness]) = waveform(context, &[breathing.phase as f32]).as_deref() {
            self.patient.breathe(context, breathing, self.tip.value, fullness, seconds);
        }
        monitor::show_phase(context, breathing);
        self.show_tube(context);
        context.set_timer(FRAME, Some(now + FRAME_INTERVAL));
    }

    fn control(&mut self, context: &mut Context, name: &str, value: ControlValue) {
        if let Some(new) = monitor::adjust(name, value, self.breathing_at(context.now()).value) {
            self.breathing.change(new, context.me());
            self.phase_time = context.now();
            self.send_breathing(context);
            monitor::show_settings(context, new);
        }
    }

    fn input(&mut self, context: &mut Context, input: Input) {
        match input {
            Input::MovePart(HANDLE, motion) => self.move_tip(context, Tip::nearest(motion.pose)),
            Input::LoseSight => self.move_tip(context, Tip { is_stale: true, ..self.tip.value }),
            _ => {}
        }
    }

    fn receive_reliably(&mut self, context: &mut Context, message: Message) {
        let update = TrainerUpdate::decode(message.bytes);
        if update.breathing.is_some_and(|new| new.value.is_valid() && self.breathing.merge(new)) {
            // Dating the phase from when the message was sent is all the latency compensation
            // needed.
            self.phase_time = message.sent;
            monitor::show_settings(context, self.breathing.value);
        }
        if let Some(tip) = update.tip.filter(|tip| tip.value.is_valid()) {
            self.tip.merge(tip);
        }
    }

    /// Merges a saved state, and resends any value that is newer here. The owner may have missed a
    /// change, if it was disconnected or the change's author crashed.
    fn restore(&mut self, context: &mut Context, state: Message) {
        self.receive_reliably(context, state);
        let saved = TrainerUpdate::decode(state.bytes);
        if saved.breathing.is_some_and(|breathing| breathing.is_older_than(&self.breathing)) {
            self.send_breathing(context);
        }
        if saved.tip.is_some_and(|tip| tip.is_older_than(&self.tip)) {
            self.send_tip(context);
        }
    }

    fn revert(&mut self, context: &mut Context, state: Message) {
        self.breathing.forget_revision();
        self.tip.forget_revision();
        self.receive_reliably(context, state);
    }

    fn save(&self, context: &Context) -> Vec<u8> {
        TrainerUpdate { breathing: Some(self.breathing_at(context.now())), tip: Some(self.tip) }
            .encode()
    }
}

madake_object::export_object!(Trainer);

#[cfg(test)]
mod tests {
    use super::*;
    use madake_object::{Motion, Pair, Pose};

    fn pair() -> Pair<Trainer> {
        Pair::with_libraries("{}", |_, phases| Ok(phases.into())).unwrap()
    }

    #[test]
    fn only_a_change_is_sent_and_a_late_copy_is_in_phase() {
        let mut pair = pair();
        pair.wait(Duration::from_secs(15));
        assert_eq!(pair.bytes_sent(), 0);
        pair.replica_control("rate", ControlValue::Number(16.0));
        pair.wait(Duration::from_secs(15));
        pair.join_late().unwrap();
        let Breathing { rate, phase, .. } = pair.replica().breathing_at(pair.now()).value;
        assert!(rate == 16 && (phase - 0.5).abs() < 1e-9, "3.5 breaths and then 4: {phase}");
        assert!(pair.bytes_sent() < 24);
    }

    #[test]
    fn the_tip_decides_which_lungs_inflate() {
        let mut pair = pair();
        for (hand, ventilation_text) in [
            ([0.0, 0.5, 0.0], "Neither lung inflates"),
            ([0.02, 0.05, 0.0], "Both lungs inflate"),
            ([-0.01, -0.02, 0.0], "Only the right lung inflates"),
            ([1.0, -1.0, 0.0], "Only the left lung inflates"),
        ] {
            pair.replica_input(Input::MovePart(HANDLE, Motion::still(Pose::at(hand))));
            assert_eq!(pair.owner().tip.value.ventilation_text(), ventilation_text);
        }
    }

    #[test]
    fn creation_without_the_library_names_the_library() {
        let error = Pair::<Trainer>::new("{}").err().unwrap();
        assert!(error.to_string().contains("example/breath"));
    }
}
