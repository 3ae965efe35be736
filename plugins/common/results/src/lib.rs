//! What a session's work has come to: its measurements, and the files that can be exported. The
//! window and the control stream share this, so that they give the same results.

mod export;
mod glb;
mod markups;
mod measurements;
mod placed_model;
mod snapshot;
mod stl;
mod table;

pub use export::Export;
pub use measurements::{Measurement, Measurer};
