//! A bridge to an exercise of Distributed Interactive Simulation (IEEE 1278.1).
//!
//! What comes in never goes out again, so bridges make no loop. Where two of one session meet in
//! one exercise, the participant with the lesser id does the work.

mod dead_reckoning;
mod dynamic_protocol;
mod fallback_shapes;
mod local_entities;
mod module_leases;
mod origin;
mod pdu;
mod remote_entities;
mod session;
mod settings;
mod sockets;

use local_entities::LocalEntities;
use madake_module::{Host, Module, NodeId, Place, Result, Time, abi::RVec};
use madake_udp::{WANTED_RECEIVE_BUFFER, dropped_packets, receive_buffer_size};
use madake_world::PeerId;
use madake_world::counters::{Count, Counters, CountersProvider};
use pdu::{EntityIdentifier, ReceivedPdu, SimulationAddress, SkipReason};
use remote_entities::RemoteEntities;
use session::{ClassifiedObjects, SessionServices};
use settings::DisSettings;
use sockets::DisSockets;
use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

/// In each direction.
const MAX_ENTITIES: usize = 10_000;
/// More than this in one run would keep the session waiting.
const MAX_DATAGRAMS_PER_RUN: usize = 256;
/// Between two looks at how things move, and at which objects there are.
const TICK_INTERVAL: Duration = Duration::from_millis(50);
const CLASSIFY_INTERVAL: Duration = Duration::from_millis(250);
/// From the arrival of a datagram to a look at whether others around it were dropped.
const DROP_CHECK_DELAY: Duration = Duration::from_secs(2);

#[derive(Default)]
struct PduCounts {
    sent: u64,
    /// One for each PDU and destination.
    failed_sends: u64,
    taken: u64,
    /// Our own, and those of the session's other bridges.
    echoes: u64,
    /// By [`SkipReason`].
    skipped: [u64; 4],
}

struct DisBridge {
    session: SessionServices,
    settings: DisSettings,
    sockets: DisSockets,
    receive_node: NodeId,
    buffer: Vec<u8>,
    remote_entities: RemoteEntities,
    local_entities: LocalEntities,
    pdu_counts: PduCounts,
    /// The address that each participant's bridge has, or would have.
    addresses: BTreeMap<SimulationAddress, PeerId>,
    /// The bridge that speaks for the session in our place, and when it was last heard.
    active_bridge: Option<(PeerId, Time)>,
    /// See [`ClassifiedObjects::imported_by_others`].
    imported_by_others: HashSet<String>,
    /// Whether the session may have changed since the last census.
    needs_classifying: bool,
    next_classification: Time,
    next_tick: Time,
    /// None while nothing arrives.
    next_drop_check: Option<Time>,
}

impl Module for DisBridge {
    fn start(host: Host<Self>) -> Result<Self> {
        let settings = DisSettings::read(&host)?;
        let sockets = DisSockets::open(&settings)?;
        let receive_node = host.add_callback("receive", Place::Root, Self::receive)?;
        host.wake_when_readable(receive_node, &sockets.listener)?;
        let tick_node = host.add_callback("tend", Place::Root, Self::tick)?;
        host.wake(tick_node);
        host.offer::<Counters>()?;
        let session = SessionServices::new(host, tick_node)?;
        session.host.add_callback(
            "objects",
            Place::After(session.environment.node()?),
            |this| {
                this.needs_classifying = true;
                Ok(())
            },
        )?;

        let destinations = Vec::from_iter(settings.send.iter().map(ToString::to_string));
        session.host.info(format!(
            "DIS exercise {} listens at {}, and sends to {}",
            settings.exercise.number,
            sockets.listener.local_addr()?,
            if destinations.is_empty() {
                "nobody (see dis.send)".into()
            } else {
                destinations.join(", ")
            },
        ));
        let address = settings.address_of(session.me);
        let (
            remote_entities,
            pdu_counts,
            active_bridge,
            imported_by_others,
            next_classification,
            next_tick,
        ) = Default::default();
        Ok(Self {
            buffer: vec![0; usize::from(u16::MAX)],
            local_entities: LocalEntities::new(address),
            addresses: [(address, session.me)].into(),
            needs_classifying: true,
            session,
            settings,
            sockets,
            receive_node,
            remote_entities,
            pdu_counts,
            active_bridge,
            imported_by_others,
            next_classification,
            next_tick,
            next_drop_check: None,
        })
    }
}

impl DisBridge {
    fn receive(&mut self) -> Result<()> {
        for _ in 0..MAX_DATAGRAMS_PER_RUN {
            let Ok(length) = self.sockets.listener.recv(&mut self.buffer) else { return Ok(()) };
            self.next_drop_check.get_or_insert(self.session.host.now() + DROP_CHECK_DELAY);
            for pdu in self.settings.exercise.read(&self.buffer[..length], self.session.host.now())
            {
                match pdu {
                    Ok((id, received)) => self.handle_pdu(id, received),
                    Err(skip) => self.pdu_counts.skipped[skip as usize] += 1,
                }
            }
        }
        self.session.host.wake(self.receive_node);
        Ok(())
    }

    fn handle_pdu(&mut self, id: EntityIdentifier, received: ReceivedPdu) {
        let Some(&peer) = self.addresses.get(&id.0) else {
            self.pdu_counts.taken += 1;
            return self.remote_entities.handle_pdu(&self.session, &self.settings, id, received);
        };
        self.pdu_counts.echoes += 1;
        if peer < self.session.me && matches!(received, ReceivedPdu::EntityState(_)) {
            self.needs_classifying |=
                self.active_bridge.replace((peer, self.session.host.now())).is_none();
        }
    }

    fn tick(&mut self) -> Result<()> {
        let now = self.session.host.now();
        if self.session.environment.has_joined()? {
            let has_timed_out =
                |(_, heard): &mut (_, Time)| now >= *heard + self.settings.entity_timeout;
            self.needs_classifying |= self.active_bridge.take_if(has_timed_out).is_some();
            if self.needs_classifying && now >= self.next_classification {
                (self.needs_classifying, self.next_classification) =
                    (false, now + CLASSIFY_INTERVAL);
                self.classify_objects()?;
            }
            let is_shown_elsewhere = |id: EntityIdentifier| {
                self.addresses.contains_key(&id.0)
                    || !self.imported_by_others.is_empty()
                        && self
                            .imported_by_others
                            .contains(&remote_entities::foreign_id(&self.settings, id))
            };
            self.remote_entities.sync_objects(&self.session, &self.settings, is_shown_elsewhere);
        }
        if self.next_drop_check.take_if(|time| now >= *time).is_some() && self.dropped() > 0 {
            self.warn_of_drops()?;
        }
        if now >= self.next_tick {
            self.next_tick = now + TICK_INTERVAL;
            self.local_entities.queue_due_pdus(&self.session, &self.settings)?;
            self.send();
        }
        self.session.host.wake_at(self.session.tick_node, Some(self.next_tick));
        Ok(())
    }

    fn classify_objects(&mut self) -> Result<()> {
        let others = Vec::from_iter(self.session.channels.peers()?.iter().map(|peer| peer.id));
        self.active_bridge.take_if(|(active_bridge, _)| !others.contains(active_bridge));
        // We come last, and so keep an address that was assigned to all alike.
        let everyone = others.into_iter().chain([self.session.me]);
        self.addresses = everyone.map(|peer| (self.settings.address_of(peer), peer)).collect();
        self.remote_entities.forget_echoes(|id| self.addresses.contains_key(&id.0));

        let ClassifiedObjects { exportable, imported_by_others } =
            self.session.classify_objects()?;
        let is_active = self.active_bridge.is_none() && !self.settings.send.is_empty();
        self.local_entities.set_objects(
            &self.session,
            &self.settings,
            if is_active { &exportable } else { &[] },
        );
        self.imported_by_others = imported_by_others;
        Ok(())
    }

    fn send(&mut self) {
        for pdu in self.local_entities.pdus.drain(..) {
            let failures = self.sockets.send(&pdu);
            self.pdu_counts.sent += u64::from(failures.is_empty());
            for why in failures {
                self.pdu_counts.failed_sends += 1;
                self.session.warn_once(why);
            }
        }
    }

    fn dropped(&self) -> u64 {
        dropped_packets(&self.sockets.listener).unwrap_or(0)
    }

    fn warn_of_drops(&self) -> Result<()> {
        let size = receive_buffer_size(&self.sockets.listener)?;
        let remedy = if size < WANTED_RECEIVE_BUFFER {
            format!(
                "raise it with `sudo sysctl -w net.core.rmem_max={WANTED_RECEIVE_BUFFER}`, and start again"
            )
        } else {
            "have the simulators spread their heartbeats".into()
        };
        self.session.warn_once(format!(
            "DIS datagrams were dropped, because the receive buffer of {size} bytes was full; {remedy}"
        ));
        Ok(())
    }
}

impl CountersProvider for DisBridge {
    fn counts(&mut self) -> Result<RVec<Count>> {
        let PduCounts { sent, failed_sends, taken, echoes, skipped } = self.pdu_counts;
        let counts = [
            ("entities_in", self.remote_entities.count() as u64),
            ("entities_out", self.local_entities.count() as u64),
            ("sent", sent),
            ("taken", taken),
            ("echoes", echoes),
            ("other_versions", skipped[SkipReason::OtherVersion as usize]),
            ("other_exercises", skipped[SkipReason::OtherExercise as usize]),
            ("other_types", skipped[SkipReason::OtherType as usize]),
            ("malformed", skipped[SkipReason::Malformed as usize]),
            ("dropped", self.dropped()),
            ("failed_sends", failed_sends),
            ("receive_buffer", receive_buffer_size(&self.sockets.listener)? as u64),
        ];
        Ok(counts.into_iter().map(|(name, value)| Count { name: name.into(), value }).collect())
    }
}

impl Drop for DisBridge {
    fn drop(&mut self) {
        self.remote_entities.remove_all_objects(&self.session);
        self.local_entities.set_objects(&self.session, &self.settings, &[]);
        self.send();
        // For whoever has no control stream, and wonders why nothing came.
        let counts = self.counts().into_iter().flatten().filter(|it| it.value > 0);
        let counts =
            counts.filter(|it| !it.name.starts_with("entities") && it.name != "receive_buffer");
        let counts = counts.map(|it| format!("{} {}", it.name.replace('_', " "), it.value));
        let summary = Vec::from_iter(counts).join(", ");
        self.session
            .host
            .info(format!("DIS PDUs: {}", if summary.is_empty() { "none" } else { &summary }));
    }
}

madake_module::export_module!(DisBridge);
