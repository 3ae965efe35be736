//! The `marks` object: an annotation that a participant puts on another object. It is a pin, a
//! ruler, an angle, a drawing, a cutting plane, a tint, the object's membership of a group, or the
//! whole voxels of a scan.
//!
//! Anyone can move or paint a mark. Each message is the mark's whole state.

use madake_object::{
    Colour, Context, Input, MAX_POLYLINE_POINTS, Message, Motion, Object, Part, Pose, Result,
    Setup, Shape,
};
use serde::{Deserialize, Serialize};

/// The part that is the second end of a ruler or an angle.
const FAR_END: Part = Part(1);
const VERTEX: Part = Part(2);
const UNTINTED: Colour = [1.0; 4];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Config {
    kind: Kind,
    at: Spot,
    /// The second end of a ruler or an angle. Other kinds of mark ignore it.
    to: Option<Spot>,
    /// Where the two lines of an angle meet.
    vertex: Option<Spot>,
    /// The points of a drawing, relative to `at`.
    #[serde(default)]
    points: Vec<[f32; 3]>,
    #[serde(default)]
    text: String,
    /// The header of a scan's voxels, in the mark's bundle.
    #[serde(default)]
    path: String,
    colour: Option<Colour>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Pin,
    Ruler,
    Angle,
    Drawing,
    Cut,
    Tint,
    /// Shows nothing. The environment moves the objects whose marks have the same text as one.
    Group,
    Voxels,
}

/// A point on a part of the named object, or in the world if no object is named.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Spot {
    object: Option<String>,
    part: Option<Part>,
    #[serde(default)]
    position: [f64; 3],
    normal: Option<[f64; 3]>,
    /// The metres per file unit of the object's model when `position` was recorded.
    scale: Option<f64>,
    /// The model's current metres per file unit. The environment supplies this if the unit has
    /// since been corrected.
    present_scale: Option<f64>,
}

fn scaled(pose: Pose, factor: f64) -> Pose {
    Pose { position: pose.position.map(|coordinate| coordinate * factor), ..pose }
}

fn polyline(points: &[[f32; 3]], factor: f32) -> Result<Shape> {
    let points = Vec::from_iter(points.iter().map(|point| point.map(|metres| metres * factor)));
    let is_finite = points.as_flattened().iter().all(|metres| metres.is_finite());
    if !is_finite || !(2..=MAX_POLYLINE_POINTS).contains(&points.len()) {
        return Err(format!(
            r#"bad config: a drawing needs 2 to {MAX_POLYLINE_POINTS} finite "points""#
        )
        .into());
    }
    Ok(Shape::Polyline { points })
}

impl Spot {
    /// The factor by which unit corrections have scaled the model since this spot was recorded.
    fn unit_ratio(&self) -> f64 {
        self.present_scale.zip(self.scale).map_or(1.0, |(now, then)| now / then)
    }

    /// Puts `part` at this spot. Returns the spot's pose as it was recorded, before any unit
    /// correction.
    fn place(&self, context: &mut Context, part: Part) -> Result<Pose> {
        let pose = Pose::standing(self.position, self.normal.unwrap_or([0.0, 1.0, 0.0]));
        let shown = scaled(pose, self.unit_ratio());
        if !shown.is_valid() || !self.unit_ratio().is_normal() {
            return Err("bad config: a position or normal is too large".into());
        }
        if let Some(object) = &self.object {
            context.attach(part, object, self.part.unwrap_or(Part::BODY));
        }
        context.set_motion(part, Motion::still(shown));
        Ok(pose)
    }

    /// Puts a further part of the mark at this spot. `start` is the spot of the mark's body.
    fn place_after(&self, start: &Self, context: &mut Context, part: Part) -> Result<()> {
        let pose = self.place(context, part)?;
        if self.object.is_none() {
            let body = start.place(context, Part::BODY)?;
            context.set_motion(part, Motion::still(body.inverse().then(pose)));
        }
        Ok(())
    }
}

/// A mark's state, which is also its message.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Mark {
    /// The pose at the scale that the model had when the mark was made, so that a unit correction
    /// invalidates no saved state.
    pose: Pose,
    colour: Option<Colour>,
    /// The factor from `pose` to the shown position. It comes from the local config, and is not
    /// sent.
    #[serde(skip)]
    unit_ratio: f64,
}

impl Mark {
    fn show(&self, context: &mut Context) {
        context.set_motion(Part::BODY, Motion::still(scaled(self.pose, self.unit_ratio)));
        if let Some(colour) = self.colour {
            context.set_colour(Part::BODY, colour);
        }
    }
}

impl Object for Mark {
    fn create(context: &mut Context, setup: Setup) -> Result<Self> {
        let Config { kind, at, to, vertex, points, text, path, colour } = setup.config()?;
        // A part cannot lose its colour, so a tint starts with one for an undo to go back to.
        let colour = colour.or(matches!(kind, Kind::Tint).then_some(UNTINTED));
        let is_like_start = |spot: &Spot| spot.object.is_some() == at.object.is_some();
        let shape = match (kind, to.filter(is_like_start), vertex.filter(is_like_start)) {
            (Kind::Ruler, Some(to), _) => {
                to.place_after(&at, context, FAR_END)?;
                Some(Shape::Ruler { to: FAR_END })
            }
            (Kind::Angle, Some(to), Some(vertex)) => {
                to.place_after(&at, context, FAR_END)?;
                vertex.place_after(&at, context, VERTEX)?;
                Some(Shape::Angle { vertex: VERTEX, to: FAR_END })
            }
            (Kind::Ruler, ..) => {
                return Err(
                    r#"bad config: a ruler needs "at" and "to", both on objects or neither"#.into(),
                );
            }
            (Kind::Angle, ..) => {
                return Err(
                    r#"bad config: an angle needs "at", "vertex" and "to", all on objects or none"#
                        .into(),
                );
            }
            (Kind::Drawing, ..) => Some(polyline(&points, at.unit_ratio() as f32)?),
            (Kind::Pin, ..) => Some(Shape::Pin),
            (Kind::Cut, ..) => Some(Shape::Cut),
            (Kind::Tint, ..) => Some(Shape::Tint),
            (Kind::Group, ..) => None,
            (Kind::Voxels, ..) => Some(Shape::Voxels { path }),
        };
        let mark =
            Self { pose: at.place(context, Part::BODY)?, colour, unit_ratio: at.unit_ratio() };
        if let Some(shape) = shape {
            context.set_shape(Part::BODY, shape);
            context.set_label(Part::BODY, &text);
        }
        mark.show(context);
        Ok(mark)
    }

    fn input(&mut self, context: &mut Context, input: Input) {
        match input {
            Input::Move(motion) => {
                self.pose = scaled(motion.at(context.now()), 1.0 / self.unit_ratio)
            }
            Input::Paint(colour) => self.colour = Some(colour),
            _ => return,
        }
        self.show(context);
        context.send(&self.save(context));
    }

    fn receive(&mut self, context: &mut Context, message: Message) {
        // A message that reaches the owner is a late one from a former owner, and is ignored.
        if !context.is_owner() {
            self.restore(context, message);
        }
    }

    fn save(&self, _: &Context) -> Vec<u8> {
        postcard::to_stdvec(self).expect("numbers serialise")
    }

    fn restore(&mut self, context: &mut Context, state: Message) {
        if let Ok(mark) = postcard::from_bytes::<Self>(state.bytes)
            && mark.pose.is_valid()
        {
            *self = Self { unit_ratio: self.unit_ratio, ..mark };
            self.show(context);
        }
    }
}

madake_object::export_object!(Mark);

#[cfg(test)]
mod tests {
    use super::*;
    use madake_object::{Pair, PeerId};

    #[test]
    fn a_late_joiner_finds_a_mark_as_it_was_left() {
        let mut pair = Pair::<Mark>::new(r#"{"kind":"cut","at":{"object":"jaw"}}"#).unwrap();
        let (pose, colour) =
            (Pose::standing([0.0, 0.1, 0.0], [1.0, 0.0, 0.0]), [1.0, 0.0, 0.0, 0.5]);
        pair.input(Input::Move(Motion::still(pose)));
        pair.input(Input::Paint(colour));
        pair.join_late().unwrap();
        assert!(pair.replica().pose.angle_to(pose) < 1e-6);
        assert_eq!(
            (pair.replica().pose.position, pair.replica().colour),
            (pose.position, Some(colour))
        );
    }

    #[test]
    fn a_ruler_with_one_end_is_refused() {
        let refusal = Pair::<Mark>::new(r#"{"kind":"ruler","at":{}}"#).err().unwrap();
        assert!(refusal.to_string().contains(r#"needs "at" and "to""#));
    }

    #[test]
    fn a_damaged_config_is_refused_or_gives_a_valid_pose() {
        let samples = [
            r#"{"kind":"pin","at":{"object":"jaw","part":1,"normal":[0,0.5,1]},"text":"here"}"#,
            r#"{"kind":"ruler","at":{"position":[1,2,3]},"to":{},"colour":[1,0.5,0,1]}"#,
            r#"{"kind":"drawing","at":{},"points":[[0,0,0],[0.5,1e9,2]]}"#,
        ];
        madake_fuzz::text(&samples, 5000, |config| {
            let Ok(pair) = Pair::<Mark>::new(config) else { return false };
            assert!(pair.replica().pose.is_valid());
            true
        });
    }

    #[test]
    fn a_damaged_message_gives_a_valid_pose_or_nothing() {
        const BEFORE: Mark = Mark { pose: Pose::at([0.0; 3]), colour: None, unit_ratio: 1.0 };
        /// A test mark whose config is a list of bytes, which it receives as a message when it is
        /// created.
        struct Preloaded(Mark);
        impl Object for Preloaded {
            fn create(context: &mut Context, setup: Setup) -> Result<Self> {
                let (bytes, now, mut mark) = (setup.config::<Vec<u8>>()?, context.now(), BEFORE);
                mark.receive(context, Message::new(PeerId(0), now, &bytes));
                Ok(Self(mark))
            }
        }
        let sample =
            Mark { pose: Pose::at([1.0, 2.0, 3.0]), colour: Some([0.5; 4]), unit_ratio: 1.0 };
        madake_fuzz::bytes(&[postcard::to_stdvec(&sample).unwrap()], 3000, |bytes| {
            let mark = Pair::<Preloaded>::new(&format!("{bytes:?}")).unwrap().replica().0;
            assert!(mark.pose.is_valid());
            mark != BEFORE
        });
    }

    #[test]
    fn a_state_is_as_released() {
        let mark = Mark {
            pose: Pose::at([1.0, 2.0, 3.0]),
            colour: Some([1.0, 0.5, 0.25, 0.125]),
            unit_ratio: 1.0,
        };
        madake_fuzz::pin_serialised("src/state.pinned", &[("mark", mark)]);
    }
}
