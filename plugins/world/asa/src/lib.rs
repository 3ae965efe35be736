//! The `asa` module: clock synchronisation for latency compensation. It tells when a peer sent a
//! message, on our clock.
//!
//! [`prober`] holds the protocol, which does no I/O. It feeds two estimators: [`history`] is the
//! Adaptive Synchronization Algorithm (ASA) as published, and [`clock`] is the default. This file
//! connects them to the kernel. `docs/latency.md` compares the methods.

mod clock;
mod history;
mod message;
mod peer_probes;
mod prober;
mod statistics;

use history::PingRate;
use madake_module::abi::{ROption, RVec};
use madake_module::{Host, Module, NodeId, Place, Result, Time};
use madake_world::asa::{Asa, AsaProvider, Method, Path};
use madake_world::channels::{ChannelId, Channels, Envelope};
use madake_world::{Batch, PeerId};
use prober::Prober;

struct AsaModule {
    host: Host<Self>,
    channels: Channels,
    prober: Prober,
    method: Method,
    probe: NodeId,
    arrived: Batch<Envelope>,
}

impl Module for AsaModule {
    fn start(host: Host<Self>) -> Result<Self> {
        madake_kit::forward_tracing(&host);
        let channels: Channels = host.service()?;
        let method = host.setting("asa.method")?.unwrap_or_default();
        let rate: PingRate = host.setting("asa.rate")?.unwrap_or_default();
        let prober =
            Prober::new(channels.me()?.id, (method == Method::Asa).then_some(rate), host.now());
        channels.subscribe(ChannelId::PROBES, true)?;
        host.add_callback("receive", Place::After(channels.node()?), Self::receive_messages)?;
        let probe = host.add_callback("probe", Place::Root, Self::probe)?;
        host.offer::<Asa>()?;
        Ok(Self { host, channels, prober, method, probe, arrived: Batch::default() })
    }
}

impl AsaModule {
    fn receive_messages(&mut self) -> Result<()> {
        let now = self.host.now();
        let events = self.channels.events()?;
        self.channels.receive(ChannelId::PROBES, &mut self.arrived)?;
        if events.is_empty() && self.arrived.is_empty() {
            return Ok(());
        }
        for event in &events {
            self.prober.handle_peer(now, event);
        }
        for (envelope, message) in self.arrived.iter() {
            self.prober.handle_message(envelope, message);
        }
        self.arrived.clear();
        self.probe()
    }

    fn probe(&mut self) -> Result<()> {
        self.prober.set_large(self.host.now(), self.channels.is_large()?);
        for (delivery, message) in self.prober.poll_messages(self.host.now()) {
            self.channels.send(ChannelId::PROBES, delivery, message.as_slice().into())?;
        }
        self.host.wake_at(self.probe, self.prober.poll_deadline());
        Ok(())
    }
}

impl AsaProvider for AsaModule {
    fn method(&mut self) -> Result<Method> {
        Ok(self.method)
    }

    fn sent(&mut self, from: PeerId, stamp: Time, arrived: Time) -> Result<ROption<Time>> {
        if self.prober.follow(self.host.now(), from) {
            self.host.wake(self.probe);
        }
        let sent = match self.method {
            Method::None | Method::Event => None,
            Method::Asa => {
                self.prober.history(from).and_then(|history| Some(arrived - history.delay()?))
            }
            Method::Clock => self
                .prober
                .clock(from)
                .and_then(|clock| clock.to_local_time(stamp, self.host.now())),
        };
        Ok(sent.into())
    }

    fn paths(&mut self) -> Result<RVec<Path>> {
        Ok(self.prober.paths(self.host.now()).collect())
    }
}

madake_module::export_module!(AsaModule);
