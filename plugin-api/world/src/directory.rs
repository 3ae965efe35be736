//! Which objects exist, and who owns them.

use crate::{Lag, PeerId, Pose, bundles::Reference, cells::Cell};
use abi_stable::StableAbi;
use madake_module::abi::{ROption, RSlice, RString, RVec};
use madake_module::{NodeId, Time, interface};
use serde::{Deserialize, Serialize};
use std::fmt;

/// The longest saved state of an object.
pub const MAX_STATE: usize = 1 << 20;

/// An object, the same for every participant.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(Serialize, Deserialize, StableAbi)]
pub struct ObjectId(pub u64);

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

/// All that it takes to create an object. Only an upgrade changes it.
#[repr(C)]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, StableAbi)]
pub struct Description {
    /// What participants call it.
    pub name: RString,
    /// The module that brings it to life.
    pub module: Reference,
    /// The bundle that came with it, if that is not the session's.
    pub assets: ROption<Reference>,
    /// Where its files are in that bundle: a path that ends in a slash, or nothing.
    pub folder: RString,
    /// A JSON object for its module.
    pub config: RString,
    /// Where it was put.
    pub pose: Pose,
    /// For its random numbers, if they are not to follow from its id.
    pub seed: ROption<u64>,
    /// How many times it has been upgraded.
    pub edition: u32,
    /// Whose own it is. Nobody else owns it, it is there only while they are, and it is not saved.
    pub belongs_to: ROption<PeerId>,
    /// Whether it stands for that participant.
    pub is_avatar: bool,
    /// What it stands for in another system, if a bridge has brought it from there. No bridge
    /// passes such an object on.
    pub foreign_id: ROption<RString>,
    /// Room for later releases, since this struct cannot grow. Pass it on as it is.
    pub extra: RVec<u8>,
}

impl Description {
    /// An object of `module` at the origin, with no config and no files of its own.
    pub fn new(name: &str, module: Reference) -> Self {
        Self {
            name: name.into(),
            module,
            assets: ROption::RNone,
            folder: RString::new(),
            config: "{}".into(),
            pose: Pose::default(),
            seed: ROption::RNone,
            edition: 0,
            belongs_to: ROption::RNone,
            is_avatar: false,
            foreign_id: ROption::RNone,
            extra: RVec::new(),
        }
    }

    /// The participant whom it stands for.
    pub fn avatar_of(&self) -> ROption<PeerId> {
        self.belongs_to.filter(|_| self.is_avatar)
    }
}

/// Counts the changes of an object's ownership. The greater of two rival claims wins. Users'
/// actions count first, so a peer that sat idle and cut off, adopting everything, never overwrites
/// the others' work.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[derive(Serialize, Deserialize, StableAbi)]
pub struct Term {
    /// Users' actions.
    pub actions: u64,
    /// Adoptions and steps of hand-overs.
    pub adoptions: u64,
}

/// Orders all that an object's owners have sent or saved, in the same way for everyone.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[derive(Serialize, Deserialize, StableAbi)]
pub struct Version {
    /// The author's term as owner.
    pub term: Term,
    /// That owner.
    pub author: PeerId,
    /// When, on the author's clock.
    pub stamp: Time,
}

/// Whether an owner's user has hold of an object, so that nobody else may take it.
#[repr(u8)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[derive(Serialize, Deserialize, StableAbi)]
pub enum Grip {
    /// They do not.
    #[default]
    None,
    /// They do.
    Firm,
    /// With a tool that is out of sight, so its pose is the last that was known.
    Stale,
}

/// Who speaks for an object.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, StableAbi)]
pub struct Ownership {
    /// Nobody, until somebody in whose process it runs adopts it.
    pub owner: ROption<PeerId>,
    /// The owner's.
    pub grip: Grip,
    /// Whom the owner has asked to take over, until that peer accepts or the offer lapses.
    pub offered_to: ROption<PeerId>,
    /// Rises with every change of the other fields.
    pub term: Term,
}

impl Ownership {
    /// How this participant holds it.
    pub fn grip_of(&self, peer: PeerId) -> Grip {
        if self.owner == ROption::RSome(peer) { self.grip } else { Grip::None }
    }
}

/// An object's state as an owner last saved it.
#[repr(C)]
#[derive(Clone, Debug, PartialEq, Eq, StableAbi)]
pub struct Checkpoint {
    /// Who saved it, and when.
    pub version: Version,
    /// That instant on our clock, late by the delay of each hop that it has made.
    pub arrived: Time,
    /// How late the object was being shown.
    pub lag: Lag,
    /// In the object's own format.
    pub state: RVec<u8>,
}

/// A change to the directory, by anyone.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, StableAbi)]
pub enum Event {
    /// We have the present state, or have found nobody to ask for it. It comes once.
    Joined,
    /// An object has come, or has come into range with its present state.
    Added(ObjectId),
    /// An object has gone for good, or out of range.
    Removed(ObjectId),
    /// An object is in another cell.
    Moved(ObjectId),
    /// An object has a new [`Description`].
    Upgraded(ObjectId),
    /// An object's [`Ownership`] has changed.
    Claimed(ObjectId),
    /// Another participant has saved a newer [`Checkpoint`].
    Saved(ObjectId),
}

interface! {
    /// The list of objects, kept alike for all participants.
    pub struct Directory = "directory/1";
    pub trait DirectoryProvider {
        /// Runs after every run of the `channels` node, and when there are events.
        fn node(&mut self) -> Result<NodeId>;
        /// What this run of `node` has brought.
        fn events(&mut self) -> Result<RVec<Event>>;
        /// What an object is, unless it has been removed or is out of range.
        fn description(&mut self, id: ObjectId) -> Result<ROption<Description>>;
        /// Who owns an object.
        fn ownership(&mut self, id: ObjectId) -> Result<Ownership>;
        /// An object's newest saved state.
        fn checkpoint(&mut self, id: ObjectId) -> Result<ROption<Checkpoint>>;
        /// Adds an object that we own. It fails past a limit.
        fn add(&mut self, description: Description) -> Result<ObjectId>;
        /// Gives an object a description of a later edition. Its saved state stays.
        fn upgrade(&mut self, id: ObjectId, description: Description) -> Result<()>;
        /// Removes an object for everyone.
        fn remove(&mut self, id: ObjectId) -> Result<()>;
        /// Takes an object for a user's action. It fails while somebody else holds it, and for
        /// what belongs to them.
        fn claim(&mut self, id: ObjectId, grip: Grip) -> Result<()>;
        /// Asks `peer` to take over an object that we own. It accepts if it runs the object. We stay
        /// the owner until then, or until the offer lapses.
        fn offer(&mut self, id: ObjectId, peer: PeerId, lapse: Time) -> Result<()>;
        /// Takes an object as if its owner had left. It fails as `claim` does.
        fn take_over(&mut self, id: ObjectId) -> Result<()>;
        /// Says whether an object runs here. Only then do we adopt it, or go on owning it.
        fn set_running(&mut self, id: ObjectId, is_running: bool) -> Result<()>;
        /// The cell that an object is in.
        fn cell(&mut self, id: ObjectId) -> Result<Cell>;
        /// Puts an object that we own in another cell.
        fn relocate(&mut self, id: ObjectId, cell: Cell) -> Result<()>;
        /// In a world with cells, chooses those whose objects we are told of. What belongs to us is
        /// always in range.
        fn set_range(&mut self, cells: RSlice<'_, Cell>) -> Result<()>;
        /// Publishes the present state of an object that we own: at most [`MAX_STATE`] bytes.
        fn save(&mut self, id: ObjectId, lag: Lag, state: RSlice<'_, u8>) -> Result<()>;
    }
}
