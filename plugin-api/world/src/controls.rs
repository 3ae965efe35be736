//! The service `controls/1`: the controls that objects offer, and scripts' messages to objects.

use crate::directory::ObjectId;
use abi_stable::StableAbi;
use madake_module::abi::{RSlice, RStr, RString, RVec};
use madake_module::{Reply, interface};

/// The size limit of a script's message to an object, in bytes.
pub const MAX_REQUEST: usize = 1 << 20;

/// A slider. Its numbers are finite, and `min` is below `max`.
#[repr(C)]
#[derive(Clone, Debug, PartialEq, StableAbi)]
pub struct Slider {
    /// The number that it shows.
    pub value: f64,
    /// The lowest number.
    pub min: f64,
    /// The highest number.
    pub max: f64,
    /// The distance between the numbers that can be chosen, or 0 for any.
    pub step: f64,
    /// What is shown after the number.
    pub unit: RString,
}

/// The kind of a control, with what it now shows.
#[repr(u8)]
#[derive(Clone, Debug, PartialEq, StableAbi)]
pub enum ControlKind {
    /// A button.
    Button,
    /// A switch, and whether it is on.
    Switch(bool),
    /// A slider.
    Slider(Slider),
    /// The chosen option, and all the options.
    Choice(RString, RVec<RString>),
    /// A line that users can change.
    Text(RString),
    /// A line that users can only read.
    Readout(RString),
}

/// One control of an object.
#[repr(C)]
#[derive(Clone, Debug, PartialEq, StableAbi)]
pub struct Control {
    /// The object that offers it.
    pub object: ObjectId,
    /// Its name, which is also its caption.
    pub name: RString,
    /// Its kind and its value.
    pub kind: ControlKind,
}

/// What a user does with a control.
#[repr(u8)]
#[derive(Clone, Debug, PartialEq, StableAbi)]
pub enum ControlValue {
    /// Presses a button.
    Pressed,
    /// Turns a switch on or off.
    Switch(bool),
    /// Moves a slider.
    Number(f64),
    /// Chooses an option, or types a text.
    Text(RString),
}

interface! {
    /// Reads and uses the controls of the session's objects. They change only before or during a run of
    /// the environment's `node`.
    pub struct Controls = "controls/1";
    pub trait ControlsProvider {
        /// Lists all controls, in the order of their objects' ids, and then in each object's own order.
        fn list(&mut self) -> Result<RVec<Control>>;
        /// Returns a number that rises whenever that list changes.
        fn revision(&mut self) -> Result<u64>;
        /// Returns, for the current run of the environment's `node`, the controls whose values have
        /// changed, and the buttons that have been pressed.
        fn changes(&mut self) -> Result<RVec<Control>>;
        /// Uses a control, which is an action of the local user. Fails unless `value` fits the control.
        fn set(&mut self, id: ObjectId, name: RStr<'_>, value: ControlValue) -> Result<()>;
        /// Gives an object a script's message, and replies with its answer. That is no step to undo.
        fn request(&mut self, id: ObjectId, request: RSlice<'_, u8>, reply: Reply<RVec<u8>>) -> Result<()>;
    }
}
