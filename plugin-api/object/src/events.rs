//! The arguments that an object's methods receive: its setup, user input, and messages from other
//! copies.

use crate::{Colour, Error, Motion, Part, PeerId, Pose, Result, ScanAdjustment, Time};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

/// The initial parameters of an object. They are the same for every copy.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Setup<'a> {
    /// The object's name in the session.
    pub name: &'a str,
    /// The pose at which the object was placed, in the world.
    pub pose: Pose,
    /// A seed for random numbers that every copy agrees on.
    pub seed: u64,
    config: &'a str,
}

impl<'a> Setup<'a> {
    /// Creates a setup. `config` must be the text of a JSON object.
    pub fn new(name: &'a str, pose: Pose, seed: u64, config: &'a str) -> Self {
        Self { name, pose, seed, config }
    }

    /// Deserialises the JSON configuration that was given when the object was added. Fails if the
    /// configuration does not fit `T`.
    pub fn config<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_str(self.config).map_err(|why| Error::new(format!("bad config: {why}")))
    }
}

/// An action of the local user on an object.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Input {
    /// The user has clicked or grabbed the object.
    Touch {
        /// The part that was hit.
        part: Part,
        /// The point that was hit, in world coordinates.
        point: [f64; 3],
    },
    /// The user asks for this motion of the body: a step of a drag, a spin or a placement.
    ///
    /// The steps of a drag or a tracked tool are motions at rest, and come between `Touch` and
    /// `Release`. For an avatar, the motion is that of its user's head, which looks along -Z at a
    /// point `scale` metres away.
    Move(Motion),
    /// The user has let go of the object.
    Release,
    /// The user asks for this motion of a part other than the body, relative to the body.
    MovePart(Part, Motion),
    /// The user asks for the object to have this colour.
    Paint(Colour),
    /// For an avatar: its user points from the first world position at the second, or has stopped
    /// pointing.
    Point(Option<[[f64; 3]; 2]>),
    /// The tracker has lost sight of the tool that moves the object's
    /// [handle](crate::Context::set_handle). The loss lasts until the next move.
    LoseSight,
    /// For a [scan](crate::Shape::Scan): the user changes how it is shown.
    AdjustScan(ScanAdjustment),
}

/// What a frame of [`Context::send_frame`](crate::Context::send_frame) depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FrameKind {
    /// The frame is complete by itself. It makes all earlier frames needless.
    Key,
    /// The frame has all that has changed since the last key frame. It makes earlier delta frames needless.
    Delta,
}

/// A message or a saved state from another copy of the object.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Message<'a> {
    /// The participant whose copy sent or saved the bytes.
    pub from: PeerId,
    /// When the bytes were sent or saved: the sender's [`Context::now`](crate::Context::now),
    /// converted to the local clock. Use this time for latency compensation.
    pub sent: Time,
    /// The payload, in the object's own format.
    #[serde(with = "serde_bytes")]
    pub bytes: &'a [u8],
}

impl<'a> Message<'a> {
    /// Creates a message, as a session or a test does.
    pub fn new(from: PeerId, sent: Time, bytes: &'a [u8]) -> Self {
        Self { from, sent, bytes }
    }
}
