//! The session, as a user interface sees it.

use crate::directory::{Grip, ObjectId, Ownership};
use crate::{Colour, Fidelity, Motion, Part, PeerId, Pose};
use crate::{bundles::Reference, channels::Peer};
use abi_stable::StableAbi;
use madake_module::abi::{ROption, RString, RVec};
use madake_module::{NodeId, Reply, interface};

/// Whether an object's module runs here.
#[repr(u8)]
#[derive(Clone, Debug, PartialEq, Eq, StableAbi)]
pub enum Condition {
    /// A placeholder, until a download ends or the user answers.
    Waiting,
    /// It runs.
    Live,
    /// A placeholder, for this reason.
    Failed(RString),
}

/// An object of the session.
#[repr(C)]
#[derive(Clone, Debug, StableAbi)]
pub struct ObjectInfo {
    /// Its id.
    pub id: ObjectId,
    /// Its name, which two objects share only if they were added at the same moment.
    pub name: RString,
    /// Its module's name.
    pub module: RString,
    /// Who owns it.
    pub ownership: Ownership,
    /// Whether it runs here.
    pub condition: Condition,
    /// How its body is shown to move.
    pub motion: Motion,
    /// How many messages a second its owners have sent lately.
    pub actions_per_second: f64,
    /// The participant whom it stands for.
    pub avatar_of: ROption<PeerId>,
}

/// What the local user brings to the session.
#[repr(u8)]
#[derive(Clone, Debug, StableAbi)]
pub enum Source {
    /// An object module, by URL, path or standard name, and a JSON object to configure it.
    Module(RString, RString),
    /// Likewise, but anyone may have named it: see [`Bundles::load`](crate::bundles::Bundles::load).
    Announced(Reference, RString),
    /// A model file, and how many metres its unit is, if not as usual for its format.
    Model(RString, ROption<f64>),
}

/// An object to add.
#[repr(C)]
#[derive(Clone, Debug, StableAbi)]
pub struct Addition {
    /// What to call it.
    pub name: RString,
    /// What it is.
    pub source: Source,
    /// Where to put it. A model otherwise keeps its file's frame, and the rest go to the origin.
    pub pose: ROption<Pose>,
    /// Whose it is to be.
    pub tenure: Tenure,
}

/// Whose a new object is. Only a shared one needs a name that is new.
#[repr(u8)]
#[derive(Clone, Debug, PartialEq, Eq, StableAbi)]
pub enum Tenure {
    /// Everyone's.
    Shared,
    /// It [belongs](crate::directory::Description::belongs_to) to this participant.
    Personal,
    /// Likewise, with this [id in another system](crate::directory::Description::foreign_id).
    Foreign(RString),
}

/// The part that moves when a user takes hold of an object that everyone uses at once.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, StableAbi)]
pub struct Handle {
    /// Which part.
    pub part: Part,
    /// How the local user holds it.
    pub grip: Grip,
}

/// What the local user does to an object. Unless that has a [`Handle`], each takes ownership, and
/// fails while somebody else holds it.
#[repr(u8)]
#[derive(Clone, Copy, Debug, StableAbi)]
#[expect(clippy::large_enum_variant, reason = "a box would cost each update an allocation")]
pub enum Action {
    /// Takes hold of this part, at this point of the world.
    Grab(Part, [f64; 3]),
    /// Asks for this motion of a part.
    Move(Part, Motion),
    /// Keeps hold, and shows everyone that the pose is stale, until the next move.
    LoseSight,
    /// Lets go.
    Release,
    /// Asks for this colour.
    Paint(Colour),
}

/// How the local user is to appear.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, StableAbi)]
pub struct Posture {
    /// It looks along -Z, at something as many metres away as its scale.
    pub head: Motion,
    /// The points of the world from which and at which they point.
    pub pointer: ROption<[[f64; 3]; 2]>,
}

impl Posture {
    /// At a point, and concerned with what is around it.
    pub fn standing(position: [f64; 3]) -> Self {
        Self { head: Motion::still(Pose::at(position)), pointer: ROption::RNone }
    }

    /// The point that the head looks at.
    pub fn focus(&self) -> [f64; 3] {
        self.head.pose.place([0.0, 0.0, -self.head.scale])
    }
}

/// Something that the user may want to hear of.
#[repr(u8)]
#[derive(Clone, Debug, PartialEq, Eq, StableAbi)]
pub enum Event {
    /// This participant is in, and has the present state.
    Joined(Peer),
    /// Another has come.
    PeerJoined(Peer),
    /// Another has gone.
    PeerLeft(Peer),
    /// The object with this name has come.
    Added(ObjectId, RString),
    /// The object with this name has gone.
    Removed(ObjectId, RString),
    /// An object has something to say.
    Log(ObjectId, RString),
}

interface! {
    /// Brings the directory's objects to life.
    pub struct Environment = "environment/1";
    pub trait EnvironmentProvider {
        /// Runs when there are events, and whenever objects may have changed.
        fn node(&mut self) -> Result<NodeId>;
        /// What this run of `node` has brought.
        fn events(&mut self) -> Result<RVec<Event>>;
        /// Whether [`Event::Joined`] has come.
        fn has_joined(&mut self) -> Result<bool>;
        /// Whether this participant is alone, because the last of the others fell silent.
        fn is_cut_off(&mut self) -> Result<bool>;
        /// Moves this participant's avatar, if the setting `environment.avatar` names a module for it.
        /// In a world with cells, what is in range follows the point that it looks at.
        fn set_posture(&mut self, posture: Posture) -> Result<()>;
        /// Every object, in the order of their ids.
        fn objects(&mut self) -> Result<RVec<ObjectInfo>>;
        /// How a part goes on from now if nobody acts: the start for an [`Action::Move`] that
        /// changes one thing. With local lag, it is ahead of what is shown.
        fn onward(&mut self, id: ObjectId, part: Part) -> Result<Motion>;
        /// An object's handle, if it has one.
        fn handle(&mut self, id: ObjectId) -> Result<ROption<Handle>>;
        /// Adds an object for everyone, once it has loaded here.
        fn add(&mut self, addition: Addition, reply: Reply<ObjectId>) -> Result<()>;
        /// Swaps an object's module for everyone, once the new one has loaded here. The new copies
        /// are restored from what the old one saves.
        fn upgrade(&mut self, id: ObjectId, module: RString, reply: Reply<ObjectId>) -> Result<()>;
        /// Removes an object for everyone.
        fn remove(&mut self, id: ObjectId) -> Result<()>;
        /// Does something to an object.
        fn act(&mut self, id: ObjectId, action: Action) -> Result<()>;
        /// Takes an object as for an action, and passes it to `peer`. The reply comes when that
        /// participant has accepted, or has failed to.
        fn pass(&mut self, id: ObjectId, peer: PeerId, done: Reply<()>) -> Result<()>;
        /// Chooses how much of the objects' traffic to take. It starts as the setting
        /// `environment.fidelity`, or high.
        fn set_fidelity(&mut self, fidelity: Fidelity) -> Result<()>;
        /// Takes the objects' traffic at low fidelity whatever was chosen, or ends that.
        fn economise(&mut self, is_needed: bool) -> Result<()>;
        /// Saves what we own, so that the heirs carry on from here. The program calls it before it
        /// stops, since the objects' modules are the first to go.
        fn take_leave(&mut self) -> Result<()>;
        /// Writes the present state to a local file, as a bundle that opens later.
        fn save(&mut self, path: RString, done: Reply<()>) -> Result<()>;
    }
}
