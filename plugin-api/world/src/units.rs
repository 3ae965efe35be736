//! The units of the model files that users bring.

use crate::directory::ObjectId;
use abi_stable::StableAbi;
use madake_module::abi::{ROption, RString};
use madake_module::{Reply, interface};

/// How large a model is.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, StableAbi)]
pub struct ModelSize {
    /// Its width, height and depth in the world's axes, in the file's units.
    pub edges: [f64; 3],
    /// Metres to one of those units.
    pub scale: f64,
    /// Whether somebody has said that `scale` is right.
    pub is_unit_stated: bool,
}

interface! {
    /// Chooses and corrects the units of a session's models.
    pub struct Units = "units/1";
    pub trait UnitsProvider {
        /// How large a local model file would be, if it were added with no unit given.
        fn preview(&mut self, path: RString, reply: Reply<ModelSize>) -> Result<()>;
        /// Says for everyone how many metres a model's unit is. Its marks stay where they are on it.
        /// With no object, it is for every model whose unit is not known and that this one fits.
        fn set_unit(&mut self, object: ROption<ObjectId>, metres: f64, done: Reply<()>) -> Result<()>;
    }
}
