use crate::{Colour, Context, Error, Motion, Part, Pose, Result, Time};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::fmt;

/// One participant's copy of an object.
///
/// The session keeps copies alike even where messages were lost or sent before a participant came:
/// soon after the owner has sent anything, it [`save`](Self::save)s the owner's copy and
/// [`restore`](Self::restore)s the others from that.
///
/// A panic stops the module and turns all its objects into placeholders. The session goes on.
#[expect(unused_variables, reason = "the defaults ignore their events")]
pub trait Object: Sized + 'static {
    /// Makes a copy, not yet the owner, with its body at rest in [`Setup::pose`]. After an error
    /// the object is a placeholder.
    fn create(context: &mut Context, setup: Setup) -> Result<Self>;

    /// This copy has become the owner or ceased to be: see [`Context::is_owner`].
    fn ownership_changed(&mut self, context: &mut Context) {}

    /// A [`Context::pass_to`] was not accepted within three seconds and three round trips. This copy
    /// is still the owner.
    fn pass_failed(&mut self, context: &mut Context) {}

    /// Somebody has come or gone: see [`Context::participants`].
    fn presence_changed(&mut self, context: &mut Context) {}

    /// The local user did something to the object. Unless it has a [handle](Context::set_handle),
    /// they have been made its owner first.
    fn input(&mut self, context: &mut Context, input: Input) {}

    /// Another copy sent bytes. They come from the network: expect anything.
    fn receive(&mut self, context: &mut Context, message: Message) {}

    /// A timer from [`Context::set_timer`] is due.
    fn timer(&mut self, context: &mut Context, timer: Timer) {}

    /// All that a new copy needs in order to be like this one, at [`Context::now`]: up to a
    /// megabyte. If it is empty, nothing is restored.
    fn save(&self, context: &Context) -> Vec<u8> {
        Vec::new()
    }

    /// Takes on what an owner saved. Unless you say otherwise, a saved state is one more message.
    ///
    /// While a part moves or a timer is set, and no message has followed the state, it comes again
    /// whenever its `sent` is better known or the clocks have drifted apart.
    fn restore(&mut self, context: &mut Context, state: Message) {
        self.receive(context, state);
    }
}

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

/// How many timers an object may have set at once.
pub const MAX_TIMERS: usize = 256;

/// One of an object's timers. Number them as you like.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Timer(pub u32);

/// One run of one participant's program.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(Serialize, Deserialize)]
#[cfg_attr(not(target_family = "wasm"), derive(abi_stable::StableAbi))]
pub struct PeerId(pub u64);

impl fmt::Display for PeerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

/// Somebody in the session.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Participant {
    /// The `from` of their messages.
    pub id: PeerId,
    /// The name that they chose.
    pub name: String,
}

impl Participant {
    /// A participant with these fields.
    pub fn new(id: PeerId, name: String) -> Self {
        Self { id, name }
    }
}
