//! The web worker that reads models. One that has died is replaced at the next request.

use crate::download::copy_in;
use gloo_events::EventListener;
use js_sys::{Array, Uint8Array, WebAssembly};
use madake_module::{Reply, Result, abi::RVec};
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use wasm_bindgen::JsCast;
use web_sys::{Event, MessageEvent, Worker, WorkerOptions, WorkerType};

const DIED: &str = "the reader has failed on it, or it is too large for this device; open the link in Madake itself";
/// WebAssembly never gives memory back, so a worker is ended after a response that is larger than this.
const MAX_BYTES_FOR_REUSE: usize = 32 << 20;

pub(crate) struct ModelWorker {
    module: WebAssembly::Module,
    url: String,
    /// `None` if the browser has refused to start one.
    running: Option<RunningWorker>,
}

struct RunningWorker {
    shared: Rc<WorkerState>,
    _listeners: [EventListener; 2],
}

struct WorkerState {
    worker: Worker,
    reply: RefCell<Option<Reply<RVec<u8>>>>,
    has_ended: Cell<bool>,
}

impl ModelWorker {
    /// Starts a worker at once, so that it is ready when the first model is.
    pub(crate) fn start(module: WebAssembly::Module, url: String) -> Self {
        Self { running: RunningWorker::start(&url), module, url }
    }

    pub(crate) fn submit(&mut self, request: &[u8], reply: Reply<RVec<u8>>) -> Result<()> {
        if self.running.as_ref().is_none_or(|running| running.shared.has_ended.get()) {
            self.running = RunningWorker::start(&self.url);
        }
        let state =
            &self.running.as_ref().ok_or("this browser starts no web worker; try another")?.shared;
        let request = Uint8Array::from(request);
        let message = Array::of2(&self.module, &request);
        state
            .worker
            .post_message_with_transfer(&message, &Array::of1(&request.buffer()))
            .or(Err(DIED))?;
        state.reply.replace(Some(reply));
        Ok(())
    }
}

impl RunningWorker {
    fn start(url: &str) -> Option<Self> {
        let options = WorkerOptions::new();
        options.set_type(WorkerType::Module);
        let worker = Worker::new_with_options(url, &options).ok()?;
        let shared =
            Rc::new(WorkerState { worker, reply: RefCell::default(), has_ended: Cell::new(false) });
        let _listeners = ["message", "error"].map(|kind| {
            let state = shared.clone();
            EventListener::new(&shared.worker, kind, move |event| state.handle(event))
        });
        Some(Self { shared, _listeners })
    }
}

impl WorkerState {
    /// Handles a response, or the news that the worker has died.
    fn handle(&self, event: &Event) {
        let message = event.dyn_ref::<MessageEvent>();
        let response = message.and_then(|message| message.data().dyn_into::<Uint8Array>().ok());
        if response.as_ref().is_none_or(|bytes| bytes.length() as usize > MAX_BYTES_FOR_REUSE) {
            self.worker.terminate();
            self.has_ended.set(true);
        }
        if let Some(reply) = self.reply.take() {
            reply.send(
                response.ok_or(DIED.into()).and_then(|bytes| copy_in(&bytes)).map(RVec::from),
            );
        }
    }
}
