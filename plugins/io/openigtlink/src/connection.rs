//! One non-blocking TCP connection to an OpenIGTLink client or server. A peer that stops reading
//! delays no other.

use crate::message::{IgtlDecoder, IgtlMessage};
use crate::{incoming, outgoing};
use madake_module::{NodeId, Result};
use madake_world::directory::ObjectId;
use nalgebra::Matrix3x4;
use std::collections::HashMap;
use std::io::{ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::UNIX_EPOCH;

pub(crate) struct IgtlConnection {
    stream: TcpStream,
    pub(crate) peer: SocketAddr,
    /// The callback that is woken when the socket is readable.
    pub(crate) node: NodeId,
    /// Whether we connected to a server, rather than accepted a client.
    pub(crate) is_outbound: bool,
    decoder: IgtlDecoder,
    output: Vec<u8>,
    /// The matrix that was last sent on this connection for each object.
    pub(crate) last_sent: HashMap<ObjectId, Matrix3x4<f32>>,
}

impl IgtlConnection {
    pub(crate) fn new(stream: TcpStream, node: NodeId, is_outbound: bool) -> Result<Self> {
        stream.set_nodelay(true)?;
        stream.set_nonblocking(true)?;
        let mut connection = Self {
            peer: stream.peer_addr()?,
            stream,
            node,
            is_outbound,
            decoder: IgtlDecoder::new(incoming::POSE_MESSAGE_TYPES),
            output: Vec::new(),
            last_sent: HashMap::new(),
        };
        connection.queue(&outgoing::status_ok());
        if is_outbound {
            connection.queue(&outgoing::start_tracking_data());
        }
        // A new socket's send buffer always has room for these first messages.
        connection.flush();
        Ok(connection)
    }

    /// Encodes `message`, to be sent by the next [`flush`](Self::flush).
    pub(crate) fn queue(&mut self, message: &IgtlMessage) {
        self.output.extend(message.encode(UNIX_EPOCH.elapsed().unwrap_or_default()));
    }

    /// Reads from the socket once, and returns the messages that are complete, with None for each
    /// damaged one. Returns `Ok(None)` if nothing could be read; otherwise more input may be
    /// waiting.
    pub(crate) fn receive(&mut self) -> Result<Option<Vec<Option<IgtlMessage>>>> {
        let mut bytes = [0; 1 << 16];
        match self.stream.read(&mut bytes) {
            Ok(0) => Err("it has hung up".into()),
            Ok(length) => self.decoder.feed(&bytes[..length]).map(Some),
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// Writes as much of the queued output as the socket takes, and returns whether the queue is
    /// empty. A broken connection is reported by the next [`receive`](Self::receive).
    pub(crate) fn flush(&mut self) -> bool {
        if !self.output.is_empty() {
            let written = self.stream.write(&self.output).unwrap_or(0);
            self.output.drain(..written);
        }
        self.output.is_empty()
    }
}
