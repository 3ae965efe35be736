//! Connects to an OpenIGTLink server, with retries. It runs on a thread, because DNS look-ups and
//! TCP handshakes block.

use madake_module::{Result, Waker};
use std::io;
use std::net::{TcpStream, ToSocketAddrs};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const RETRY_DELAY: Duration = Duration::from_secs(1);

/// A thread that retries until it has made one connection, and then ends.
pub(crate) struct Connector {
    /// Receives the error of the first attempt, if that fails, and then the connection.
    pub(crate) outcomes: Receiver<io::Result<TcpStream>>,
    /// The thread, and a sender that stops the thread when it is dropped.
    running: Option<(Sender<()>, JoinHandle<()>)>,
}

/// Tries each address that the name resolves to. If all fail, returns the first error.
fn connect(address: &str) -> io::Result<TcpStream> {
    let mut attempts = address
        .to_socket_addrs()?
        .map(|resolved| TcpStream::connect_timeout(&resolved, CONNECT_TIMEOUT));
    let first = attempts.next().unwrap_or(Err(io::ErrorKind::NotFound.into()));
    first.or_else(|why| attempts.find_map(io::Result::ok).ok_or(why))
}

impl Connector {
    /// Starts the thread. With `is_retry`, the first attempt waits for [`RETRY_DELAY`], so that a
    /// server that closes each connection at once causes no busy loop.
    pub(crate) fn start(address: String, is_retry: bool, waker: Waker) -> Result<Self> {
        let (outcome_sender, outcomes) = mpsc::channel();
        let (stop_on_drop, stop_signal) = mpsc::channel();
        let retry_loop = move || {
            for attempt in 0_u64.. {
                let delay = if attempt > 0 || is_retry { RETRY_DELAY } else { Duration::ZERO };
                if stop_signal.recv_timeout(delay) == Err(RecvTimeoutError::Disconnected) {
                    return;
                }
                let outcome = connect(&address);
                let is_connected = outcome.is_ok();
                if (is_connected || attempt == 0) && outcome_sender.send(outcome).is_ok() {
                    waker.wake();
                }
                if is_connected {
                    return;
                }
            }
        };
        Ok(Self {
            outcomes,
            running: Some((stop_on_drop, std::thread::Builder::new().spawn(retry_loop)?)),
        })
    }
}

impl Drop for Connector {
    fn drop(&mut self) {
        if let Some((stop_on_drop, thread)) = self.running.take() {
            drop(stop_on_drop);
            let _ = thread.join();
        }
    }
}
