//! Draws and animates the patient's lungs and airways, and the breathing tube.

use crate::airway::{Side, Tip};
use crate::anatomy;
use crate::breathing::{Breathing, DEPTHS};
use madake_object::{Colour, Context, Motion, Part, Pose, Shape};

/// The part that shows the tube's tip, and that users drag.
pub(crate) const HANDLE: Part = Part(1);
const TUBE: Part = Part(2);
const TRACHEA: Part = Part(3);
/// The parts of the right lung and the left lung.
const LUNGS: [Part; 2] = [Part(4), Part(5)];
/// The parts of the right and the left bronchial tree.
const TREES: [Part; 2] = [Part(6), Part(7)];

const PINK: Colour = [0.96, 0.5, 0.52, 0.5];
const AIRLESS: Colour = [0.5, 0.45, 0.66, 0.5];
/// The time constant, in seconds, with which a lung responds to a change of depth or of the tube's
/// position.
const RESPONSE_TIME: f64 = 0.2;

pub(crate) struct Patient {
    /// Each lung's current tidal volume, as a share of the deepest breath.
    tidal_shares: [f32; 2],
}

impl Patient {
    pub(crate) fn new(context: &mut Context) -> Self {
        let mut add_part = |part, shape, colour| {
            context.set_shape(part, shape);
            context.set_colour(part, colour);
        };
        add_part(HANDLE, Shape::Sphere { radius: 0.0056 }, [0.2, 1.0, 0.45, 1.0]);
        add_part(TRACHEA, anatomy::trachea(), [0.95, 0.9, 0.86, 0.4]);
        for (nth, side) in Side::BOTH.into_iter().enumerate() {
            add_part(LUNGS[nth], anatomy::lung(side), PINK);
            add_part(TREES[nth], anatomy::bronchial_tree(side), [0.98, 0.93, 0.86, 1.0]);
        }
        context.set_colour(TUBE, [0.15, 0.6, 1.0, 1.0]);
        context.set_handle(HANDLE);
        Self { tidal_shares: [0.0; 2] }
    }

    pub(crate) fn show_tube(&self, context: &mut Context, tip: Tip) {
        context.set_shape(TUBE, anatomy::tube(tip));
        context.set_motion(HANDLE, Motion::still(Pose::at(tip.position().into())));
        for (part, side) in LUNGS.into_iter().zip(Side::BOTH) {
            context.set_colour(part, if tip.inflates(side) { PINK } else { AIRLESS });
        }
    }

    /// Sets the morph weights for one frame. `fullness` is the waveform's current value, and
    /// `seconds` is the time since the last call.
    pub(crate) fn breathe(
        &mut self,
        context: &mut Context,
        breathing: Breathing,
        tip: Tip,
        fullness: f32,
        seconds: f64,
    ) {
        let depth = f32::from(breathing.depth) / f32::from(*DEPTHS.end());
        for (nth, side) in Side::BOTH.into_iter().enumerate() {
            let share = &mut self.tidal_shares[nth];
            let wanted = if tip.inflates(side) { depth } else { 0.0 };
            *share = wanted + (*share - wanted) * (-seconds / RESPONSE_TIME).exp() as f32;
            context.set_weights(LUNGS[nth], &[*share * fullness]);
            context.set_weights(TREES[nth], &[*share * fullness]);
        }
        context.set_weights(TRACHEA, &[self.tidal_shares[0].max(self.tidal_shares[1]) * fullness]);
    }
}
