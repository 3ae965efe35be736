//! One browser's WebSocket: admits the browser, and then carries messages between it and the thread of
//! its transport.

use super::transport_thread::{TransportRequest, TransportThread};
use crate::locking::lock;
use anyhow::{Context, Result, ensure};
use axum::extract::ws::{Message, WebSocket};
use madake_gateway::{GatewayMessage, KEEPALIVE_INTERVAL, VERSION};
use madake_module::Waker;
use madake_relay::{Admission, SILENCE_TIMEOUT, send_message};
use madake_world::PeerId;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, mpsc};
use tokio::sync::{Semaphore, oneshot};
use tokio::time::{Instant, sleep_until, timeout};
use tracing::debug;

/// The most browsers that one participant serves. Each takes a thread and some 35 descriptors.
const MAX_BROWSERS: usize = 100;
/// Past this many connections that have proved nothing yet, the oldest is closed.
const MAX_UNPROVEN: usize = 128;

pub(crate) struct Gateway {
    admission: Admission,
    /// Asks the kernel's thread how to start a transport.
    requests: mpsc::Sender<TransportRequest>,
    request_waker: Waker,
    browser_slots: Semaphore,
    /// Dropping one of these closes that browser's connection.
    admitted: Mutex<HashMap<PeerId, oneshot::Sender<()>>>,
}

impl Gateway {
    pub(crate) fn new(
        transport_key: [u8; 32],
        requests: mpsc::Sender<TransportRequest>,
        request_waker: Waker,
    ) -> Self {
        let browser_slots = Semaphore::new(MAX_BROWSERS);
        Self {
            admission: Admission::new(transport_key, MAX_UNPROVEN),
            requests,
            request_waker,
            browser_slots,
            admitted: Mutex::default(),
        }
    }

    /// Serves one connection until either end closes it.
    pub(super) async fn serve(self: Arc<Self>, mut socket: WebSocket) {
        if let Err(error) = self.admit_and_carry(&mut socket).await {
            debug!(error = %format!("{error:#}"), "a browser's connection has ended");
            let refusal = GatewayMessage::Refusal(error.to_string());
            let _ = timeout(KEEPALIVE_INTERVAL, send_message(&mut socket, &refusal)).await;
        }
    }

    async fn admit_and_carry(&self, socket: &mut WebSocket) -> Result<()> {
        let challenge = |nonce| GatewayMessage::Challenge { version: VERSION, nonce };
        let hello =
            self.admission.challenge(socket, challenge, "it is in another session now").await?;
        let superseded = self.supersede(hello.me);
        let _slot = self.browser_slots.try_acquire().ok().with_context(|| {
            format!(
                "it serves {MAX_BROWSERS} browsers already; ask another participant for their link"
            )
        })?;
        let (request, setup) = oneshot::channel();
        self.requests.send(request).ok().context("it is leaving")?;
        self.request_waker.wake();
        let setup = setup.await.context("it is leaving")?;
        debug!(peer = %hello.me, "a browser is admitted");
        let transport = TransportThread::start(setup, &hello).await?;
        tokio::select! {
            outcome = carry(socket, transport) => outcome,
            _ = superseded => Ok(()),
        }
    }

    /// Closes a browser's earlier connection, whose end we never see if the browser has changed
    /// network. The result is ready when a later connection closes this one.
    fn supersede(&self, browser: PeerId) -> oneshot::Receiver<()> {
        let (closer, closed) = oneshot::channel();
        let mut admitted = lock(&self.admitted);
        admitted.retain(|_, closer| !closer.is_closed());
        admitted.insert(browser, closer);
        closed
    }
}

async fn carry(socket: &mut WebSocket, mut transport: TransportThread) -> Result<()> {
    let mut last_heard = Instant::now();
    let mut next_keepalive = Instant::now();
    loop {
        tokio::select! {
            message = socket.recv() => {
                match message.transpose()? {
                    Some(Message::Binary(calls)) => transport.call(calls).await?,
                    Some(Message::Close(_)) | None => return Ok(()),
                    Some(_) => {}
                }
                last_heard = Instant::now();
                continue;
            }
            outcome = transport.wait_for_arrivals() => outcome?,
            () = sleep_until(next_keepalive) => {}
        }
        ensure!(last_heard.elapsed() < SILENCE_TIMEOUT, "the browser has fallen silent");
        let arrivals = GatewayMessage::Arrivals(transport.take_arrivals());
        timeout(SILENCE_TIMEOUT, send_message(socket, &arrivals))
            .await
            .context("the browser reads nothing")??;
        next_keepalive = Instant::now() + KEEPALIVE_INTERVAL;
    }
}
