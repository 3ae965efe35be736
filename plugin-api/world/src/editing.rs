//! The service `editing/1`: undo and redo, and the changes that go beyond one object's actions:
//! resetting, locking, grouping and splitting objects, and editing marks.

use crate::environment::{Action, ObjectInfo};
use crate::{Pose, directory::ObjectId};
use abi_stable::StableAbi;
use madake_module::abi::{ROption, RSlice, RStr, RString, RVec};
use madake_module::{Reply, interface};

/// Which way to go through the local user's steps.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, StableAbi)]
pub enum Direction {
    /// Takes back the latest step.
    Undo,
    /// Repeats the step that was last taken back.
    Redo,
}

/// What to do with a step whose object somebody else has changed since.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, StableAbi)]
pub enum OnConflict {
    /// Changes nothing, and reports [`Outcome::Conflict`].
    Ask,
    /// Overwrites their change.
    Overwrite,
    /// Keeps their change, and drops the step, so that earlier steps can be reached.
    Skip,
}

/// The result of an undo or a redo, with a sentence for the user.
#[repr(u8)]
#[derive(Clone, Debug, PartialEq, Eq, StableAbi)]
pub enum Outcome {
    /// The step has been applied or dropped.
    Done(RString),
    /// Somebody else has changed the object since, so nothing was done.
    Conflict(RString),
}

/// The objects that have replaced a model that was split.
#[repr(C)]
#[derive(Clone, Debug, PartialEq, Eq, StableAbi)]
pub struct Split {
    /// The names of the piece behind the plane, and of the piece that its normal points to.
    pub names: [RString; 2],
    /// Whether the model was a closed surface, so that both pieces are.
    pub is_closed: bool,
}

/// Says that an object is in a group.
#[repr(C)]
#[derive(Clone, Debug, PartialEq, Eq, StableAbi)]
pub struct Membership {
    /// The object's id.
    pub object: ObjectId,
    /// The group's name.
    pub group: RString,
}

/// A mark that is to be added.
#[repr(C)]
#[derive(Clone, Debug, PartialEq, Eq, StableAbi)]
pub struct NewMark {
    /// Its name, which is numbered if it has been taken.
    pub name: RString,
    /// Its config for `madake/marks`.
    pub config: RString,
}

interface! {
    /// Keeps the history of the local user's changes. An undo is a new change, for everyone.
    pub struct Editing = "editing/1";
    pub trait EditingProvider {
        /// Lists the objects whose name or id is `wanted`, in the order of their ids.
        fn find(&mut self, wanted: RStr<'_>) -> Result<RVec<ObjectInfo>>;
        /// Undoes or redoes the latest step, or with `object` the latest step on that object.
        fn step(&mut self, direction: Direction, object: ROption<ObjectId>, on_conflict: OnConflict) -> Result<Outcome>;
        /// Names the step that `step` would apply, as in "moving jaw", if there is one.
        fn next_step(&mut self, direction: Direction) -> Result<ROption<RString>>;
        /// Begins or ends a gesture, such as the drag of a slider. All of a gesture's changes to
        /// one object are one step.
        fn set_gesture(&mut self, is_in_gesture: bool) -> Result<()>;
        /// Gives an object the state that it began with.
        fn reset(&mut self, id: ObjectId) -> Result<()>;
        /// Stops an object and keeps everyone from moving or removing it, or ends that.
        fn set_locked(&mut self, id: ObjectId, is_locked: bool) -> Result<()>;
        /// Replaces a model by two pieces, in one step. `plane` is in the world, with its normal along Y.
        /// By default it is the cutting plane that clips the model.
        fn split(&mut self, id: ObjectId, plane: ROption<Pose>, reply: Reply<Split>) -> Result<()>;
        /// Applies an action to an object. If that grabs or moves its body, `others` move with it, as
        /// its group always does.
        fn act_together(&mut self, id: ObjectId, others: RSlice<'_, ObjectId>, action: Action) -> Result<()>;
        /// Makes a group of `objects`, and of the other members of any groups that they are in.
        fn group(&mut self, name: RStr<'_>, objects: RSlice<'_, ObjectId>) -> Result<()>;
        /// Dissolves the group that `member` is in.
        fn ungroup(&mut self, member: ObjectId) -> Result<()>;
        /// Lists the members of all groups, in the order of their ids.
        fn memberships(&mut self) -> Result<RVec<Membership>>;
        /// Adds marks, in one step.
        fn add_marks(&mut self, marks: RVec<NewMark>) -> Result<()>;
        /// Replaces a mark by one whose config has the fields of the JSON object `changes`, in one
        /// step. Returns the new mark's id.
        fn edit_mark(&mut self, id: ObjectId, name: ROption<RString>, changes: RStr<'_>) -> Result<ObjectId>;
        /// Replaces the fields of an object's config that the JSON object `changes` has. The object keeps
        /// its id and its state. That is no step to undo.
        fn reconfigure(&mut self, id: ObjectId, changes: RStr<'_>) -> Result<()>;
        /// Whether the object did nothing at all in answer to the local user's latest action on it.
        fn has_ignored_action(&mut self, id: ObjectId) -> Result<bool>;
        /// Tries again to load the bundles of a placeholder, even if the user has ignored their signer.
        fn load_again(&mut self, id: ObjectId) -> Result<()>;
        /// Lists the locked objects, in the order of their ids.
        fn locked(&mut self) -> Result<RVec<ObjectId>>;
        /// Returns, for the current run of the environment's `node`, the changes of the local user
        /// that have lost to concurrent ones. An undo puts each back.
        fn overruled(&mut self) -> Result<RVec<Overruled>>;
    }
}

/// An object whose change by the local user has lost to a concurrent one.
#[repr(C)]
#[derive(Clone, Debug, PartialEq, Eq, StableAbi)]
pub struct Overruled {
    /// The object's id.
    pub id: ObjectId,
    /// The object's name.
    pub name: RString,
}
