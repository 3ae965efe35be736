//! The `models` module: reads model files into meshes, splits them, reads scans, and offers
//! `madake models`.

mod bounds;
mod colour;
#[cfg(not(target_family = "wasm"))]
mod command;
mod decompression;
mod errors;
mod formats;
mod images;
#[cfg(target_family = "wasm")]
mod in_worker;
#[cfg(target_family = "wasm")]
mod job_reply;
mod mesh_assembly;
mod module_nodes;
mod normals;
#[cfg(not(target_family = "wasm"))]
mod on_thread;
mod patient_space;
mod polygon;
mod raw_mesh;
mod resources;
mod scalar;
mod scan_surface;
mod splitting;
#[cfg(test)]
mod tests;
mod text;
mod welder;
#[cfg(target_family = "wasm")]
mod worker_job;
mod xml;

#[cfg(target_family = "wasm")]
pub use worker_job::{answer_request, answer_scan_request};

#[cfg(not(target_family = "wasm"))]
madake_module::export_module!(on_thread::ModelsModule);
#[cfg(target_family = "wasm")]
madake_module::export_module!(in_worker::ModelsModule);
