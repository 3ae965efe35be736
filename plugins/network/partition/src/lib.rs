//! The `partition` module: places participants on relays, after Morillo and others, *A Method for
//! Providing QoS in Distributed Virtual Environments* (2004).
//!
//! [`plan()`] is the method, and `election.rs` is the protocol that runs it live. This file
//! connects the protocol to the kernel. The specification is `docs/protocols/partition.md`.
//!
//! The method uses the paper's words: a participant is an *avatar*, and a relay is a *server*.

mod annealing;
mod balance;
mod bisection;
mod coordinator;
mod election;
mod grasp;
mod message;
mod placement;
mod plan;
mod problem;
mod quality;
mod search;
#[cfg(test)]
mod tests;
mod threshold_accepting;
mod world;

pub use annealing::anneal;
pub use balance::balance;
pub use bisection::rename;
pub use grasp::grasp;
pub use placement::Placement;
pub use plan::plan;
pub use world::{Avatar, Costs, MAX_LOAD, MAX_MIGRATION, ServerIndex, World};

use election::Election;
use madake_module::abi::RVec;
use madake_module::{Host, Module, NodeId, Place, Result, Ticket, Time};
use madake_world::channels::{ChannelId, Channels, Envelope};
use madake_world::counters::{Count, Counters, CountersProvider};
use madake_world::relays::{Attachment, Relays};
use madake_world::{Batch, PeerId, asa::Asa, environment::Environment};
use message::{LoadReport, MAX_NEIGHBOURS};
use std::time::Duration;

/// The default of `partition.threshold`: the paper's longest round trip with quality of service.
pub const USUAL_THRESHOLD: Duration = Duration::from_millis(250);
/// When our relay has been overloaded for this long, no plan is about to relieve it, so we
/// economise: we subscribe to low fidelity only.
const OVERLOAD_DURATION: Duration = Duration::from_secs(10);
/// We stop economising once the relay's load has stayed under this for [`RECOVERY_DURATION`].
const RECOVERY_LOAD: f64 = 0.6;
/// How long the load must stay low before we stop economising. Less would make the load oscillate.
const RECOVERY_DURATION: Duration = Duration::from_secs(60);
const LOAD_CHECK_INTERVAL: Duration = Duration::from_secs(1);

struct PartitionModule {
    host: Host<Self>,
    channels: Channels,
    relays: Relays,
    /// `None` if the session has only one relay, or the user has turned partitioning off.
    election: Option<Election>,
    threshold: Duration,
    update: NodeId,
    check_load: NodeId,
    /// The ticket for the moves that a solver thread is computing.
    plan: Option<Ticket<Vec<(PeerId, String)>>>,
    last_report_at: Time,
    /// How many datagrams this participant had sent by `last_report_at`.
    datagrams_at_last_report: u64,
    is_economising: bool,
    /// When the relay's load last gave no reason to change `is_economising`.
    load_agreed_at: Time,
    arrived: Batch<Envelope>,
}

impl Module for PartitionModule {
    fn start(host: Host<Self>) -> Result<Self> {
        madake_kit::forward_tracing(&host);
        let channels: Channels = host.service()?;
        let relays: Relays = host.service()?;
        let now = host.now();
        let addresses = Vec::from_iter(relays.all()?.into_iter().map(String::from));
        let me = channels.me()?.id;
        let is_enabled = host.setting("partition.enabled")?.unwrap_or(true) && addresses.len() > 1;
        channels.subscribe(ChannelId::PARTITION, is_enabled)?;
        let update = host.add_callback("update", Place::After(channels.node()?), Self::update)?;
        let check_load = host.add_callback("load", Place::Root, Self::check_load)?;
        host.wake(update);
        host.wake(check_load);
        host.offer::<Counters>()?;
        let threshold = host.setting::<humantime::Duration>("partition.threshold")?;
        Ok(Self {
            election: is_enabled.then(|| Election::new(me, addresses, now)),
            threshold: threshold.map_or(USUAL_THRESHOLD, Into::into),
            plan: None,
            last_report_at: now,
            datagrams_at_last_report: 0,
            is_economising: false,
            load_agreed_at: now,
            arrived: Batch::default(),
            host,
            channels,
            relays,
            update,
            check_load,
        })
    }
}

impl PartitionModule {
    fn update(&mut self) -> Result<()> {
        let Some(mut election) = self.election.take() else { return Ok(()) };
        let now = self.host.now();
        self.channels.receive(ChannelId::PARTITION, &mut self.arrived)?;
        for (envelope, message) in self.arrived.iter() {
            election.handle_message(now, envelope.from, message);
        }
        self.arrived.clear();
        if let Some(moves) = self.plan.as_ref().and_then(Ticket::redeem) {
            self.plan = None;
            election.handle_plan(now, moves.unwrap_or_default());
        }
        if let Some(problem) = election.handle_time(now, || self.report().ok()?)
            && self.plan.is_none()
        {
            let (reply, ticket) = self.host.ticket(self.update);
            // With a fixed seed, successive plans head for the same goal while little changes.
            std::thread::Builder::new()
                .name("partition".into())
                .spawn(move || reply.send(Ok(problem.solve(0))))?;
            self.plan = Some(ticket);
        }
        for (delivery, message) in election.take_messages() {
            self.channels.send(ChannelId::PARTITION, delivery, message.as_slice().into())?;
        }
        if let Some(relay) = election.take_move() {
            // The coordinator learns from our next report whether the move succeeded.
            let (reply, _ticket) = self.host.ticket(self.update);
            let _ = self.relays.move_to(relay.into(), reply);
        }
        self.host.wake_at(self.update, Some(election.poll_deadline()));
        self.election = Some(election);
        Ok(())
    }

    /// Our measurements since the last report, or `None` while we are connected to no relay.
    fn report(&mut self) -> Result<Option<LoadReport>> {
        let now = self.host.now();
        let sent = self.channels.traffic()?.datagrams_sent;
        let seconds = now.seconds_since(self.last_report_at).max(1.0);
        let rate = (sent - self.datagrams_at_last_report) as f64 / seconds;
        self.last_report_at = now;
        self.datagrams_at_last_report = sent;

        let paths = self.host.service::<Asa>()?.paths()?;
        let round_trip =
            |peer| paths.iter().find(|path| path.peer == peer).map(|path| 2.0 * path.delay as f32);
        let me = self.channels.me()?.id;
        let mut peers = self.channels.peers()?;
        // Each participant names its successors by id, so a crowd's reports cover different pairs.
        peers.sort_by_key(|peer| peer.id.0.wrapping_sub(me.0));
        let neighbours = peers.iter().take(MAX_NEIGHBOURS);
        Ok(self.relays.attachment()?.into_option().map(|Attachment { relay, load }| LoadReport {
            relay: relay.into(),
            load: load.map(|load| load as f32).into(),
            rate: rate as f32,
            threshold: self.threshold.as_secs_f32(),
            neighbours: neighbours.map(|peer| (peer.id, round_trip(peer.id))).collect(),
        }))
    }

    /// Load shedding with hysteresis: starts or stops economising as our relay's load requires.
    fn check_load(&mut self) -> Result<()> {
        let now = self.host.now();
        self.host.wake_at(self.check_load, Some(now + LOAD_CHECK_INTERVAL));
        let load = self.relays.attachment()?.and_then(|attachment| attachment.load).unwrap_or(0.0);
        let (limit, duration) = if self.is_economising {
            (RECOVERY_LOAD, RECOVERY_DURATION)
        } else {
            (MAX_LOAD, OVERLOAD_DURATION)
        };
        if (load > limit) == self.is_economising {
            self.load_agreed_at = now;
        } else if now >= self.load_agreed_at + duration {
            self.is_economising = !self.is_economising;
            self.load_agreed_at = now;
            self.host.service::<Environment>()?.economise(self.is_economising)?;
            if self.is_economising {
                self.host.warn("the relay is overloaded, so you get fewer updates for now; the session needs more relays, or faster ones");
            } else {
                self.host.info("the relay has room again, so motion is as smooth as before");
            }
        }
        Ok(())
    }
}

impl CountersProvider for PartitionModule {
    fn counts(&mut self) -> Result<RVec<Count>> {
        let is_coordinator = self.election.as_ref().is_some_and(Election::is_coordinator);
        let counts = [("coordinating", is_coordinator), ("economising", self.is_economising)];
        Ok(counts
            .into_iter()
            .map(|(name, flag)| Count { name: name.into(), value: flag.into() })
            .collect())
    }
}

madake_module::export_module!(PartitionModule);
