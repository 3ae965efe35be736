//! Batched UDP I/O, with segmentation offload (GSO) and receive offload (GRO) where the system has them.
//!
//! A "train" is a run of datagrams that the system handles as one buffer. They have one destination
//! and one length, except that the last may be shorter.

use crate::platform::SocketIo;
use madake_world::{Batch, udp::Address};
use quinn_udp::{RecvMeta, Transmit};
use std::io::{self, IoSliceMut};
use std::net::UdpSocket;

/// The most bytes in one train, which must fit in the largest UDP datagram.
const MAX_TRAIN_LENGTH: usize = 65_000;
/// The most trains that one system call reads.
const TRAINS_PER_READ: usize = 4;

/// The buffers that all sockets read into, one for each train.
pub(crate) struct ReceiveBuffers([Box<[u8]>; TRAINS_PER_READ]);

impl Default for ReceiveBuffers {
    fn default() -> Self {
        Self(std::array::from_fn(|_| vec![0; usize::from(u16::MAX)].into()))
    }
}

/// A train that the system refused to send.
#[derive(Debug)]
pub(crate) struct SendFailure {
    pub(crate) datagram_count: u64,
    pub(crate) error: io::Error,
}

/// A non-blocking UDP socket that sends and receives many datagrams in each system call.
pub(crate) struct OffloadSocket {
    pub(crate) socket: UdpSocket,
    io: SocketIo,
}

impl OffloadSocket {
    pub(crate) fn new(socket: UdpSocket) -> io::Result<Self> {
        Ok(Self { io: SocketIo::new(&socket)?, socket })
    }

    /// Sends `datagrams` in trains. `on_train` gets the destination and the outcome of each train.
    pub(crate) fn send(
        &self,
        datagrams: &Batch<Address>,
        mut on_train: impl FnMut(Address, Result<(), SendFailure>),
    ) {
        let mut unsent = datagrams.iter().peekable();
        let mut unsent_bytes = datagrams.bytes();
        while let Some((to, first)) = unsent.next() {
            let stride = first.len();
            let max_length = (stride * self.io.max_segments()).min(MAX_TRAIN_LENGTH);
            let mut length = stride;
            while let Some((_, next)) = unsent.next_if(|(next_to, next)| {
                let fits = (1..=stride).contains(&next.len()) && length + stride <= max_length;
                *next_to == to && fits && length % stride == 0
            }) {
                length += next.len();
            }
            let (contents, rest) = unsent_bytes.split_at(length);
            unsent_bytes = rest;
            let train = Transmit {
                destination: to.into(),
                contents,
                segment_size: Some(stride),
                ecn: None,
                src_ip: None,
            };
            let outcome = self.io.send(&self.socket, &train).map_err(|error| SendFailure {
                datagram_count: length.div_ceil(stride.max(1)).max(1) as u64,
                error,
            });
            on_train(to, outcome);
        }
    }

    /// Reads once, and gives `on_datagram` each datagram with its source. Returns whether more
    /// datagrams may be waiting.
    pub(crate) fn receive(
        &self,
        buffers: &mut ReceiveBuffers,
        mut on_datagram: impl FnMut(Address, &[u8]),
    ) -> bool {
        let mut trains = [RecvMeta::default(); TRAINS_PER_READ];
        let mut slices = buffers.0.each_mut().map(|buffer| IoSliceMut::new(buffer));
        let count = match self.io.receive(&self.socket, &mut slices, &mut trains) {
            Ok(count) => count,
            // An error other than `WouldBlock` reports that an earlier datagram was not delivered.
            Err(error) => return error.kind() != io::ErrorKind::WouldBlock,
        };
        for (train, bytes) in trains[..count].iter().zip(&slices) {
            let source = Address::from(train.addr);
            if train.len == 0 {
                on_datagram(source, &[]);
            }
            for datagram in bytes[..train.len].chunks(train.stride.max(1)) {
                on_datagram(source, datagram);
            }
        }
        count == TRAINS_PER_READ.min(quinn_udp::BATCH_SIZE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn datagrams_of_mixed_lengths_arrive_as_they_were_sent() {
        let open =
            || crate::sockets::unicast(([127, 0, 0, 1], 0).into()).and_then(OffloadSocket::new);
        let [sender, one, other] = [(); 3].map(|()| open().unwrap());
        let address = |end: &OffloadSocket| Address::from(end.socket.local_addr().unwrap());
        let mut batch = Batch::default();
        let lengths = [900, 900, 5, 900, 901, 0, 0, 7];
        for (index, length) in (0..).zip(lengths.into_iter().chain([1100; 70])) {
            batch.push(address(if index == 20 { &other } else { &one }), &vec![index; length]);
        }
        sender.send(&batch, |_, outcome| outcome.unwrap());
        for receiver in [one, other] {
            let sent = batch.iter().filter(|(to, _)| *to == address(&receiver));
            let sent = Vec::from_iter(sent.map(|(_, datagram)| datagram.to_vec()));
            let mut received = Vec::new();
            receiver.socket.set_read_timeout(Some(std::time::Duration::from_secs(60))).unwrap();
            while received.len() < sent.len() {
                receiver.socket.set_nonblocking(false).unwrap();
                receiver.socket.peek_from(&mut [0; 2000]).unwrap();
                receiver.socket.set_nonblocking(true).unwrap();
                receiver.receive(&mut ReceiveBuffers::default(), |_, datagram| {
                    received.push(datagram.to_vec())
                });
            }
            assert_eq!(received, sent);
        }
    }
}
