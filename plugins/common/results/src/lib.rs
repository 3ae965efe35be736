//! What a session's work has come to: its measurements, and the files that can be exported and imported. The
//! window and the control stream share this, so that they give the same results.

mod export;
mod glb;
mod import;
mod markups;
mod measurements;
mod nearest_surface;
mod placed_model;
mod snapshot;
mod stl;
mod table;

pub use export::Export;
pub use import::MarkupsImport;
pub use measurements::{Measurement, Measurer};
pub use stl::write_patient_stl;
