//! The service `directory/2`: the replicated list of a session's objects, with their owners and
//! saved states.

use crate::{Lag, PeerId, Pose, bundles::Reference, cells::Cell};
use abi_stable::StableAbi;
use madake_module::abi::{ROption, RSlice, RString, RVec};
use madake_module::{NodeId, Reply, Time, interface};
use serde::{Deserialize, Serialize};
use std::fmt;

/// The size limit of an object's saved state, in bytes.
pub const MAX_STATE: usize = 1 << 20;

/// The longest name of an object, in bytes.
pub const MAX_NAME_BYTES: usize = 200;

/// Identifies an object. The id is the same for every participant.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(Serialize, Deserialize, StableAbi)]
pub struct ObjectId(pub u64);

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

/// Everything needed to create a copy of an object. Only an upgrade changes an object's
/// description.
#[repr(C)]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, StableAbi)]
pub struct Description {
    /// The object's name in the session.
    pub name: RString,
    /// The object module that implements the object.
    pub module: Reference,
    /// The bundle that holds the object's files, if that is not the session's bundle.
    pub assets: ROption<Reference>,
    /// The folder of the object's files within their bundle: a path that ends in a slash, or empty.
    pub folder: RString,
    /// The object's configuration: a JSON object that is passed to its module.
    pub config: RString,
    /// The object's initial pose in the world.
    pub pose: Pose,
    /// The seed for the object's random numbers. By default it is derived from the object's id.
    pub seed: ROption<u64>,
    /// How many times the object has been upgraded.
    pub edition: u32,
    /// The participant whose personal object this is, if any. No other participant may own a
    /// personal object, it exists only while its participant is present, and it is not saved.
    pub belongs_to: ROption<PeerId>,
    /// Whether the object is the avatar of the participant in `belongs_to`.
    pub is_avatar: bool,
    /// The object's id in another system, if a bridge has imported it from there. No bridge exports
    /// such an object.
    pub foreign_id: ROption<RString>,
    /// Reserved for later releases, since this struct cannot grow. Pass the bytes on unchanged.
    pub extra: RVec<u8>,
}

impl Description {
    /// Describes an object of `module` at the origin, with no config and no files of its own.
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

    /// The bundles that the object needs: its module's, and its assets' if it has any.
    pub fn bundles(&self) -> impl Iterator<Item = &Reference> {
        [&self.module].into_iter().chain(self.assets.as_ref().into_option())
    }

    /// The participant whose avatar the object is, if it is an avatar.
    pub fn avatar_of(&self) -> ROption<PeerId> {
        self.belongs_to.filter(|_| self.is_avatar)
    }
}

/// A logical clock that counts the changes of an object's ownership. Of two conflicting claims, the
/// one with the greater term wins.
///
/// Users' actions are compared first. So a peer that was idle and disconnected, and adopted every
/// object, never overwrites the others' work.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[derive(Serialize, Deserialize, StableAbi)]
pub struct Term {
    /// The count of users' actions on the object.
    pub actions: u64,
    /// The count of adoptions, and of the steps of handoffs.
    pub adoptions: u64,
}

/// A total order over the messages and saved states of an object's owners, which every participant
/// computes alike.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[derive(Serialize, Deserialize, StableAbi)]
pub struct Version {
    /// The ownership term in which the message was sent or the state saved.
    pub term: Term,
    /// The owner that sent the message or saved the state.
    pub author: PeerId,
    /// The time of sending or saving, on the author's clock.
    pub stamp: Time,
}

/// Whether the owner's user is holding an object. Nobody else may take a held object.
#[repr(u8)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[derive(Serialize, Deserialize, StableAbi)]
pub enum Grip {
    /// The object is not held.
    #[default]
    None,
    /// The owner's user is holding the object.
    Firm,
    /// The object is held with a tool that the tracker has lost sight of, so its pose is the last
    /// one known.
    Stale,
}

/// An object's owner, and the state of any hold or handoff.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, StableAbi)]
pub struct Ownership {
    /// The participant whose copy is authoritative. None until a participant who runs the object
    /// adopts it.
    pub owner: ROption<PeerId>,
    /// Whether the owner's user is holding the object.
    pub grip: Grip,
    /// The target of a pending handoff, until that peer accepts or the offer expires.
    pub offered_to: ROption<PeerId>,
    /// The ownership term, which rises with every change of the other fields.
    pub term: Term,
}

impl Ownership {
    /// Returns `peer`'s grip on the object, which is [`Grip::None`] unless `peer` is the owner.
    pub fn grip_of(&self, peer: PeerId) -> Grip {
        if self.owner == ROption::RSome(peer) { self.grip } else { Grip::None }
    }
}

/// The latest change that one user has made to an object's state.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, StableAbi)]
pub struct Edit {
    /// Who made the change.
    pub author: PeerId,
    /// The [count of actions](Term::actions) on the object at the time.
    pub actions: u64,
}

/// An object's state, as an owner last saved it.
#[repr(C)]
#[derive(Clone, Debug, PartialEq, Eq, StableAbi)]
pub struct Checkpoint {
    /// Which owner saved the state, and when.
    pub version: Version,
    /// The time of saving on the local clock, late by the delay of each network hop that the state
    /// has made.
    pub arrived: Time,
    /// The local lag with which the object was being shown when it was saved.
    pub lag: Lag,
    /// The latest edits that have led to this state, one for each author, the oldest first.
    pub edits: RVec<Edit>,
    /// The saved bytes, in the object's own format.
    pub state: RVec<u8>,
}

/// An object's description and state at one moment.
#[repr(C)]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, StableAbi)]
pub struct ObjectCopy {
    /// The object's id.
    pub id: ObjectId,
    /// The cell that the object is in.
    pub cell: Cell,
    /// The object's description.
    pub description: Description,
    /// The object's saved state. Empty if there is none.
    pub state: RVec<u8>,
    /// Whether the object is locked.
    pub is_locked: bool,
}

/// An object as it was here, just before a change that a peer made apart from us replaced it.
#[repr(C)]
#[derive(Clone, Debug, StableAbi)]
pub struct Overwritten {
    /// What the object was.
    pub copy: ObjectCopy,
    /// Whether the peer removed the object. Otherwise the peer saved another state.
    pub is_removed: bool,
    /// Whether the state ended with an edit by the local user that the peer had not seen.
    pub has_unseen_edit: bool,
}

/// Work that has lost in a merge, and is kept so that the local user can put it back.
#[repr(C)]
#[derive(Clone, Debug, StableAbi)]
pub struct LostWork {
    /// Whether the first of the objects has been removed. Otherwise only its state was lost.
    pub is_removed: bool,
    /// The object that was overwritten, and then any that went with it.
    pub copies: RVec<ObjectCopy>,
}

/// A change to the directory, made by any participant.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, StableAbi)]
pub enum Event {
    /// The initial synchronisation is complete, or no peer was found to synchronise with. This
    /// event comes once.
    Joined,
    /// An object has been added, or has come into range with its current state.
    Added(ObjectId),
    /// An object has been removed for good, or has gone out of range.
    Removed(ObjectId),
    /// An object has moved to another cell.
    Moved(ObjectId),
    /// An object has a new [`Description`].
    Upgraded(ObjectId),
    /// An object's [`Ownership`] has changed.
    Claimed(ObjectId),
    /// Another participant has saved a newer [`Checkpoint`].
    Saved(ObjectId),
    /// An object has been locked or unlocked.
    LockChanged(ObjectId),
}

interface! {
    /// The list of a session's objects, replicated to all participants with eventual consistency.
    pub struct Directory = "directory/2";
    pub trait DirectoryProvider {
        /// Returns the callback that runs after every run of the `channels` node, and whenever
        /// there are events.
        fn node(&mut self) -> Result<NodeId>;
        /// Returns the events of the current run of `node`.
        fn events(&mut self) -> Result<RVec<Event>>;
        /// Returns an object's description, or none if the object has been removed or is out of
        /// range.
        fn description(&mut self, id: ObjectId) -> Result<ROption<Description>>;
        /// Returns an object's current ownership.
        fn ownership(&mut self, id: ObjectId) -> Result<Ownership>;
        /// Returns an object's newest saved state, if it has one.
        fn checkpoint(&mut self, id: ObjectId) -> Result<ROption<Checkpoint>>;
        /// Adds an object, owned by the local participant. Fails if a limit would be exceeded.
        fn add(&mut self, description: Description) -> Result<ObjectId>;
        /// Like `add`, for an object that has a saved state already, which puts it in `cell`.
        fn add_in(&mut self, cell: Cell, description: Description, state: RSlice<'_, u8>) -> Result<ObjectId>;
        /// Replaces an object's description with one of a later edition. The object's saved state
        /// is kept.
        fn upgrade(&mut self, id: ObjectId, description: Description) -> Result<()>;
        /// Removes an object for everyone.
        fn remove(&mut self, id: ObjectId) -> Result<()>;
        /// Returns who has removed an object, if it has been removed.
        fn remover(&mut self, id: ObjectId) -> Result<ROption<PeerId>>;
        /// Takes ownership of an object for a user's action. Fails while another participant holds
        /// the object, and if it is another participant's personal object.
        fn claim(&mut self, id: ObjectId, grip: Grip) -> Result<()>;
        /// Starts a handoff: offers a locally owned object to `peer`, which accepts if it runs the
        /// object. The local participant stays the owner until then, and the offer expires at
        /// `lapse`.
        fn offer(&mut self, id: ObjectId, peer: PeerId, lapse: Time) -> Result<()>;
        /// Takes ownership of an object as if its owner had left. Fails in the same cases as
        /// `claim`.
        fn take_over(&mut self, id: ObjectId) -> Result<()>;
        /// Records whether an object's module runs locally. The local participant adopts or keeps
        /// only objects that it runs.
        fn set_running(&mut self, id: ObjectId, is_running: bool) -> Result<()>;
        /// Returns the cell that an object is in.
        fn cell(&mut self, id: ObjectId) -> Result<Cell>;
        /// Moves a locally owned object to another cell.
        fn relocate(&mut self, id: ObjectId, cell: Cell) -> Result<()>;
        /// In a world with cells, sets the area of interest: the cells whose objects are reported.
        /// The local participant's personal objects are always in range.
        fn set_range(&mut self, cells: RSlice<'_, Cell>) -> Result<()>;
        /// Publishes the current state of a locally owned object, in at most [`MAX_STATE`] bytes.
        /// `is_edit` says that the local user has changed the object since its last save.
        fn save(&mut self, id: ObjectId, lag: Lag, state: RSlice<'_, u8>, is_edit: bool) -> Result<()>;
        /// Hands over the objects that peers have removed out of our hearing, and those whose edits by
        /// the local user have lost. Each is here by the time of its `Removed` or `Saved` event. All the
        /// removals that one peer brings come together.
        fn take_overwritten(&mut self) -> Result<RVec<Overwritten>>;
        /// Keeps `copies` as lost work on the object `id`, on this machine alone. It lasts until it is
        /// set again, or the local user edits or removes that object.
        fn set_lost_work(&mut self, id: ObjectId, copies: RVec<ObjectCopy>) -> Result<()>;
        /// Lists the lost work, that of earlier runs included.
        fn lost_work(&mut self) -> Result<RVec<LostWork>>;
        /// Whether an object is locked. The directory only records this.
        fn is_locked(&mut self, id: ObjectId) -> Result<bool>;
        /// Locks or unlocks an object for everyone.
        fn set_locked(&mut self, id: ObjectId, is_locked: bool) -> Result<()>;
        /// In a world with cells, lists the shared objects that are out of range, as last heard of.
        fn distant_objects(&mut self) -> Result<RVec<ObjectCopy>>;
        /// Whether some local change has not been confirmed by another participant.
        fn has_unshared_work(&mut self) -> Result<bool>;
        /// Hands this participant's changes and bundles to a peer that is staying. The reply comes
        /// when that is done or has been given up, and says whether every local change has reached
        /// another participant.
        fn leave(&mut self, reply: Reply<bool>) -> Result<()>;
    }
}
