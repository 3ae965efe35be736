//! Many datagrams in one system call, where the system can split and join them.

use madake_world::{Batch, udp::Address};
use quinn_udp::{RecvMeta, Transmit, UdpSocketState};
use std::io::{self, IoSliceMut};
use std::net::UdpSocket;

/// Of a datagram, and of a run of them that the system handles as one.
const MAX_LENGTH: usize = 65_000;
const RUNS_AT_ONCE: usize = 4;

/// Room to read into.
pub(crate) struct ReceiveBuffers([Box<[u8]>; RUNS_AT_ONCE]);

impl Default for ReceiveBuffers {
    fn default() -> Self {
        Self(std::array::from_fn(|_| vec![0; usize::from(u16::MAX)].into()))
    }
}

pub(crate) struct OffloadSocket {
    pub(crate) socket: UdpSocket,
    state: UdpSocketState,
}

impl OffloadSocket {
    pub(crate) fn new(socket: UdpSocket) -> io::Result<Self> {
        Ok(Self { state: UdpSocketState::new((&socket).into())?, socket })
    }

    /// A run has one destination, and one length but for a shorter end.
    ///
    /// `on_sent` hears the destination of each run that the system has taken. Returns the number of
    /// datagrams that it has refused.
    pub(crate) fn send(&self, datagrams: &Batch<Address>, mut on_sent: impl FnMut(Address)) -> u64 {
        let mut failed = 0;
        let (mut rest, mut bytes) = (datagrams.iter().peekable(), datagrams.bytes());
        while let Some((to, first)) = rest.next() {
            let (stride, mut length) = (first.len(), first.len());
            let most = (stride * self.state.max_gso_segments()).min(MAX_LENGTH);
            while let Some((_, next)) = rest.next_if(|(other, next)| {
                let fits = (1..=stride).contains(&next.len()) && length + stride <= most;
                *other == to && fits && length % stride == 0
            }) {
                length += next.len();
            }
            let contents;
            (contents, bytes) = bytes.split_at(length);
            let (destination, segment_size) = (to.into(), Some(stride));
            let run = Transmit { destination, contents, segment_size, ecn: None, src_ip: None };
            // A full buffer or a link that is down is loss like any other, for the layers above to mend.
            match self.state.try_send((&self.socket).into(), &run) {
                Ok(()) => on_sent(to),
                Err(_) => failed += length.div_ceil(stride.max(1)).max(1) as u64,
            }
        }
        failed
    }

    /// Returns whether more may be waiting.
    pub(crate) fn receive(
        &self,
        buffers: &mut ReceiveBuffers,
        mut take: impl FnMut(Address, &[u8]),
    ) -> bool {
        let mut runs = [RecvMeta::default(); RUNS_AT_ONCE];
        let mut slices = buffers.0.each_mut().map(|buffer| IoSliceMut::new(buffer));
        match self.state.recv((&self.socket).into(), &mut slices, &mut runs) {
            Ok(count) => {
                for (RecvMeta { addr, len, stride, .. }, bytes) in runs[..count].iter().zip(&slices)
                {
                    let datagrams = bytes[..*len].chunks((*stride).max(1));
                    datagrams
                        .chain((*len == 0).then_some(&[][..]))
                        .for_each(|it| take((*addr).into(), it));
                }
                count == RUNS_AT_ONCE.min(quinn_udp::BATCH_SIZE)
            }
            // Any other error is news of an earlier datagram that did not arrive.
            Err(error) => error.kind() != io::ErrorKind::WouldBlock,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn datagrams_of_any_lengths_come_as_they_were_sent() {
        let open =
            || crate::sockets::unicast(([127, 0, 0, 1], 0).into()).and_then(OffloadSocket::new);
        let [sender, one, other] = [(); 3].map(|()| open().unwrap());
        let address = |it: &OffloadSocket| Address::from(it.socket.local_addr().unwrap());
        let (mut batch, lengths) = (Batch::default(), [900, 900, 5, 900, 901, 0, 0, 7]);
        for (nth, length) in (0..).zip(lengths.into_iter().chain([1100; 70])) {
            batch.push(address(if nth == 20 { &other } else { &one }), &vec![nth; length]);
        }
        assert_eq!(sender.send(&batch, |_| ()), 0);
        for receiver in [one, other] {
            let sent = batch.iter().filter(|(to, _)| *to == address(&receiver));
            let (sent, mut came) = (Vec::from_iter(sent.map(|(_, it)| it.to_vec())), Vec::new());
            receiver.socket.set_read_timeout(Some(std::time::Duration::from_secs(60))).unwrap();
            while came.len() < sent.len() {
                receiver.socket.set_nonblocking(false).unwrap();
                receiver.socket.peek_from(&mut [0; 1]).unwrap();
                receiver.socket.set_nonblocking(true).unwrap();
                receiver.receive(&mut ReceiveBuffers::default(), |_, it| came.push(it.to_vec()));
            }
            assert_eq!(came, sent);
        }
    }
}
