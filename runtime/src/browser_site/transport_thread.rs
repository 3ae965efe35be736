//! One browser's instance of the session's transport. It has a kernel and a thread of its own, so that
//! nothing that a browser does, or fails to do, delays anyone else.

use crate::locking::lock;
use anyhow::{Context, Result, anyhow};
use axum::body::Bytes;
use madake_gateway::{Arrival, Forwarder, Hello};
use madake_kernel_native::{NativeKernel, Plan};
use madake_module::{Host, Waker};
use madake_world::transport::{Carriage, Transport};
use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};
use tokio::sync::mpsc::{self, error::TryRecvError};
use tokio::sync::{Notify, oneshot};

/// While this many datagrams wait for a browser, further ones are dropped, as a network would.
const MAX_WAITING_ARRIVALS: usize = 1024;
/// A browser sees a message only when it is whole, and on a slow line must not take that wait for silence.
const MAX_ARRIVALS_PER_MESSAGE: usize = 16;
/// While this many of a browser's messages wait for its transport, no more are read.
const MAX_WAITING_MESSAGES: usize = 16;

/// All that a transport needs to start, as it is at this moment.
pub(crate) struct TransportSetup {
    pub(crate) plan: Plan,
    pub(crate) settings: BTreeMap<String, String>,
    /// The session's parameters, in the gateway's own name.
    pub(crate) carriage: Carriage,
}

pub(crate) type TransportRequest = oneshot::Sender<TransportSetup>;

#[derive(Default)]
struct ArrivalQueue {
    waiting: Mutex<VecDeque<Arrival>>,
    changed: Notify,
}

/// The connection's end of the thread. Dropping it stops the thread, after the calls that are waiting.
pub(super) struct TransportThread {
    /// `None` only while this is being dropped.
    calls: Option<mpsc::Sender<Bytes>>,
    waker: Waker,
    arrivals: Arc<ArrivalQueue>,
    failure: oneshot::Receiver<anyhow::Error>,
}

impl TransportThread {
    pub(super) async fn start(mut setup: TransportSetup, hello: &Hello) -> Result<Self> {
        setup.carriage.me = hello.me;
        let first_sequence = u64::from(hello.earlier_connections) << 32;
        setup.settings.insert("transport.first_sequence".into(), first_sequence.to_string());

        let (calls, waiting_calls) = mpsc::channel(MAX_WAITING_MESSAGES);
        let (started, waker) = oneshot::channel();
        let (failed, mut failure) = oneshot::channel();
        let arrivals = Arc::<ArrivalQueue>::default();
        let queue = arrivals.clone();
        std::thread::Builder::new().name("gateway".into()).spawn(move || {
            if let Err(error) = run(setup, waiting_calls, queue, started) {
                // The browser may have gone.
                let _ = failed.send(error);
            }
        })?;
        match waker.await {
            Ok(waker) => Ok(Self { calls: Some(calls), waker, arrivals, failure }),
            Err(_) => Err(reason(&mut failure).await),
        }
    }

    /// Passes on one of the browser's messages.
    pub(super) async fn call(&mut self, message: Bytes) -> Result<()> {
        if self.calls.as_ref().context("it has stopped")?.send(message).await.is_err() {
            return Err(reason(&mut self.failure).await);
        }
        self.waker.wake();
        Ok(())
    }

    /// Waits until there are datagrams for the browser. It fails if the transport has.
    pub(super) async fn wait_for_arrivals(&mut self) -> Result<()> {
        tokio::select! {
            () = self.arrivals.changed.notified() => Ok(()),
            error = reason(&mut self.failure) => Err(error),
        }
    }

    pub(super) fn take_arrivals(&self) -> Vec<Arrival> {
        let mut waiting = lock(&self.arrivals.waiting);
        if waiting.len() > MAX_ARRIVALS_PER_MESSAGE {
            self.arrivals.changed.notify_one();
        }
        let count = waiting.len().min(MAX_ARRIVALS_PER_MESSAGE);
        waiting.drain(..count).collect()
    }
}

impl Drop for TransportThread {
    fn drop(&mut self) {
        self.calls = None;
        self.waker.wake();
    }
}

/// Waits until the thread has failed, and says why.
async fn reason(failure: &mut oneshot::Receiver<anyhow::Error>) -> anyhow::Error {
    failure.await.unwrap_or_else(|_| anyhow!("its transport has stopped"))
}

/// Runs the transport until `calls` is closed.
fn run(
    TransportSetup { plan, settings, carriage }: TransportSetup,
    mut calls: mpsc::Receiver<Bytes>,
    arrivals: Arc<ArrivalQueue>,
    started: oneshot::Sender<Waker>,
) -> Result<()> {
    let mut kernel = NativeKernel::new(settings, |module, report| {
        tracing::debug!(module, ?report, "of a browser's transport");
    })?;
    let provider = kernel.load(&plan)?;
    let has_cells = carriage.has_cells;
    let mut opened = None;
    kernel.adopt("gateway", |host: Host<()>| {
        let transport: Transport = host.service_of(provider)?;
        transport.open(carriage)?;
        opened = Some(transport);
        Ok(())
    })?;
    let mut forwarder = Forwarder::new(opened.context("the kernel did not start")?, has_cells);
    let _ = started.send(kernel.waker());
    let mut deadline = None;
    loop {
        kernel.turn(deadline);
        deadline = match calls.try_recv() {
            Ok(message) => {
                forwarder.handle_message(&message)?;
                // More may be waiting, so the next turn must not sleep.
                Some(kernel.now())
            }
            Err(TryRecvError::Empty) => None,
            Err(TryRecvError::Disconnected) => return Ok(()),
        };
        let received = forwarder.take_arrivals()?;
        if !received.is_empty() {
            let mut waiting = lock(&arrivals.waiting);
            let room = MAX_WAITING_ARRIVALS.saturating_sub(waiting.len());
            waiting.extend(received.into_iter().take(room));
            arrivals.changed.notify_one();
        }
    }
}
