//! The page's reader of DICOM, NIfTI and NRRD, for `page/worker.js`.
//!
//! It is a WebAssembly module of its own, so that only a guest who adds a scan downloads it.

use wasm_bindgen::prelude::*;

/// Answers a request of the `models` module.
#[wasm_bindgen]
pub fn read_scan(request: &[u8]) -> Vec<u8> {
    madake_models::answer_scan_request(request)
}
