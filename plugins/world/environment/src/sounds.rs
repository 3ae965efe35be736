//! Holds the sounds that objects play, until the module that plays them takes them.

use madake_module::{NodeId, Result, Time};
use madake_world::scene::Scene;
use madake_world::{Part, directory::ObjectId, sounds::Sound};

/// More sounds than this at one moment could not be told apart, and are dropped.
const MAX_WAITING: usize = 16;

pub(crate) struct SoundQueue {
    /// The callback after which the sounds are taken.
    pub(crate) node: NodeId,
    pub(crate) waiting: Vec<Sound>,
}

impl SoundQueue {
    pub(crate) fn push(&mut self, sound: Sound) {
        if self.waiting.len() < MAX_WAITING {
            self.waiting.push(sound);
        }
    }
}

/// Where a part is in the world, as if it moved with its own body. A part that is not in the scene
/// is where its body is.
pub(crate) fn position_of(
    scene: &Scene,
    now: Time,
    object: ObjectId,
    part: Part,
) -> Result<[f64; 3]> {
    let body = scene.motion(object, Part::BODY)?.unwrap_or_default();
    let on_body = match scene.motion(object, part)?.into_option() {
        Some(motion) if part != Part::BODY => motion.at(now).position,
        _ => [0.0; 3],
    };
    Ok(body.at(now).place(on_body.map(|metres| metres * body.scale_at(now))))
}
