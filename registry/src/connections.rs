//! Accepts connections for every HTTP server. Their number is limited, so that clients cannot
//! exhaust the process's file descriptors, and a stalled client is evicted for one that is waiting.

use crate::http::MIN_PROGRESS_BYTES;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

/// At the connection limit, a connection with no progress for this long is evicted to make room.
const EVICTION_IDLE_TIME: Duration = Duration::from_secs(2);
/// After the server has been at its connection limit for this long, new clients get a 503 response.
const ACCEPT_QUEUE_TIMEOUT: Duration = Duration::from_secs(3);
/// The most clients that are being sent a 503 response at once.
const MAX_REFUSALS: usize = 32;
/// How long a client that will get a 503 response may take to send its request.
const REFUSAL_TIMEOUT: Duration = Duration::from_secs(2);
const STALL_CHECK_INTERVAL: Duration = Duration::from_millis(100);
/// `Refresh` makes a browser try again by itself.
const BUSY_RESPONSE: &[u8] =
    b"HTTP/1.1 503 Service Unavailable\r\nRetry-After: 2\r\nRefresh: 2\r\n\
    Content-Type: text/plain\r\nContent-Length: 19\r\nConnection: close\r\n\r\nThe server is busy.";

/// What one server allows its clients.
pub struct ConnectionLimits {
    /// The most open connections, not counting WebSockets. Each takes a file descriptor, and a second
    /// for the file being sent.
    pub connections: usize,
    /// How long a client may take to send its headers, or to read the next 16 KiB.
    pub stall_timeout: Duration,
}

/// Serves `app` on `listener` until the future is dropped. With `tls`, it serves HTTPS.
pub async fn serve(
    listener: std::net::TcpListener,
    app: axum::Router,
    limits: ConnectionLimits,
    tls: Option<TlsAcceptor>,
) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let mut listener = TcpListener::from_std(listener)?;
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(limits.stall_timeout);
    let mut pool = ConnectionPool { limits, open: Vec::new(), full_since: None };
    let mut refusals = JoinSet::new();
    loop {
        let accepted = if pool.open.is_empty() {
            Ok(Listener::accept(&mut listener).await)
        } else {
            timeout(STALL_CHECK_INTERVAL, Listener::accept(&mut listener)).await
        };
        pool.close_stalled();
        let Ok((stream, _)) = accepted else { continue };
        if !pool.make_room().await {
            if tls.is_some() {
                continue;
            }
            while refusals.try_join_next().is_some() {}
            if refusals.len() >= MAX_REFUSALS {
                refusals.join_next().await;
            }
            // If the 503 response cannot be sent, the client just sees the connection close.
            refusals.spawn(timeout(REFUSAL_TIMEOUT, reply_busy(stream)));
            continue;
        }
        let stream = MeteredStream::new(stream);
        let activity = stream.activity.clone();
        let service = TowerToHyperService::new(app.clone());
        let http = http.clone();
        let handshake_timeout = pool.limits.stall_timeout;
        let task = match tls.clone() {
            None => tokio::spawn(async move {
                http.serve_connection(TokioIo::new(stream), service).with_upgrades().await.ok()
            }),
            Some(tls) => tokio::spawn(async move {
                let stream = timeout(handshake_timeout, tls.accept(stream)).await.ok()?.ok()?;
                http.serve_connection(TokioIo::new(stream), service).with_upgrades().await.ok()
            }),
        };
        pool.open.push(HttpConnection { task, activity });
    }
}

/// Answers 503 with `Retry-After`. The request is read first, because closing a socket with unread
/// bytes resets the connection and discards the response.
async fn reply_busy(mut stream: TcpStream) -> io::Result<()> {
    stream.read_buf(&mut Vec::with_capacity(8192)).await?;
    stream.write_all(BUSY_RESPONSE).await
}

/// An open client connection. Dropping this value closes it.
struct HttpConnection {
    task: JoinHandle<Option<()>>,
    activity: Arc<Mutex<ConnectionActivity>>,
}

impl HttpConnection {
    fn time_without_progress(&self) -> Duration {
        lock(&self.activity).last_progress.elapsed()
    }
}

impl Drop for HttpConnection {
    fn drop(&mut self) {
        self.task.abort();
    }
}

struct ConnectionPool {
    limits: ConnectionLimits,
    open: Vec<HttpConnection>,
    /// Since when every new client has found the pool full.
    full_since: Option<Instant>,
}

impl ConnectionPool {
    /// Drops finished connections, and those whose client has stopped reading for the stall
    /// time-out.
    fn close_stalled(&mut self) {
        self.open.retain(|connection| {
            let is_waiting = lock(&connection.activity).is_write_blocked;
            let has_stalled =
                is_waiting && connection.time_without_progress() > self.limits.stall_timeout;
            !has_stalled && !connection.task.is_finished()
        });
    }

    /// Waits for room for one more connection, evicting a stalled one if needed. Returns false if
    /// the pool has been full for [`ACCEPT_QUEUE_TIMEOUT`].
    async fn make_room(&mut self) -> bool {
        if self.open.len() < self.limits.connections {
            self.full_since = None;
            return true;
        }
        let full_since = *self.full_since.get_or_insert_with(Instant::now);
        loop {
            let times = self.open.iter().map(HttpConnection::time_without_progress).enumerate();
            let slowest = times.max_by_key(|(_, time)| *time);
            if let Some((index, _)) = slowest.filter(|(_, time)| *time > EVICTION_IDLE_TIME) {
                self.open.swap_remove(index);
                // Yielding lets the aborted task run, which closes its file descriptors.
                tokio::task::yield_now().await;
            }
            if self.open.len() < self.limits.connections {
                return true;
            } else if full_since.elapsed() > ACCEPT_QUEUE_TIMEOUT {
                return false;
            }
            sleep(STALL_CHECK_INTERVAL / 10).await;
            self.close_stalled();
        }
    }
}

struct ConnectionActivity {
    last_progress: Instant,
    /// The bytes sent or received since `last_progress`.
    bytes_since: u64,
    /// Whether the last write would have blocked, because the client has not read earlier data.
    is_write_blocked: bool,
}

impl ConnectionActivity {
    fn record_bytes(&mut self, bytes: usize) {
        self.bytes_since += bytes as u64;
        if self.bytes_since >= MIN_PROGRESS_BYTES {
            self.last_progress = Instant::now();
            self.bytes_since = 0;
        }
    }
}

fn lock(activity: &Mutex<ConnectionActivity>) -> MutexGuard<'_, ConnectionActivity> {
    activity.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A TCP stream that records its traffic in a [`ConnectionActivity`].
struct MeteredStream {
    stream: TcpStream,
    activity: Arc<Mutex<ConnectionActivity>>,
}

impl MeteredStream {
    fn new(stream: TcpStream) -> Self {
        // Without TCP_NOTSENT_LOWAT, Linux buffers megabytes at a time, and a slow reader looks
        // stalled.
        #[cfg(target_os = "linux")]
        let _ = socket2::SockRef::from(&stream).set_tcp_notsent_lowat(128 << 10);
        // A gateway's short messages must not wait for each other.
        let _ = stream.set_nodelay(true);
        let activity = ConnectionActivity {
            last_progress: Instant::now(),
            bytes_since: 0,
            is_write_blocked: false,
        };
        Self { stream, activity: Arc::new(activity.into()) }
    }
}

impl AsyncRead for MeteredStream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        let outcome = Pin::new(&mut self.stream).poll_read(context, buffer);
        lock(&self.activity).record_bytes(buffer.filled().len() - before);
        outcome
    }
}

impl AsyncWrite for MeteredStream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let outcome = Pin::new(&mut self.stream).poll_write(context, bytes);
        let mut activity = lock(&self.activity);
        activity.is_write_blocked = outcome.is_pending();
        if let Poll::Ready(Ok(count)) = outcome {
            activity.record_bytes(count);
        }
        outcome
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{bundle_server::runtime, http::STALL_TIMEOUT};
    use std::io::{Read, Write};
    use std::net::{SocketAddr, TcpListener, TcpStream};

    /// Starts a server on loopback that answers every request with 64 MiB.
    fn start(connections: usize, stall_timeout: Duration) -> SocketAddr {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let app = axum::Router::new().fallback(async || vec![0_u8; 64 << 20]);
        let serving = serve(listener, app, ConnectionLimits { connections, stall_timeout }, None);
        std::thread::spawn(move || runtime().unwrap().block_on(serving));
        address
    }

    fn request(address: SocketAddr) -> (TcpStream, String) {
        request_on(TcpStream::connect(address).unwrap())
    }

    fn request_on(mut client: TcpStream) -> (TcpStream, String) {
        client.set_read_timeout(Some(STALL_TIMEOUT)).unwrap();
        client.write_all(b"GET / HTTP/1.1\r\n\r\n").unwrap();
        let mut status = [0; 12];
        client.read_exact(&mut status).unwrap();
        (client, String::from_utf8_lossy(&status).into())
    }

    #[test]
    fn a_silent_client_is_disconnected() {
        let mut client = TcpStream::connect(start(1, Duration::from_millis(20))).unwrap();
        client.set_read_timeout(Some(STALL_TIMEOUT)).unwrap();
        assert!(client.read_to_end(&mut Vec::new()).is_ok());
    }

    #[test]
    fn a_busy_server_waits_for_a_request_before_it_refuses() {
        let address = start(0, STALL_TIMEOUT);
        assert_eq!(request(address).1, "HTTP/1.1 503");
        let late = TcpStream::connect(address).unwrap();
        std::thread::sleep(REFUSAL_TIMEOUT / 20);
        assert_eq!(request_on(late).1, "HTTP/1.1 503");
    }

    #[test]
    fn at_the_connection_limit_only_a_stalled_client_is_evicted() {
        let address = start(1, STALL_TIMEOUT);
        let (mut first, _) = request(address);
        let second = std::thread::spawn(move || request(address).1);
        while !second.is_finished() {
            first.read_exact(&mut [0; 64 << 10]).unwrap();
            std::thread::sleep(Duration::from_millis(10));
        }
        assert_eq!(second.join().unwrap(), "HTTP/1.1 503");
        let began = Instant::now();
        while request(address).1 != "HTTP/1.1 200" {
            assert!(began.elapsed() < STALL_TIMEOUT / 2);
            std::thread::sleep(STALL_CHECK_INTERVAL);
        }
    }
}
