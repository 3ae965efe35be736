use crate::{CALLS_PER_MESSAGE, Call, Forwarder, MAX_MESSAGE_BYTES, RouteId};
use madake_kernel::Kernel;
use madake_kit::encoded;
use madake_module::abi::{RString, RVec};
use madake_module::{Host, NodeId, Result, Time};
use madake_world::transport::{
    Carriage, ChannelId, Destination, MAX_DATAGRAM, Route, Status, Transport, TransportProvider,
};
use madake_world::{Batch, PeerId};
use std::{cell::RefCell, net::SocketAddr, rc::Rc};

const PEER: PeerId = PeerId(5);

fn only_route() -> Route {
    Route(SocketAddr::from(([192, 0, 2, 1], 1000)).into())
}

/// A transport that has always just received a datagram, and that records what is confirmed.
struct Recorder(Rc<RefCell<Vec<(PeerId, Route)>>>);

impl TransportProvider for Recorder {
    fn confirm(&mut self, peer: PeerId, route: Route) -> Result<()> {
        self.0.borrow_mut().push((peer, route));
        Ok(())
    }

    fn receive(&mut self, into: &mut Batch<Route>) -> Result<()> {
        into.push(only_route(), b"sealed");
        Ok(())
    }

    fn send(&mut self, datagrams: &Batch<Destination>) -> Result<()> {
        assert!(datagrams.iter().all(|(_, datagram)| datagram.len() <= MAX_DATAGRAM));
        Ok(())
    }

    fn node(&mut self) -> Result<NodeId> {
        unreachable!()
    }
    fn open(&mut self, _: Carriage) -> Result<()> {
        unreachable!()
    }
    fn contacts(&mut self) -> Result<RVec<RString>> {
        unreachable!()
    }
    fn groups(&mut self) -> Result<RVec<madake_world::udp::Address>> {
        unreachable!()
    }
    fn status(&mut self) -> Result<Status> {
        unreachable!()
    }
    fn subscribe(&mut self, _: ChannelId, _: bool) -> Result<()> {
        Ok(())
    }
    fn forget(&mut self, _: PeerId) -> Result<()> {
        Ok(())
    }
    fn note_beat(&mut self, seconds: f64) -> Result<()> {
        assert!((0.0..=3600.0).contains(&seconds));
        Ok(())
    }
    fn note_action(&mut self) -> Result<()> {
        Ok(())
    }
}

struct Gateway {
    forwarder: Forwarder,
    confirmed: Rc<RefCell<Vec<(PeerId, Route)>>>,
    _kernel: Kernel,
}

impl Gateway {
    fn start() -> Self {
        let mut kernel = Kernel::simulated(Time::default(), Default::default(), |_, _| {});
        let confirmed = Rc::<RefCell<_>>::default();
        let recorder = Recorder(confirmed.clone());
        kernel.adopt("recorder", |host| host.offer::<Transport>().map(|()| recorder)).unwrap();
        let mut transport = None;
        kernel
            .adopt("gateway", |host: Host<()>| host.service().map(|found| transport = Some(found)))
            .unwrap();
        Self { forwarder: Forwarder::new(transport.unwrap(), false), confirmed, _kernel: kernel }
    }

    fn call(&mut self, calls: Vec<Call>) -> Result<()> {
        self.forwarder.handle_message(&encoded(&calls))
    }
}

#[test]
fn only_a_route_by_which_something_came_can_be_confirmed() {
    let mut gateway = Gateway::start();
    let route = gateway.forwarder.take_arrivals().unwrap()[0].route;
    let made_up = RouteId(u32::from_be_bytes([127, 0, 0, 1]));
    gateway.call(vec![Call::Confirm(PEER, made_up), Call::Confirm(PEER, route)]).unwrap();
    assert_eq!(*gateway.confirmed.borrow(), [(PEER, only_route())]);
}

#[test]
fn a_browser_that_passes_a_limit_is_refused() {
    let mut gateway = Gateway::start();
    let send = |length| vec![Call::Send(Destination::Peer(PEER), vec![0; length])];
    gateway.call(send(MAX_DATAGRAM)).unwrap();
    gateway.call(send(MAX_DATAGRAM + 1)).unwrap_err();
    let subscribe = |channel| Call::Subscribe(ChannelId(channel), true);
    gateway.call(vec![subscribe(ChannelId::FIRST_OF_CELLS.0)]).unwrap_err();
    gateway.call((0..1024).map(subscribe).collect()).unwrap();
    gateway.call(vec![subscribe(1024)]).unwrap_err();
}

#[test]
fn a_browser_may_confirm_16384_peers_and_state_a_heartbeat_interval_of_an_hour() {
    let mut gateway = Gateway::start();
    let route = gateway.forwarder.take_arrivals().unwrap()[0].route;
    let confirm = |peer| Call::Confirm(PeerId(peer), route);
    gateway.call((0..16_384).map(confirm).collect()).unwrap();
    let error = gateway.call(vec![confirm(16_384)]).unwrap_err();
    assert!(error.to_string().contains("16384 peers"), "{error}");

    let is_accepted = |seconds| gateway.call(vec![Call::NoteBeat(seconds)]).is_ok();
    assert_eq!([3600.0, 3600.1, -1.0, f64::NAN].map(is_accepted), [true, false, false, false]);
}

#[test]
fn a_full_list_of_the_longest_calls_fits_in_a_message() {
    let longest = |_| Call::Send(Destination::Peer(PeerId(u64::MAX)), vec![0; MAX_DATAGRAM]);
    let calls: Vec<Call> = (0..CALLS_PER_MESSAGE).map(longest).collect();
    assert!(encoded(&calls).len() <= MAX_MESSAGE_BYTES);
}

#[test]
fn damaged_calls_never_stop_the_transport() {
    let calls = vec![
        Call::Send(Destination::Channel(ChannelId(4)), b"sealed".to_vec()),
        Call::Subscribe(ChannelId(4), true),
        Call::Confirm(PEER, RouteId(1)),
        Call::Forget(PEER),
        Call::NoteBeat(1.5),
    ];
    let other_calls = vec![
        Call::Send(Destination::Peer(PEER), b"sealed".to_vec()),
        Call::Subscribe(ChannelId(4), false),
        Call::NoteAction,
        Call::WatchMembers,
        Call::HearDirectly(PEER, true),
    ];
    madake_fuzz::bytes(&[encoded(&calls), encoded(&other_calls)], 2000, |message| {
        // Each input has a gateway of its own, so that a failure can be replayed from it alone.
        let mut gateway = Gateway::start();
        assert_eq!(gateway.forwarder.take_arrivals().unwrap()[0].route, RouteId(1));
        let is_accepted = gateway.forwarder.handle_message(message).is_ok();
        assert!(gateway.forwarder.take_arrivals().is_ok());
        assert!(gateway.confirmed.borrow().iter().all(|(_, route)| *route == only_route()));
        is_accepted
    });
}
