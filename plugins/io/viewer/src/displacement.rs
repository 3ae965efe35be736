//! How far an object is from where it began, as six numbers that the user can change.

use crate::geometry::{isometry, turned_about};
use madake_module::Result;
use madake_world::{Motion, Part, Pose, directory::ObjectId, environment::Action};
use nalgebra::{Point3, UnitQuaternion, Vector3};

#[derive(Clone, Copy)]
pub(crate) enum DisplacementAxis {
    /// The millimetres along the axis with this index.
    Shift(usize),
    /// The degrees about the axis with this index.
    Turn(usize),
}

/// The shift of a body's centre in millimetres, and its rotation vector in degrees.
pub(crate) fn between(start: Pose, present: Pose) -> [Vector3<f64>; 2] {
    let [start, present] = [start, present].map(isometry);
    let millimetres = (present.translation.vector - start.translation.vector) * 1e3;
    [millimetres, (present.rotation / start.rotation).scaled_axis().map(f64::to_degrees)]
}

#[derive(Clone)]
pub(crate) struct Displacement {
    pub(crate) object: ObjectId,
    /// The objects that move as one with it.
    pub(crate) together: Vec<ObjectId>,
    pub(crate) start: Pose,
    pub(crate) motion: Motion,
    pub(crate) pivot: Point3<f64>,
}

impl Displacement {
    pub(crate) fn get(&self, component: DisplacementAxis) -> f64 {
        let [millimetres, degrees] = between(self.start, self.motion.pose);
        match component {
            DisplacementAxis::Shift(axis) => millimetres[axis],
            DisplacementAxis::Turn(axis) => degrees[axis],
        }
    }

    /// The action that gives one component a new value.
    pub(crate) fn set(&self, component: DisplacementAxis, value: f64) -> Action {
        let present = self.motion.pose;
        let change = value - self.get(component);
        let pose = match component {
            DisplacementAxis::Shift(axis) => {
                Pose::at(Vector3::ith(axis, change / 1e3).into()).then(present)
            }
            DisplacementAxis::Turn(axis) => {
                let [_, degrees] = between(self.start, present);
                let [old, new] = [degrees, degrees + Vector3::ith(axis, change)]
                    .map(|degrees| UnitQuaternion::from_scaled_axis(degrees.map(f64::to_radians)));
                turned_about(present, self.pivot, (new / old).scaled_axis())
            }
        };
        Action::Move(Part::BODY, Motion { pose, ..self.motion })
    }
}

/// Reads a number as a user types it, with a decimal point or a decimal comma.
pub(crate) fn parse_number(text: &str) -> Result<f64> {
    let number = text.trim().replace(',', ".").replace('−', "-").parse::<f64>().ok();
    Ok(number
        .filter(|number| number.is_finite())
        .ok_or_else(|| format!("“{text}” is no number; type one such as 5 or -2.5"))?)
}
