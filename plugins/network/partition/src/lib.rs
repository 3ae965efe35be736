//! Places participants on relays, after Morillo and others, *A Method for Providing QoS in
//! Distributed Virtual Environments* (2004).
//!
//! [`plan`] is the method, and [`council`] is the protocol that runs it live. This file joins that to
//! the kernel.

mod annealing;
mod balance;
mod bisection;
mod election;
mod grasp;
mod placement;
mod problem;
mod quality;
mod search;
#[cfg(test)]
mod tests;
mod world;

pub use annealing::anneal;
pub use balance::balance;
pub use bisection::rename;
pub use grasp::grasp;
pub use placement::Placement;
pub use world::{Avatar, Costs, MAX_LOAD, MAX_MIGRATION, Server, World};

use election::Election;
use madake_module::abi::RVec;
use madake_module::{Host, Module, NodeId, Place, Result, Ticket, Time};
use madake_world::channels::{ChannelId, Channels, Envelope};
use madake_world::counters::{Count, Counters, CountersProvider};
use madake_world::relays::{Attachment, Relays};
use madake_world::{Batch, PeerId, asa::Asa, environment::Environment};
use problem::{LoadReport, MAX_NEIGHBOURS};
use std::time::Duration;

/// The paper's.
pub const USUAL_THRESHOLD: Duration = Duration::from_millis(250);
/// A relay that is overloaded for this long is not about to be relieved.
const OVERLOAD_DURATION: Duration = Duration::from_secs(10);
/// We then take less, until its load has been under this for that long. A shorter time would make
/// the load swing.
const RECOVERY: (f64, Duration) = (0.6, Duration::from_secs(60));
const LOAD_CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// One run: ALB, and then GRASP.
pub fn plan<'w>(present: &Placement<'w>, random: &mut fastrand::Rng) -> Placement<'w> {
    grasp(&balance(present, random), random)
}

struct PartitionModule {
    host: Host<Self>,
    channels: Channels,
    relays: Relays,
    /// None with one relay, or if the user has opted out.
    election: Option<Election>,
    threshold: Duration,
    update: NodeId,
    watch: NodeId,
    plan: Option<Ticket<Vec<(PeerId, String)>>>,
    /// When we last reported, and how many datagrams had been sent by then.
    last_report: (Time, u64),
    /// Whether we take less, and when the relay's load last agreed with that.
    economy: (bool, Time),
    arrived: Batch<Envelope>,
}

impl Module for PartitionModule {
    fn start(host: Host<Self>) -> Result<Self> {
        let (channels, relays, now): (Channels, Relays, _) =
            (host.service()?, host.service()?, host.now());
        let (all, me) =
            (Vec::from_iter(relays.all()?.into_iter().map(String::from)), channels.me()?.id);
        let is_wanted = host.setting("partition.enabled")?.unwrap_or(true) && all.len() > 1;
        channels.subscribe(ChannelId::PARTITION, is_wanted)?;
        let update = host.add_callback("update", Place::After(channels.node()?), Self::update)?;
        let watch = host.add_callback("load", Place::Root, Self::watch_load)?;
        [update, watch].into_iter().for_each(|node| host.wake(node));
        host.offer::<Counters>()?;
        let threshold = host.setting::<humantime::Duration>("partition.threshold")?;
        Ok(Self {
            election: is_wanted.then(|| Election::new(me, all, now)),
            threshold: threshold.map_or(USUAL_THRESHOLD, Into::into),
            plan: None,
            last_report: (now, 0),
            economy: (false, now),
            arrived: Batch::default(),
            host,
            channels,
            relays,
            update,
            watch,
        })
    }
}

impl PartitionModule {
    fn update(&mut self) -> Result<()> {
        let (now, Some(mut election)) = (self.host.now(), self.election.take()) else {
            return Ok(());
        };
        self.channels.receive(ChannelId::PARTITION, &mut self.arrived)?;
        self.arrived
            .iter()
            .for_each(|(envelope, it)| election.handle_message(now, envelope.from, it));
        self.arrived.clear();
        if let Some(moves) = self.plan.as_ref().and_then(Ticket::redeem) {
            self.plan = None;
            election.handle_plan(now, moves.unwrap_or_default());
        }
        if let Some(problem) =
            election.handle_time(now, || self.report().ok()?).filter(|_| self.plan.is_none())
        {
            let (reply, ticket) = self.host.ticket(self.update);
            // The same seed each time keeps to the same goal while little changes.
            std::thread::Builder::new()
                .name("partition".into())
                .spawn(move || reply.send(Ok(problem.solve(0))))?;
            self.plan = Some(ticket);
        }
        for (delivery, message) in election.take_messages() {
            self.channels.send(ChannelId::PARTITION, delivery, message.as_slice().into())?;
        }
        if let Some(relay) = election.take_move() {
            // The coordinator learns how it went from the next report.
            let _ = self.relays.move_to(relay.into(), self.host.ticket(self.update).0);
        }
        self.host.wake_at(self.update, Some(election.poll_deadline()));
        self.election = Some(election);
        Ok(())
    }

    fn report(&mut self) -> Result<Option<LoadReport>> {
        let (now, sent) = (self.host.now(), self.channels.traffic()?.datagrams_sent);
        let (then, before) = std::mem::replace(&mut self.last_report, (now, sent));
        let (paths, me) = (self.host.service::<Asa>()?.paths()?, self.channels.me()?.id);
        let round_trip =
            |peer| paths.iter().find(|it| it.peer == peer).map(|it| 2.0 * it.delay as f32);
        let mut peers = self.channels.peers()?;
        // In a crowd, each names others.
        peers.sort_by_key(|peer| peer.id.0.wrapping_sub(me.0));
        Ok(self.relays.attachment()?.into_option().map(|Attachment { relay, load }| LoadReport {
            relay: relay.into(),
            load: load.map(|it| it as f32).into(),
            rate: ((sent - before) as f64 / now.seconds_since(then).max(1.0)) as f32,
            threshold: self.threshold.as_secs_f32(),
            neighbours: peers
                .iter()
                .take(MAX_NEIGHBOURS)
                .map(|it| (it.id, round_trip(it.id)))
                .collect(),
        }))
    }

    fn watch_load(&mut self) -> Result<()> {
        let (now, (is_economising, since)) = (self.host.now(), self.economy);
        self.host.wake_at(self.watch, Some(now + LOAD_CHECK_INTERVAL));
        let load = self.relays.attachment()?.and_then(|it| it.load).unwrap_or(0.0);
        let (limit, patience) =
            if is_economising { RECOVERY } else { (MAX_LOAD, OVERLOAD_DURATION) };
        if (load > limit) == is_economising {
            self.economy.1 = now;
        } else if now >= since + patience {
            self.economy = (!is_economising, now);
            self.host.service::<Environment>()?.economise(!is_economising)?;
            if is_economising {
                self.host.info("the relay has room again, so motion is as smooth as before");
            } else {
                self.host.warn("the relay is overloaded, so you get fewer updates for now; the session needs more relays, or faster ones");
            }
        }
        Ok(())
    }
}

impl CountersProvider for PartitionModule {
    fn counts(&mut self) -> Result<RVec<Count>> {
        let is_coordinator = self.election.as_ref().is_some_and(Election::is_coordinator);
        let counts = [("coordinating", is_coordinator), ("economising", self.economy.0)];
        Ok(counts
            .into_iter()
            .map(|(name, it)| Count { name: name.into(), value: it.into() })
            .collect())
    }
}

madake_module::export_module!(PartitionModule);
