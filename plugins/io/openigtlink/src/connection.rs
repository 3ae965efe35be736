//! One other program. Nothing here waits, so one that stops reading holds up nobody.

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
    /// Is woken by input.
    pub(crate) node: NodeId,
    pub(crate) is_outbound: bool,
    decoder: IgtlDecoder,
    output: Vec<u8>,
    /// What it has last been told of each object.
    pub(crate) last_sent: HashMap<ObjectId, Matrix3x4<f32>>,
}

impl IgtlConnection {
    pub(crate) fn new(stream: TcpStream, node: NodeId, is_outbound: bool) -> Result<Self> {
        stream.set_nodelay(true).and_then(|()| stream.set_nonblocking(true))?;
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
        // A new socket has room for these.
        connection.flush();
        Ok(connection)
    }

    /// It goes out with the next [`flush`](Self::flush).
    pub(crate) fn queue(&mut self, message: &IgtlMessage) {
        self.output.extend(message.encode(UNIX_EPOCH.elapsed().unwrap_or_default()));
    }

    /// None if nothing has come. Otherwise there may be more.
    pub(crate) fn receive(&mut self) -> Result<Option<Vec<Option<IgtlMessage>>>> {
        let mut bytes = [0; 1 << 16];
        match self.stream.read(&mut bytes) {
            Ok(0) => Err("it has hung up".into()),
            Ok(length) => self.decoder.feed(&bytes[..length]).map(Some),
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// Returns whether all is out. A failure shows in the next `receive`.
    pub(crate) fn flush(&mut self) -> bool {
        if !self.output.is_empty() {
            let written = self.stream.write(&self.output).unwrap_or(0);
            self.output.drain(..written);
        }
        self.output.is_empty()
    }
}
