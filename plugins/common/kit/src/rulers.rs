//! The length that a ruler shows, for the window and for scripts alike.

use madake_world::{Pose, directory::ObjectId};

/// One end of a ruler.
#[derive(Clone, Copy)]
pub struct RulerEnd {
    /// Where it is in the world.
    pub position: [f64; 3],
    /// The object that it is on: the ruler itself, if it is attached to nothing.
    pub object: ObjectId,
    /// How many times its natural size that object is shown.
    pub scale: f64,
    /// False on a placeholder, and on a model whose unit is not [known](crate::has_known_unit).
    pub has_known_unit: bool,
}

/// Why a ruler shows no length.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoLength {
    /// An end is on a model whose unit is not known.
    UnknownUnit,
    /// It spans two things that are not both at their natural size, so no real distance matches it.
    Rescaled,
}

/// In metres, at the natural size of what the ruler is on.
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
