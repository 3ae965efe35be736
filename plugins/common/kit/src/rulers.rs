//! Computes what a ruler, an angle or a drawing shows, for both the window and the control stream.

use crate::lengths::length;
use madake_world::{Pose, directory::ObjectId};

/// One end of a ruler.
#[derive(Clone, Copy)]
pub struct RulerEnd {
    /// The end's position in the world, in metres.
    pub position: [f64; 3],
    /// The object that the end is attached to, or the ruler itself if it is attached to nothing.
    pub object: ObjectId,
    /// The scale at which `object` is shown, where 1 is its natural size.
    pub scale: f64,
    /// Whether lengths at this end are meaningful. It is false on a placeholder, and on a model
    /// whose unit is not [known](crate::has_known_unit).
    pub has_known_unit: bool,
}

/// Why a ruler shows no length.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoLength {
    /// An end is on a model whose unit is not known.
    UnknownUnit,
    /// The ruler spans two objects that are not both at their natural size, so it matches no real
    /// distance.
    Rescaled,
}

/// A ruler's length in metres, at the natural size of the object that it is on.
pub fn ruler_length([start, end]: [RulerEnd; 2]) -> Result<f64, NoLength> {
    let shown = Pose::at(start.position).distance_to(Pose::at(end.position));
    if !start.has_known_unit || !end.has_known_unit {
        Err(NoLength::UnknownUnit)
    } else if start.scale == end.scale && (start.object == end.object || start.scale == 1.0) {
        Ok(shown / start.scale)
    } else {
        Err(NoLength::Rescaled)
    }
}

/// The angle at `vertex` between the directions to two points, in degrees. None if either is at the vertex.
pub fn angle_degrees([start, vertex, end]: [[f64; 3]; 3]) -> Option<f64> {
    let [first, second] =
        [start, end].map(|point| [0, 1, 2].map(|axis| point[axis] - vertex[axis]));
    let lengths = length(first) * length(second);
    let dot: f64 = (0..3).map(|axis| first[axis] * second[axis]).sum();
    lengths.is_normal().then(|| (dot / lengths).clamp(-1.0, 1.0).acos().to_degrees())
}

/// The length of a line through `points`, in their unit.
pub fn polyline_length(points: &[[f32; 3]]) -> f64 {
    let step =
        |[from, to]: &[[f32; 3]; 2]| length([0, 1, 2].map(|axis| (to[axis] - from[axis]).into()));
    points.array_windows().map(step).sum()
}
