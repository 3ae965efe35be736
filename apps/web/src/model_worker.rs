//! The web workers that read models and scans. One that has died is replaced at the next request.

use crate::download::copy_in;
use gloo_events::EventListener;
use js_sys::{Array, Uint8Array, WebAssembly};
use madake_module::{Reply, Result, abi::RVec};
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use wasm_bindgen::{JsCast, JsValue};
use web_sys::{Event, MessageEvent, Worker, WorkerOptions, WorkerType};

const DIED: &str = "the reader has failed on it, or it is too large for this device; open the link in Madake itself";
const NO_WORKER: &str = "this browser starts no web worker; try another";
/// WebAssembly never gives memory back, so a worker is ended after a response that is larger than this.
const MAX_BYTES_FOR_REUSE: usize = 32 << 20;

pub(crate) struct ModelWorker {
    module: WebAssembly::Module,
    url: String,
    /// `None` if the browser has refused to start one.
    running: Option<RunningWorker>,
    /// Each of these answers one request.
    scan_workers: Vec<RunningWorker>,
}

struct RunningWorker {
    shared: Rc<WorkerState>,
    _listeners: [EventListener; 2],
}

struct WorkerState {
    worker: Worker,
    reply: RefCell<Option<Reply<RVec<u8>>>>,
    has_ended: Cell<bool>,
    is_reused: bool,
}

impl ModelWorker {
    /// Starts a worker at once, so that it is ready when the first model is.
    pub(crate) fn start(module: WebAssembly::Module, url: String) -> Self {
        Self { running: RunningWorker::start(&url, true), module, url, scan_workers: Vec::new() }
    }

    pub(crate) fn submit(&mut self, request: &[u8], reply: Reply<RVec<u8>>) -> Result<()> {
        if self.running.as_ref().is_none_or(|running| running.shared.has_ended.get()) {
            self.running = RunningWorker::start(&self.url, true);
        }
        self.running.as_ref().ok_or(NO_WORKER)?.post(&self.module, request, reply)
    }

    pub(crate) fn submit_scan(&mut self, request: &[u8], reply: Reply<RVec<u8>>) -> Result<()> {
        self.scan_workers.retain(|worker| !worker.shared.has_ended.get());
        let worker = RunningWorker::start(&self.url, false).ok_or(NO_WORKER)?;
        worker.post(&JsValue::NULL, request, reply)?;
        self.scan_workers.push(worker);
        Ok(())
    }
}

impl RunningWorker {
    /// With no `module`, the worker downloads the one that reads scans.
    fn post(&self, module: &JsValue, request: &[u8], reply: Reply<RVec<u8>>) -> Result<()> {
        let request = Uint8Array::from(request);
        let message = Array::of2(module, &request);
        self.shared
            .worker
            .post_message_with_transfer(&message, &Array::of1(&request.buffer()))
            .or(Err(DIED))?;
        self.shared.reply.replace(Some(reply));
        Ok(())
    }

    fn start(url: &str, is_reused: bool) -> Option<Self> {
        let options = WorkerOptions::new();
        options.set_type(WorkerType::Module);
        let worker = Worker::new_with_options(url, &options).ok()?;
        let shared = Rc::new(WorkerState {
            worker,
            reply: RefCell::default(),
            has_ended: Cell::new(false),
            is_reused,
        });
        let _listeners = ["message", "error"].map(|kind| {
            let state = shared.clone();
            EventListener::new(&shared.worker, kind, move |event| state.handle(event))
        });
        Some(Self { shared, _listeners })
    }
}

impl WorkerState {
    /// Handles a response, or the news that the worker has died, which may come with a reason.
    fn handle(&self, event: &Event) {
        let data = event.dyn_ref::<MessageEvent>().map(MessageEvent::data).unwrap_or_default();
        let response = data.dyn_into::<Uint8Array>();
        let is_small = |bytes: &Uint8Array| bytes.length() as usize <= MAX_BYTES_FOR_REUSE;
        if !self.is_reused || !response.as_ref().is_ok_and(is_small) {
            self.worker.terminate();
            self.has_ended.set(true);
        }
        if let Some(reply) = self.reply.take() {
            reply.send(match response {
                Ok(bytes) => copy_in(&bytes).map(RVec::from),
                Err(reason) => Err(reason.as_string().unwrap_or(DIED.into()).into()),
            });
        }
    }
}
