use crate::{Colour, Error, Motion, Part, PeerId, Pose, Result, Time};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

/// What an object starts from. It is the same for every copy.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Setup<'a> {
    /// What participants call the object.
    pub name: &'a str,
    /// Where it was put.
    pub pose: Pose,
    /// For random numbers that every copy agrees on.
    pub seed: u64,
    config: &'a str,
}

impl<'a> Setup<'a> {
    /// `config` is a JSON object.
    pub fn new(name: &'a str, pose: Pose, seed: u64, config: &'a str) -> Self {
        Self { name, pose, seed, config }
    }

    /// The configuration given by whoever added the object.
    pub fn config<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_str(self.config).map_err(|why| Error::new(format!("bad config: {why}")))
    }
}

/// What the local user does to an object.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Input {
    /// The user has taken hold of it.
    Touch {
        /// The part that was hit.
        part: Part,
        /// Where, in the world.
        point: [f64; 3],
    },
    /// The user wants its body to move like this: a step of a drag, a spin or a placement. The steps
    /// of a drag or a tracker come at rest, between `Touch` and `Release`. An avatar is told where
    /// its user's head is: that looks along -Z, at something as many metres away as its scale.
    Move(Motion),
    /// The user has let go.
    Release,
    /// The user wants another part to move like this, relative to the body.
    MovePart(Part, Motion),
    /// The user wants it in this colour.
    Paint(Colour),
    /// The user whose avatar it is points from one point of the world at another, or at nothing.
    Point(Option<[[f64; 3]; 2]>),
    /// The tracked tool that moves its [handle](Context::set_handle) is out of sight, until the next move.
    LoseSight,
}

/// Bytes from another copy of the object.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Message<'a> {
    /// Whose copy.
    pub from: PeerId,
    /// That copy's [`Context::now`] when it sent or saved them, on this participant's clock.
    pub sent: Time,
    /// What it sent.
    #[serde(with = "serde_bytes")]
    pub bytes: &'a [u8],
}

impl<'a> Message<'a> {
    /// A message with these fields.
    pub fn new(from: PeerId, sent: Time, bytes: &'a [u8]) -> Self {
        Self { from, sent, bytes }
    }
}
