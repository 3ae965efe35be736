//! A participant in a web page: the kernel and the standard modules, linked into one WebAssembly module.
//!
//! This crate is what `runtime` is to the native program. It fetches and verifies bundles, offers the
//! services `link`, `bundles`, `console`, `page` and `page-audio`, and reaches the others through a gateway.

mod audio;
mod bundles;
mod chosen_files;
mod console;
mod control_stream;
mod discovery;
mod dom;
mod download;
mod event_loop;
mod gateway_list;
mod leaving;
mod library;
mod link;
mod model_worker;
mod page;
mod participant;
mod prompt;
mod socket;
mod status;
mod transport;
mod user_name;

use control_stream::ControlStream;
use js_sys::{Array, Function, Promise, WebAssembly};
use model_worker::ModelWorker;
use status::StatusCard;
use std::rc::Rc;
use wasm_bindgen::prelude::*;

/// The control stream of a participant that has started.
#[wasm_bindgen]
pub struct Control(Rc<ControlStream>);

#[wasm_bindgen]
impl Control {
    /// Gives a command in JSON, and promises its reply.
    pub fn run(&self, command: String) -> Promise {
        self.0.submit(command)
    }
}

/// Joins the session of the page's own link. It fails with a sentence for the user.
///
/// `module` is this very module, for the web worker at `worker_url`. The control stream's events are
/// appended to `events`. `show_failure` is called with a sentence if the page cannot go on.
/// `create_audio` is from `audio.js`.
#[wasm_bindgen]
pub async fn join(
    module: WebAssembly::Module,
    worker_url: String,
    events: Array,
    show_failure: Function,
    create_audio: Function,
) -> Result<Control, String> {
    let stream = Rc::new(ControlStream::new(events));
    let worker = ModelWorker::start(module, worker_url);
    match participant::start(stream.clone(), worker, StatusCard::new(show_failure), create_audio)
        .await
    {
        Ok(()) => Ok(Control(stream)),
        Err(why) => Err(status::sentence(&why.to_string())),
    }
}

/// Answers a request of the `models` module. The web worker calls this.
#[wasm_bindgen]
pub fn read_model(request: Vec<u8>) -> Vec<u8> {
    madake_models::answer_request(request)
}
