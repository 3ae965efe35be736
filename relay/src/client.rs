//! A native participant's WebSocket to a relay. It has a thread of its own, and reconnects by itself.

use crate::{hosting::HostingRequest, hub::MAX_ITEMS_PER_MESSAGE};
use anyhow::{Context, Result, bail, ensure};
use futures_util::{Sink, SinkExt, Stream, StreamExt};
use madake_gateway::{
    Arrival, CALLS_PER_MESSAGE, CLIENT_KEEPALIVE_INTERVAL, Call, ConnectionId, GatewayMessage,
    Hello, PATH, VERSION, proof,
};
use madake_kit::encoded;
use madake_registry::{HttpAccess, UpgradeError, open_websocket};
use madake_world::PeerId;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::{thread, time::Duration};
use tokio::sync::mpsc::{Receiver, Sender, UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::timeout;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};
use tokio_tungstenite::tungstenite::{self, Message, handshake::client::generate_key};
use url::Url;

/// The relay sends several messages a second, so after this long with none the connection is dead.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(6);
const FIRST_RETRY_DELAY: Duration = Duration::from_millis(250);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(3);
/// How long leaving waits for the last calls to be sent.
const CLOSE_TIMEOUT: Duration = Duration::from_millis(500);
/// While this many bytes wait to be sent, the connection has no room for datagrams.
const MAX_BACKLOG_BYTES: usize = 256 << 10;
/// While this many events wait for the participant, the socket is not read.
const MAX_WAITING_EVENTS: usize = 256;
/// A relay sends no longer message.
const MAX_INCOMING_BYTES: usize = 64 << 10;
const READ_BUFFER_BYTES: usize = 32 << 10;
const OTHER_VERSION: &str = "it has another version of Madake; one of the two must be upgraded";

/// What a connection tells its participant.
pub enum RelayEvent {
    /// The relay has admitted the participant, and knows nothing of its earlier calls.
    Admitted,
    /// Datagrams have come.
    Arrivals(Vec<Arrival>),
    /// As [`GatewayMessage::Members`].
    Members(Vec<(ConnectionId, Option<PeerId>)>),
    /// The connection has ended, or could not be made, for this reason. Another attempt follows.
    Failed(String),
}

/// The participant's end of the connection. Dropping it closes the socket, after the calls that wait.
pub struct RelayConnection {
    /// `None` only while this is being dropped.
    messages: Option<UnboundedSender<Vec<u8>>>,
    backlog_bytes: Arc<AtomicUsize>,
    events: Receiver<RelayEvent>,
    /// Is closed when the thread ends.
    thread_end: mpsc::Receiver<()>,
    is_admitted: bool,
}

impl RelayConnection {
    /// Connects to the session whose folder at a relay is `folder`. With `hosting`, it puts the session
    /// there whenever the relay lacks it. `wake` is called after each event.
    pub fn start(
        folder: &Url,
        me: PeerId,
        admission_key: [u8; 32],
        access: HttpAccess,
        hosting: Option<HostingRequest>,
        wake: impl Fn() + Send + 'static,
    ) -> Result<Self> {
        let (messages, unsent) = unbounded_channel();
        let (event_sender, events) = tokio::sync::mpsc::channel(MAX_WAITING_EVENTS);
        let (is_running, thread_end) = mpsc::channel();
        let backlog_bytes = Arc::<AtomicUsize>::default();
        let worker = ConnectionWorker {
            url: folder.join(&format!(".{PATH}"))?,
            me,
            admission_key,
            access,
            hosting,
            backlog_bytes: backlog_bytes.clone(),
            events: event_sender,
            wake: Box::new(wake),
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        thread::Builder::new().name("relay".into()).spawn(move || {
            worker.run(&runtime, unsent);
            drop(is_running);
        })?;
        Ok(Self { messages: Some(messages), backlog_bytes, events, thread_end, is_admitted: false })
    }

    /// Whether the relay had admitted the participant as of the last event that was taken.
    pub fn is_admitted(&self) -> bool {
        self.is_admitted
    }

    /// Whether datagrams may be sent. Otherwise drop them, as a network would.
    pub fn has_room(&self) -> bool {
        self.backlog_bytes.load(Ordering::Relaxed) < MAX_BACKLOG_BYTES
    }

    /// Sends calls in order. They are lost if the connection fails.
    pub fn send(&self, calls: &[Call]) {
        let Some(messages) = &self.messages else { return };
        for message in calls.chunks(CALLS_PER_MESSAGE).map(|calls| encoded(&calls)) {
            self.backlog_bytes.fetch_add(message.len(), Ordering::Relaxed);
            // The thread runs for as long as this value lives.
            let _ = messages.send(message);
        }
    }

    /// Takes the next event.
    pub fn poll_event(&mut self) -> Option<RelayEvent> {
        let event = self.events.try_recv().ok()?;
        match event {
            RelayEvent::Admitted => self.is_admitted = true,
            RelayEvent::Failed(_) => self.is_admitted = false,
            RelayEvent::Arrivals(_) | RelayEvent::Members(_) => {}
        }
        Some(event)
    }
}

impl Drop for RelayConnection {
    fn drop(&mut self) {
        self.messages = None;
        self.events.close();
        if self.is_admitted {
            let _ = self.thread_end.recv_timeout(CLOSE_TIMEOUT);
        }
    }
}

struct ConnectionWorker {
    url: Url,
    me: PeerId,
    admission_key: [u8; 32],
    access: HttpAccess,
    hosting: Option<HostingRequest>,
    backlog_bytes: Arc<AtomicUsize>,
    events: Sender<RelayEvent>,
    wake: Box<dyn Fn() + Send>,
}

impl ConnectionWorker {
    fn run(&self, runtime: &tokio::runtime::Runtime, mut unsent: UnboundedReceiver<Vec<u8>>) {
        let mut delay = FIRST_RETRY_DELAY;
        // An earlier run may have been cut off between two uploads.
        let mut must_upload = true;
        while !self.events.is_closed() {
            let hosting = self.hosting.as_ref().filter(|_| must_upload);
            let outcome = hosting.map_or(Ok(()), HostingRequest::upload).and_then(|()| {
                must_upload = false;
                runtime.block_on(async {
                    let socket = self.connect().await?;
                    delay = FIRST_RETRY_DELAY;
                    self.carry(socket, &mut unsent).await
                })
            });
            let Err(error) = outcome else { return };
            let is_missing = matches!(error.downcast_ref(), Some(UpgradeError::NotFound));
            must_upload |= is_missing;
            let why = if is_missing {
                "it does not have the session until its host opens that again".into()
            } else {
                format!("{error:#}")
            };
            runtime.block_on(self.report(RelayEvent::Failed(why)));
            thread::sleep(delay);
            delay = MAX_RETRY_DELAY.min(delay * 2);
        }
    }

    async fn report(&self, event: RelayEvent) {
        // The participant may be leaving.
        let _ = self.events.send(event).await;
        (self.wake)();
    }

    async fn connect(&self) -> Result<impl Socket> {
        let stream = open_websocket(&self.url, &generate_key(), &self.access).await?;
        let config = WebSocketConfig::default()
            .read_buffer_size(READ_BUFFER_BYTES)
            .max_message_size(Some(MAX_INCOMING_BYTES))
            .max_frame_size(Some(MAX_INCOMING_BYTES));
        let mut socket = WebSocketStream::from_raw_socket(stream, Role::Client, Some(config)).await;
        let GatewayMessage::RelayChallenge { version: VERSION, nonce } =
            receive(&mut socket).await?
        else {
            bail!("{OTHER_VERSION}");
        };
        let hello = Hello {
            proof: proof(&self.admission_key, &nonce),
            me: self.me,
            earlier_connections: 0,
        };
        socket.send(Message::binary(encoded(&hello))).await?;
        receive(&mut socket).await?;
        Ok(socket)
    }

    /// Returns without an error when the participant leaves.
    async fn carry(
        &self,
        socket: impl Socket,
        unsent: &mut UnboundedReceiver<Vec<u8>>,
    ) -> Result<()> {
        while let Ok(stale) = unsent.try_recv() {
            self.backlog_bytes.fetch_sub(stale.len(), Ordering::Relaxed);
        }
        self.report(RelayEvent::Admitted).await;
        let (mut sender, mut receiver) = socket.split();
        let write = async {
            loop {
                let message = match timeout(CLIENT_KEEPALIVE_INTERVAL, unsent.recv()).await {
                    Ok(Some(message)) => {
                        self.backlog_bytes.fetch_sub(message.len(), Ordering::Relaxed);
                        message
                    }
                    Ok(None) => return Ok(sender.close().await?),
                    Err(_) => encoded(&Vec::<Call>::new()),
                };
                sender.send(Message::binary(message)).await?;
            }
        };
        let read = async {
            loop {
                match receive(&mut receiver).await? {
                    GatewayMessage::Arrivals(arrivals) if !arrivals.is_empty() => {
                        self.report(RelayEvent::Arrivals(arrivals)).await
                    }
                    GatewayMessage::Members(changes) => {
                        self.report(RelayEvent::Members(changes)).await
                    }
                    _ => {}
                }
            }
        };
        tokio::select! {
            outcome = write => outcome,
            outcome = read => outcome,
        }
    }
}

trait Socket:
    Stream<Item = tungstenite::Result<Message>> + Sink<Message, Error = tungstenite::Error> + Unpin
{
}

impl<
    T: Stream<Item = tungstenite::Result<Message>> + Sink<Message, Error = tungstenite::Error> + Unpin,
> Socket for T
{
}

/// The relay's next message. Its refusal is an error.
async fn receive(
    socket: &mut (impl Stream<Item = tungstenite::Result<Message>> + Unpin),
) -> Result<GatewayMessage> {
    loop {
        let message =
            timeout(SILENCE_TIMEOUT, socket.next()).await.ok().context("it has fallen silent")?;
        match message {
            Some(Ok(Message::Binary(bytes))) => return parse_message(&bytes),
            Some(Ok(Message::Close(_)) | Err(_)) | None => bail!("the connection was closed"),
            Some(Ok(_)) => {}
        }
    }
}

fn parse_message(bytes: &[u8]) -> Result<GatewayMessage> {
    let message: GatewayMessage = postcard::from_bytes(bytes).ok().context(OTHER_VERSION)?;
    let items = match &message {
        GatewayMessage::Refusal(why) => bail!("{why:.200}"),
        GatewayMessage::Arrivals(arrivals) => arrivals.len(),
        GatewayMessage::Members(changes) => changes.len(),
        GatewayMessage::Challenge { .. } | GatewayMessage::RelayChallenge { .. } => 0,
    };
    ensure!(items <= MAX_ITEMS_PER_MESSAGE, "a message is too long");
    Ok(message)
}

#[cfg(test)]
mod tests {
    use super::*;
    use madake_gateway::RouteId;

    fn arrivals(count: usize) -> Vec<u8> {
        let arrival = |_| Arrival { route: RouteId(0), datagram: b"sealed".to_vec() };
        encoded(&GatewayMessage::Arrivals((0..count).map(arrival).collect()))
    }

    fn members(count: usize) -> Vec<u8> {
        encoded(&GatewayMessage::Members(vec![(ConnectionId(7), Some(PeerId(300))); count]))
    }

    #[test]
    fn a_message_may_have_1024_items() {
        let messages = [arrivals(1024), members(1024), arrivals(1025), members(1025)];
        assert_eq!(messages.map(|bytes| parse_message(&bytes).is_ok()), [true, true, false, false]);
    }

    #[test]
    fn a_damaged_message_is_within_its_limits_or_gives_a_short_error() {
        let challenge = GatewayMessage::RelayChallenge { version: VERSION, nonce: [2; 16] };
        let samples = [arrivals(2), members(2), encoded(&challenge)];
        madake_fuzz::bytes(&samples, 3000, |bytes| {
            let outcome = parse_message(bytes);
            match &outcome {
                Ok(GatewayMessage::Arrivals(arrivals)) => assert!(arrivals.len() <= 1024),
                Ok(GatewayMessage::Members(changes)) => assert!(changes.len() <= 1024),
                Ok(message) => assert!(!matches!(message, GatewayMessage::Refusal(_))),
                Err(error) => assert!(error.to_string().chars().count() <= 200),
            }
            outcome.is_ok()
        });
    }
}
