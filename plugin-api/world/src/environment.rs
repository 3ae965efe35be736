//! The service `environment/1`: the session's objects and the user's actions on them, as a user
//! interface sees them.

use crate::directory::{Grip, ObjectId, Ownership};
use crate::{Colour, Fidelity, Motion, Part, PeerId, Pose};
use crate::{bundles::Reference, channels::Peer};
use abi_stable::StableAbi;
use madake_module::abi::{ROption, RString, RVec};
use madake_module::{NodeId, Reply, interface};

/// Whether an object's module is running in this process.
#[repr(u8)]
#[derive(Clone, Debug, PartialEq, Eq, StableAbi)]
pub enum Condition {
    /// The object is a placeholder until a download ends or the user answers an approval prompt.
    Waiting,
    /// The object's module is running.
    Live,
    /// The object is a placeholder, because of the given failure.
    Failed(RString),
}

/// Describes an object of the session.
#[repr(C)]
#[derive(Clone, Debug, StableAbi)]
pub struct ObjectInfo {
    /// The object's id.
    pub id: ObjectId,
    /// The object's name. Two objects share a name only if they were added concurrently.
    pub name: RString,
    /// The name of the object's module.
    pub module: RString,
    /// The object's owner, and whether it is held.
    pub ownership: Ownership,
    /// Whether the object's module is running in this process.
    pub condition: Condition,
    /// The motion with which the object's body is shown.
    pub motion: Motion,
    /// The recent rate of messages from the object's owners, per second.
    pub actions_per_second: f64,
    /// The participant whose avatar the object is, if it is an avatar.
    pub avatar_of: ROption<PeerId>,
}

/// The module or model from which a new object is made.
#[repr(u8)]
#[derive(Clone, Debug, StableAbi)]
pub enum Source {
    /// An object module that the local user named by URL, path or standard name, and a JSON object
    /// to configure it.
    Module(RString, RString),
    /// An object module that an untrusted source may have named, and a JSON object to configure it.
    /// The module is loaded with the restrictions of
    /// [`Bundles::load`](crate::bundles::Bundles::load).
    Announced(Reference, RString),
    /// The path of a model file or a scan, and the length of a model's unit in metres if that is not
    /// the usual one for its format.
    Model(RString, ROption<f64>),
}

/// A request to add an object to the session.
#[repr(C)]
#[derive(Clone, Debug, StableAbi)]
pub struct Addition {
    /// The new object's name.
    pub name: RString,
    /// The module or model to make the object from.
    pub source: Source,
    /// The object's initial pose. By default a model keeps its file's frame, and any other object
    /// starts at the origin.
    pub pose: ROption<Pose>,
    /// Whether the object is shared or personal.
    pub tenure: Tenure,
}

/// Whether a new object is shared or personal. Only a shared object needs a name that is not yet in
/// use.
#[repr(u8)]
#[derive(Clone, Debug, PartialEq, Eq, StableAbi)]
pub enum Tenure {
    /// Any participant may take and move the object.
    Shared,
    /// The object [belongs](crate::directory::Description::belongs_to) to the local participant.
    Personal,
    /// The object belongs to the local participant, and has this [id in another
    /// system](crate::directory::Description::foreign_id).
    Foreign(RString),
}

/// An object's handle: the part that moves when a user grabs an object that everyone can use at
/// once.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, StableAbi)]
pub struct Handle {
    /// The part that serves as the handle.
    pub part: Part,
    /// Whether the local user is holding the handle.
    pub grip: Grip,
}

/// An action of the local user on an object. Unless the object has a [`Handle`], each action takes
/// ownership, and fails while another participant holds the object.
#[repr(u8)]
#[derive(Clone, Copy, Debug, StableAbi)]
#[expect(clippy::large_enum_variant, reason = "a box would cost each update an allocation")]
pub enum Action {
    /// Grabs this part, at this point in world coordinates.
    Grab(Part, [f64; 3]),
    /// Requests this motion for a part.
    Move(Part, Motion),
    /// Reports that tracking was lost. The object stays held, and everyone sees its pose as stale
    /// until the next move.
    LoseSight,
    /// Lets go of the object.
    Release,
    /// Requests this colour for the object.
    Paint(Colour),
}

/// The local user's head pose and pointer, which drive their avatar.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, StableAbi)]
pub struct Posture {
    /// The motion of the user's head, which looks along -Z at a point `scale` metres away.
    pub head: Motion,
    /// The start and the end of the user's pointing ray, in world coordinates. None if the user is
    /// not pointing.
    pub pointer: ROption<[[f64; 3]; 2]>,
}

impl Posture {
    /// Creates a posture at rest at `position`, with no pointer, whose focus is one metre away
    /// along -Z.
    pub fn standing(position: [f64; 3]) -> Self {
        Self { head: Motion::still(Pose::at(position)), pointer: ROption::RNone }
    }

    /// The point that the head looks at.
    pub fn focus(&self) -> [f64; 3] {
        self.head.pose.place([0.0, 0.0, -self.head.scale])
    }
}

/// A change in the session that a user interface may want to show.
#[repr(u8)]
#[derive(Clone, Debug, PartialEq, Eq, StableAbi)]
pub enum Event {
    /// The local participant has joined, and has the session's current state.
    Joined(Peer),
    /// Another participant has joined.
    PeerJoined(Peer),
    /// Another participant has left.
    PeerLeft(Peer),
    /// The object with this id and name has been added.
    Added(ObjectId, RString),
    /// The object with this id and name has been removed.
    Removed(ObjectId, RString),
    /// An object has logged this message for the user.
    Log(ObjectId, RString),
}

interface! {
    /// Runs a local copy of each object in the directory, and applies the local user's actions to
    /// them.
    pub struct Environment = "environment/1";
    pub trait EnvironmentProvider {
        /// Returns the callback that runs when there are events, and whenever objects may have
        /// changed.
        fn node(&mut self) -> Result<NodeId>;
        /// Returns the events of the current run of `node`.
        fn events(&mut self) -> Result<RVec<Event>>;
        /// Whether [`Event::Joined`] has been reported.
        fn has_joined(&mut self) -> Result<bool>;
        /// Whether the local participant is alone because the last of the other peers timed out.
        fn is_cut_off(&mut self) -> Result<bool>;
        /// Moves the local participant's avatar, if the setting `environment.avatar` names a module
        /// for it. In a world with cells, the area of interest follows the posture's
        /// [focus](Posture::focus).
        fn set_posture(&mut self, posture: Posture) -> Result<()>;
        /// Lists every object, in the order of their ids.
        fn objects(&mut self) -> Result<RVec<ObjectInfo>>;
        /// Returns the motion that a part will follow from now if nobody acts. Use it as the base
        /// of an [`Action::Move`] that changes one property. With local lag, this motion is ahead
        /// of what is shown.
        fn onward(&mut self, id: ObjectId, part: Part) -> Result<Motion>;
        /// Returns an object's handle, if it has one.
        fn handle(&mut self, id: ObjectId) -> Result<ROption<Handle>>;
        /// Adds an object for everyone, once its module has loaded locally, and replies with its
        /// id.
        fn add(&mut self, addition: Addition, reply: Reply<ObjectId>) -> Result<()>;
        /// Replaces an object's module for everyone, once the new module has loaded locally. The
        /// new copies are restored from the state that the old module saves.
        fn upgrade(&mut self, id: ObjectId, module: RString, reply: Reply<ObjectId>) -> Result<()>;
        /// Removes an object for everyone.
        fn remove(&mut self, id: ObjectId) -> Result<()>;
        /// Applies an action of the local user to an object. [`Action`] says when that fails.
        fn act(&mut self, id: ObjectId, action: Action) -> Result<()>;
        /// Takes ownership of an object, as an action does, and hands it off to `peer`. The reply
        /// comes when `peer` has accepted, or the handoff has failed.
        fn pass(&mut self, id: ObjectId, peer: PeerId, done: Reply<()>) -> Result<()>;
        /// Sets the fidelity at which this participant receives the objects' traffic. The initial
        /// level is the setting `environment.fidelity`, or else high.
        fn set_fidelity(&mut self, fidelity: Fidelity) -> Result<()>;
        /// While `is_needed`, forces low fidelity whatever level was chosen, in order to shed load.
        fn economise(&mut self, is_needed: bool) -> Result<()>;
        /// Saves the state of every locally owned object, so that the next owners continue from it.
        /// The program calls this before it stops, because the objects' modules are unloaded first.
        /// No further bundle is loaded after it.
        fn take_leave(&mut self) -> Result<()>;
        /// Writes the session's current state to a local file, as a bundle that can be opened
        /// later.
        fn save(&mut self, path: RString, done: Reply<()>) -> Result<()>;
    }
}
