//! One participant's WebSocket at the relay: admits it, and then carries messages between it and the hub.

use crate::admission::{SILENCE_TIMEOUT, send_message};
use crate::limits::TokenBucket;
use crate::sessions::{RelayedSession, SessionTable};
use crate::{locking::lock, metrics::Counters};
use anyhow::{Context, Result, ensure};
use axum::extract::ws::{Message, WebSocket};
use futures_util::StreamExt;
use futures_util::stream::{SplitSink, SplitStream};
use madake_gateway::{Call, ConnectionId, GatewayMessage, KEEPALIVE_INTERVAL, VERSION};
use std::sync::Arc;
use std::time::Instant;
use tokio::sync::Notify;
use tokio::task::{spawn_blocking, yield_now};
use tokio::time::{sleep, timeout};
use tracing::debug;

/// The most bytes a second that are read from one connection.
const MAX_READ_RATE: f64 = 10e6;
/// What a message, and each call in it, counts against [`MAX_READ_RATE`] beyond its bytes.
const CALL_COST_BYTES: usize = 256;

type Sender = SplitSink<WebSocket, Message>;
type Receiver = SplitStream<WebSocket>;

pub(crate) struct MemberSocket {
    pub(crate) table: Arc<SessionTable>,
    pub(crate) session: Arc<RelayedSession>,
    pub(crate) counters: Arc<Counters>,
}

impl MemberSocket {
    /// Serves the connection until either end closes it.
    pub(crate) async fn serve(self, mut socket: WebSocket) {
        let has_news = Arc::new(Notify::new());
        let admitted = self.admit(&mut socket, has_news.clone()).await;
        let (mut sender, mut receiver) = socket.split();
        let outcome = match admitted {
            Ok(id) => {
                let outcome = tokio::select! {
                    outcome = self.read(id, &mut receiver) => outcome,
                    outcome = self.write(id, &mut sender, &has_news) => outcome,
                };
                lock(&self.session.hub).leave(id);
                outcome
            }
            Err(error) => {
                self.counters.refused_connections.add(1);
                Err(error)
            }
        };
        if let Err(error) = outcome {
            debug!(error = %format!("{error:#}"), "a connection to the relay has ended");
            let refusal = GatewayMessage::Refusal(error.to_string());
            let _ = timeout(KEEPALIVE_INTERVAL, send_message(&mut sender, &refusal)).await;
        }
    }

    async fn admit(&self, socket: &mut WebSocket, has_news: Arc<Notify>) -> Result<ConnectionId> {
        let challenge = |nonce| GatewayMessage::RelayChallenge { version: VERSION, nonce };
        let refusal = "the link's key is not this session's; copy the link again, whole";
        let hello = self.session.admission.challenge(socket, challenge, refusal).await?;
        let table = self.table.clone();
        let session = self.session.clone();
        let check_host = move || {
            let host = *lock(&session.host);
            let may_host = (table.may_host)(host).context("it cannot read its trust store")?;
            ensure!(may_host, "it no longer trusts the session's host");
            // A full disk is no reason to turn anybody away.
            let _ = session.note_use();
            Ok(())
        };
        spawn_blocking(check_host).await??;
        let limits = self.table.limits;
        let mut hub = lock(&self.session.hub);
        ensure!(
            hub.len() < limits.members,
            "the session has {} participants there already; ask its administrator to raise --max-members",
            limits.members
        );
        Ok(hub.join(hello.me, TokenBucket::new(limits.broadcast_rate, Instant::now()), has_news))
    }

    async fn read(&self, id: ConnectionId, receiver: &mut Receiver) -> Result<()> {
        let mut allowance = TokenBucket::new(MAX_READ_RATE, Instant::now());
        loop {
            let message = timeout(SILENCE_TIMEOUT, receiver.next())
                .await
                .context("the participant has fallen silent")?;
            let (bytes, calls): (usize, Vec<Call>) = match message.transpose()? {
                Some(Message::Close(_)) | None => return Ok(()),
                Some(Message::Binary(bytes)) => {
                    (bytes.len(), postcard::from_bytes(&bytes).context("a message is malformed")?)
                }
                Some(other) => (other.into_data().len(), Vec::new()),
            };
            let now = Instant::now();
            let pause = allowance.take(bytes + (1 + calls.len()) * CALL_COST_BYTES, now);
            for call in calls {
                lock(&self.session.hub).handle_call(now, id, call, &self.counters)?;
                tokio::task::coop::consume_budget().await;
            }
            if pause.is_zero() { yield_now().await } else { sleep(pause).await }
        }
    }

    async fn write(&self, id: ConnectionId, sender: &mut Sender, has_news: &Notify) -> Result<()> {
        // The first of these tells the participant that it is admitted.
        let keepalive = GatewayMessage::Arrivals(Vec::new());
        let mut is_keepalive_due = true;
        loop {
            let news =
                if is_keepalive_due { None } else { lock(&self.session.hub).poll_message(id) };
            if let Some(message) = news.as_ref().or(is_keepalive_due.then_some(&keepalive)) {
                timeout(SILENCE_TIMEOUT, send_message(sender, message))
                    .await
                    .context("the participant reads nothing")??;
                is_keepalive_due = false;
            } else {
                is_keepalive_due = timeout(KEEPALIVE_INTERVAL, has_news.notified()).await.is_err();
            }
        }
    }
}
