//! The service `units/1`: choosing and correcting the length units of the model files that users
//! add.

use crate::directory::ObjectId;
use abi_stable::StableAbi;
use madake_module::abi::{ROption, RString};
use madake_module::{Reply, interface};

/// The size of a model, and the length of its unit.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, StableAbi)]
pub struct ModelSize {
    /// The model's width, height and depth in the world's axes, measured in the file's units.
    pub edges: [f64; 3],
    /// The length of one of the file's units, in metres.
    pub scale: f64,
    /// Whether `scale` was stated and not guessed.
    pub is_unit_stated: bool,
}

interface! {
    /// Chooses and corrects the units of a session's models.
    pub struct Units = "units/1";
    pub trait UnitsProvider {
        /// Replies with the size that a local model file would have if it were added with no unit
        /// given.
        fn preview(&mut self, path: RString, reply: Reply<ModelSize>) -> Result<()>;
        /// Sets, for everyone, the length of a model's unit in metres. Marks on the model keep
        /// their places on it. With no `object`, sets the unit of every model whose unit is not
        /// known and for which this unit gives a plausible size.
        fn set_unit(&mut self, object: ROption<ObjectId>, metres: f64, done: Reply<()>) -> Result<()>;
    }
}
