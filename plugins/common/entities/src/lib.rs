//! Maps a session's objects to the entities of a distributed simulation, and back. DIS and HLA's RPR FOM
//! describe an entity by the same records, so both bridges are an [`EntityBridge`] and an encoding.
//!
//! An object that came from a simulation is never sent to one, so bridges cannot form a loop. If two
//! bridges of one session join the same simulation, that of the participant with the lower id is active,
//! and the other stands by.

mod bridge;
mod dead_reckoning;
mod entity_module;
mod fallback_shapes;
mod local_entities;
mod module_leases;
mod origin;
mod records;
mod remote_entities;
mod session;
mod settings;

pub use bridge::EntityBridge;
pub use dead_reckoning::{DeadReckoningAlgorithm, DeadReckoningModel, Spatial};
pub use entity_module::{DatumError, EntityModule};
pub use local_entities::{EntityUpdate, UpdateKind};
pub use origin::GeodeticOrigin;
pub use records::{
    EntityIdentifier, EntityIdentity, LIFE_FORM, MARKING_LENGTH, SimulationAddress, Timestamp,
    read_marking,
};
pub use remote_entities::MAX_REMOTE_ENTITIES;
pub use settings::{BridgeSettings, duration_setting, setting_in_range};
