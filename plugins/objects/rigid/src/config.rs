//! The JSON config of a `rigid` object.

use madake_object::{Axes, Colour, Convergence, Order, Pose, Reckoner, Result, Shape, Tolerance};
use serde::Deserialize;
use std::time::Duration;

/// The edge of the cube that is shown when no model or shape is given, in metres.
const DEFAULT_CUBE_EDGE: f32 = 0.1;
/// How long a receiver takes to blend from a wrong prediction to the new one.
const CONVERGENCE_TIME: Duration = Duration::from_millis(100);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Config {
    /// The path of the body's model file in the bundle.
    model: Option<String>,
    /// A shape for the body, used when there is no `model`.
    shape: Option<Shape>,
    /// Metres per unit of the model files.
    scale: Option<f64>,
    /// Whether a user has confirmed `scale`.
    #[serde(default)]
    unit_stated: bool,
    /// The coordinate convention of the model files.
    #[serde(default)]
    axes: Axes,
    /// The point of the body's model file that is at the body's position, if not the default.
    centre: Option<[f64; 3]>,
    /// The offset in metres that unit corrections have added to the body's position. Messages and
    /// saved states exclude it, so a correction and a concurrent move do not undo each other.
    #[serde(default)]
    pub(crate) shift: [f64; 3],
    colour: Option<Colour>,
    pub(crate) label: Option<String>,
    #[serde(default)]
    pub(crate) parts: Vec<Limb>,
    #[serde(default)]
    pub(crate) reckoning: Reckoning,
}

/// The config of a jointed part, which moves relative to the body. Its model's origin is its joint.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Limb {
    model: Option<String>,
    shape: Option<Shape>,
    colour: Option<Colour>,
    /// The position of the joint in the body's frame, in metres.
    #[serde(default)]
    position: [f64; 3],
}

/// The settings of dead reckoning: its order, its error thresholds and its convergence curve.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Reckoning {
    order: Option<u8>,
    millimetres: Option<f64>,
    degrees: Option<f64>,
    convergence: Option<Curve>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Curve {
    Snap,
    Linear,
    Cubic,
}

impl Config {
    /// The shape, colour and initial pose of each part, starting with the body at `pose`.
    pub(crate) fn parts(&self, pose: Pose) -> impl Iterator<Item = (Shape, Option<Colour>, Pose)> {
        // An author who has fitted parts together must know their unit, so it counts as stated.
        let is_unit_stated = self.unit_stated || !self.parts.is_empty();
        let scale = self.scale.unwrap_or(1.0);
        let axes = self.axes;
        let centre = self.centre;
        let shape =
            move |model: &Option<String>, shape: &Option<Shape>, centred| match model.clone() {
                Some(path) => Shape::Model { path, scale, centred, axes, is_unit_stated, centre },
                None => shape.clone().unwrap_or(Shape::Cuboid { size: [DEFAULT_CUBE_EDGE; 3] }),
            };
        let jointed = self.parts.iter().map(move |part| {
            (shape(&part.model, &part.shape, false), part.colour, Pose::at(part.position))
        });
        [(shape(&self.model, &self.shape, true), self.colour, pose)].into_iter().chain(jointed)
    }
}

impl Reckoning {
    pub(crate) fn reckoner(&self) -> Result<Reckoner> {
        let order = match self.order {
            Some(1) => Order::First,
            Some(2) | None => Order::Second,
            Some(_) => return Err("bad config: the order of reckoning is 1 or 2".into()),
        };
        let default = Tolerance::default();
        let distance = self.millimetres.map_or(default.distance, |millimetres| millimetres / 1e3);
        let angle = self.degrees.map_or(default.angle, f64::to_radians);
        if distance.min(angle) < 0.0 {
            return Err("bad config: millimetres and degrees must be 0 or more".into());
        }
        Ok(Reckoner::new(order, Tolerance { distance, angle }))
    }

    /// Whether the tolerance is so fine that rounded packets would use up over a fifth of it.
    pub(crate) fn needs_exact_encoding(&self) -> bool {
        self.millimetres.is_some_and(|millimetres| millimetres < 0.5)
            || self.degrees.is_some_and(|degrees| degrees < 0.1)
    }

    pub(crate) fn convergence(&self) -> Convergence {
        match self.convergence {
            Some(Curve::Snap) => Convergence::Snap,
            Some(Curve::Linear) => Convergence::Linear(CONVERGENCE_TIME),
            Some(Curve::Cubic) | None => Convergence::Cubic(CONVERGENCE_TIME),
        }
    }
}
