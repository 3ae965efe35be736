//! Implements the `udp/1` service on the simulated network.

use super::{MachineId, SimulatedNetwork};
use madake_module::{Host, NodeId, Result, abi::ROption};
use madake_world::Batch;
use madake_world::udp::{Address, SocketId, Udp, UdpProvider};
use std::cell::RefCell;
use std::net::SocketAddr;
use std::rc::Rc;

const CLOSED: &str = "the socket is closed";

/// The module that replaces `madake/udp` on a simulated machine.
pub(super) struct SimulatedSockets {
    host: Host<Self>,
    network: Rc<RefCell<SimulatedNetwork>>,
    machine: MachineId,
    last_port: u16,
}

impl SimulatedSockets {
    pub(super) fn start(
        host: Host<Self>,
        network: Rc<RefCell<SimulatedNetwork>>,
        machine: MachineId,
    ) -> Result<Self> {
        host.offer::<Udp>()?;
        Ok(Self { host, network, machine, last_port: 0 })
    }
}

impl UdpProvider for SimulatedSockets {
    fn bind(&mut self, reader: NodeId) -> Result<SocketId> {
        self.bind_any(reader)
    }

    fn bind_any(&mut self, reader: NodeId) -> Result<SocketId> {
        self.last_port += 1;
        self.join(SocketAddr::from((self.machine.ip(), self.last_port)).into(), None.into(), reader)
    }

    fn join(&mut self, group: Address, _: ROption<Address>, reader: NodeId) -> Result<SocketId> {
        Ok(self.network.borrow_mut().open(self.machine, group, self.host.waker(reader)))
    }

    fn address(&mut self, socket: SocketId) -> Result<Address> {
        Ok(self.network.borrow_mut().address(socket).ok_or(CLOSED)?)
    }

    fn send(&mut self, socket: SocketId, datagrams: &Batch<Address>) -> Result<()> {
        let mut network = self.network.borrow_mut();
        for (to, bytes) in datagrams.iter() {
            network.send(socket, to, bytes).ok_or(CLOSED)?;
        }
        Ok(())
    }

    fn receive(&mut self, socket: SocketId, into: &mut Batch<Address>) -> Result<()> {
        Ok(self.network.borrow_mut().receive(socket, into).ok_or(CLOSED)?)
    }

    fn close(&mut self, socket: SocketId) -> Result<()> {
        Ok(self.network.borrow_mut().close(socket).ok_or(CLOSED)?)
    }
}
