//! How a relay and a participant's gateway both admit a WebSocket: by a challenge that only a holder of the
//! session's link can answer.

use crate::locking::lock;
use anyhow::{Context, Result, bail, ensure};
use axum::extract::ws::{Message, WebSocket};
use futures_util::{Sink, SinkExt};
use madake_gateway::{GatewayMessage, Hello, proof};
use std::collections::VecDeque;
use std::sync::Mutex;
use std::time::Duration;
use tokio::{sync::oneshot, time::timeout};

const HELLO_TIMEOUT: Duration = Duration::from_secs(10);
/// A member that sends nothing, or reads nothing, for this long is taken to be gone.
pub const SILENCE_TIMEOUT: Duration = Duration::from_secs(30);

/// The way into one session.
pub struct Admission {
    key: [u8; 32],
    max_unproven: usize,
    /// Dropping one of these closes a connection that is still awaiting its `Hello`.
    unproven: Mutex<VecDeque<oneshot::Sender<()>>>,
}

impl Admission {
    /// Admits those who can make a [`proof`] with `key`. Past `max_unproven` connections that have proved
    /// nothing yet, the oldest is closed, so that idle ones cannot keep a newcomer out.
    pub fn new(key: [u8; 32], max_unproven: usize) -> Self {
        Self { key, max_unproven, unproven: Mutex::default() }
    }

    /// Sends the message that `challenge` makes of a nonce, and returns the answer if it is right. A
    /// wrong one fails with the words `refusal`.
    pub async fn challenge(
        &self,
        socket: &mut WebSocket,
        challenge: impl FnOnce([u8; 16]) -> GatewayMessage,
        refusal: &'static str,
    ) -> Result<Hello> {
        let mut nonce = [0; 16];
        getrandom::fill(&mut nonce)?;
        let exchange = async {
            send_message(socket, &challenge(nonce)).await?;
            let answer = socket.recv().await.context("the participant has gone")??.into_data();
            postcard::from_bytes::<Hello>(&answer).context("a message is malformed")
        };
        let hello = tokio::select! {
            hello = timeout(HELLO_TIMEOUT, exchange) => hello.context("it took too long")??,
            _ = self.count_unproven() => bail!("it is busy"),
        };
        // A nonce gets one answer, so the time that this comparison takes tells nothing of use.
        ensure!(hello.proof == proof(&self.key, &nonce), refusal);
        Ok(hello)
    }

    /// Counts a connection as unproven until the result is dropped. The result is ready when the
    /// connection must make room.
    fn count_unproven(&self) -> oneshot::Receiver<()> {
        let (closer, closed) = oneshot::channel();
        let mut unproven = lock(&self.unproven);
        unproven.retain(|closer| !closer.is_closed());
        if unproven.len() >= self.max_unproven {
            unproven.pop_front();
        }
        unproven.push_back(closer);
        closed
    }
}

/// Sends one message through a WebSocket, or through its sending half.
pub async fn send_message(
    socket: &mut (impl Sink<Message, Error = axum::Error> + Unpin),
    message: &GatewayMessage,
) -> Result<()> {
    Ok(socket.send(Message::binary(madake_kit::encoded(message))).await?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use oneshot::error::TryRecvError;

    #[test]
    fn one_unproven_connection_too_many_closes_the_oldest() {
        let admission = Admission::new([0; 32], 3);
        let mut waiting = Vec::from_iter((0..3).map(|_| admission.count_unproven()));
        assert_eq!(waiting[0].try_recv(), Err(TryRecvError::Empty));
        let _newest = admission.count_unproven();
        assert_eq!(waiting[0].try_recv(), Err(TryRecvError::Closed));
        assert_eq!(waiting[1].try_recv(), Err(TryRecvError::Empty));
    }
}
