//! Keeps trying to connect, on a thread, since names and far hosts take their time.

use madake_module::{Result, Waker};
use std::io;
use std::net::{TcpStream, ToSocketAddrs};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const RETRY_DELAY: Duration = Duration::from_secs(1);

/// It ends with its first connection.
pub(crate) struct Connector {
    /// The first failure, and the success.
    pub(crate) outcomes: Receiver<io::Result<TcpStream>>,
    running: Option<(Sender<()>, JoinHandle<()>)>,
}

fn connect(address: &str) -> io::Result<TcpStream> {
    let mut attempts =
        address.to_socket_addrs()?.map(|it| TcpStream::connect_timeout(&it, CONNECT_TIMEOUT));
    let first = attempts.next().unwrap_or(Err(io::ErrorKind::NotFound.into()));
    first.or_else(|why| attempts.find_map(io::Result::ok).ok_or(why))
}

impl Connector {
    /// It begins with a pause if `is_retry`, so that a peer that hangs up at once causes no spin.
    pub(crate) fn start(address: String, is_retry: bool, waker: Waker) -> Result<Self> {
        let ((outcome_sender, outcomes), (stop_on_drop, stopped)) =
            (mpsc::channel(), mpsc::channel());
        let retry_loop = move || {
            for attempt in 0_u64.. {
                let delay = if attempt > 0 || is_retry { RETRY_DELAY } else { Duration::ZERO };
                if stopped.recv_timeout(delay) == Err(RecvTimeoutError::Disconnected) {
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
