use madake_object::{Axes, Colour, Convergence, Order, Pose, Reckoner, Result, Shape, Tolerance};
use serde::Deserialize;
use std::time::Duration;

/// The edge of the cube that stands in where no model is given.
const DEFAULT_CUBE_EDGE: f32 = 0.1;
const CONVERGENCE_TIME: Duration = Duration::from_millis(100);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Config {
    /// The model's path in the bundle.
    model: Option<String>,
    /// In place of a model.
    shape: Option<Shape>,
    /// Metres to one of the models' units.
    scale: Option<f64>,
    /// Whether somebody has said that `scale` is right.
    #[serde(default)]
    unit_stated: bool,
    /// The axes of the models' files.
    #[serde(default)]
    axes: Axes,
    /// What corrections of the unit have added to the body's position. Messages and saved states leave
    /// it out, so a correction and a move that are made at the same moment do not undo each other.
    #[serde(default)]
    pub(crate) shift: [f64; 3],
    colour: Option<Colour>,
    pub(crate) label: Option<String>,
    #[serde(default)]
    pub(crate) parts: Vec<Limb>,
    #[serde(default)]
    pub(crate) reckoning: Reckoning,
}

/// A part that moves on the body. Its model's origin is its joint.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Limb {
    model: Option<String>,
    shape: Option<Shape>,
    colour: Option<Colour>,
    /// Of the joint, on the body.
    #[serde(default)]
    position: [f64; 3],
}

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
    /// The body, in `pose`, and then the other parts.
    pub(crate) fn parts(&self, pose: Pose) -> impl Iterator<Item = (Shape, Option<Colour>, Pose)> {
        // Whoever has fitted parts together knows their unit.
        let is_unit_stated = self.unit_stated || !self.parts.is_empty();
        let (scale, axes) = (self.scale.unwrap_or(1.0), self.axes);
        let shape =
            move |model: &Option<String>, shape: &Option<Shape>, centred| match model.clone() {
                Some(path) => Shape::Model { path, scale, centred, axes, is_unit_stated },
                None => shape.clone().unwrap_or(Shape::Cuboid { size: [DEFAULT_CUBE_EDGE; 3] }),
            };
        let jointed = self
            .parts
            .iter()
            .map(move |it| (shape(&it.model, &it.shape, false), it.colour, Pose::at(it.position)));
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
        let distance = self.millimetres.map_or(default.distance, |it| it / 1e3);
        let angle = self.degrees.map_or(default.angle, f64::to_radians);
        if distance.min(angle) < 0.0 {
            return Err("bad config: millimetres and degrees must be 0 or more".into());
        }
        Ok(Reckoner::new(order, Tolerance { distance, angle }))
    }

    /// Whether rounding would use up over a fifth of the tolerance.
    pub(crate) fn needs_exact_encoding(&self) -> bool {
        self.millimetres.is_some_and(|it| it < 0.5) || self.degrees.is_some_and(|it| it < 0.1)
    }

    pub(crate) fn convergence(&self) -> Convergence {
        match self.convergence {
            Some(Curve::Snap) => Convergence::Snap,
            Some(Curve::Linear) => Convergence::Linear(CONVERGENCE_TIME),
            Some(Curve::Cubic) | None => Convergence::Cubic(CONVERGENCE_TIME),
        }
    }
}
