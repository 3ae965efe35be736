//! A bridge between a session and an exercise of Distributed Interactive Simulation (DIS, IEEE
//! 1278.1). Remote entities become objects, and the session's own objects become entities.
//!
//! An object that came from DIS is never sent back, so bridges cannot form a loop. If two bridges
//! of one session join the same exercise, the participant with the lower id is active and the other
//! stands by.

mod dead_reckoning;
mod dynamic_protocol;
mod fallback_shapes;
mod local_entities;
mod module_leases;
mod origin;
mod pdu;
mod records;
mod remote_entities;
mod session;
mod settings;
mod sockets;

use local_entities::LocalEntities;
use madake_module::{Host, Module, NodeId, Place, Result, Time, abi::RVec};
use madake_udp::{WANTED_RECEIVE_BUFFER, dropped_packets, is_for_interface, receive_buffer_size};
use madake_world::PeerId;
use madake_world::counters::{Count, Counters, CountersProvider};
use pdu::{ReceivedPdu, SkipReason};
use records::{EntityIdentifier, SimulationAddress};
use remote_entities::RemoteEntities;
use session::{ClassifiedObjects, SessionServices};
use settings::DisSettings;
use sockets::DisSockets;
use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

/// The most datagrams that one run of the receive callback reads, so that the rest of the session
/// is not kept waiting.
const MAX_DATAGRAMS_PER_RUN: usize = 256;
/// How often the objects' motions are checked against the dead reckoning thresholds.
const TICK_INTERVAL: Duration = Duration::from_millis(50);
/// The shortest time between two listings of the session's objects.
const CLASSIFY_INTERVAL: Duration = Duration::from_millis(250);
/// How long after a datagram arrives the socket is asked whether it has dropped any others.
const DROP_CHECK_DELAY: Duration = Duration::from_secs(2);

/// The PDU counts that `counters/1` reports.
#[derive(Default)]
struct PduCounts {
    sent: u64,
    /// Sends that the system refused, counted once for each PDU and destination.
    failed_sends: u64,
    /// PDUs of other simulators that were accepted.
    taken: u64,
    /// Received PDUs that this bridge or another bridge of the session had sent.
    echoes: u64,
    /// PDUs that were skipped, indexed by [`SkipReason`].
    skipped: [u64; 4],
}

struct DisBridge {
    session: SessionServices<Self>,
    settings: DisSettings,
    sockets: DisSockets,
    receive_node: NodeId,
    buffer: Vec<u8>,
    remote_entities: RemoteEntities,
    local_entities: LocalEntities,
    pdu_counts: PduCounts,
    /// Each participant, by the simulation address that its bridge has or would have. It tells which
    /// PDUs come from this session's own bridges.
    addresses: BTreeMap<SimulationAddress, PeerId>,
    /// Another participant whose bridge sends the session's objects in our place, and when its last
    /// Entity State PDU arrived. None if this bridge is the active one.
    active_bridge: Option<(PeerId, Time)>,
    /// A cached copy of [`ClassifiedObjects::imported_by_others`].
    imported_by_others: HashSet<String>,
    /// Whether the session's objects or its active bridge may have changed since the objects were
    /// last classified.
    needs_classifying: bool,
    next_classification: Time,
    next_tick: Time,
    /// When to ask the socket about dropped datagrams. None while no datagrams arrive.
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
        Ok(Self {
            addresses: [(address, session.me)].into(),
            session,
            settings,
            sockets,
            receive_node,
            buffer: vec![0; usize::from(u16::MAX)],
            remote_entities: RemoteEntities::default(),
            local_entities: LocalEntities::new(address),
            pdu_counts: PduCounts::default(),
            active_bridge: None,
            imported_by_others: HashSet::new(),
            needs_classifying: true,
            next_classification: Time::default(),
            next_tick: Time::default(),
            next_drop_check: None,
        })
    }
}

impl DisBridge {
    fn receive(&mut self) -> Result<()> {
        for _ in 0..MAX_DATAGRAMS_PER_RUN {
            let Ok((length, from)) = self.sockets.listener.recv_from(&mut self.buffer) else {
                return Ok(());
            };
            if !is_for_interface(self.sockets.interface, from.ip()) {
                continue;
            }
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
        let Some(&peer) = self.addresses.get(&id.address) else {
            self.pdu_counts.taken += 1;
            return self.remote_entities.handle_pdu(&self.session, &self.settings, id, received);
        };
        self.pdu_counts.echoes += 1;
        if peer < self.session.me && matches!(received, ReceivedPdu::EntityState(_)) {
            if self.active_bridge.is_none() {
                self.needs_classifying = true;
            }
            self.active_bridge = Some((peer, self.session.host.now()));
        }
    }

    /// Keeps the objects of remote entities up to date, and sends the PDUs that are due.
    fn tick(&mut self) -> Result<()> {
        let now = self.session.host.now();
        if self.session.environment.has_joined()? {
            if let Some((_, last_heard)) = self.active_bridge
                && now >= last_heard + self.settings.entity_timeout
            {
                self.active_bridge = None;
                self.needs_classifying = true;
            }
            if self.needs_classifying && now >= self.next_classification {
                self.needs_classifying = false;
                self.next_classification = now + CLASSIFY_INTERVAL;
                self.classify_objects()?;
            }
            let is_shown_elsewhere = |id: EntityIdentifier| {
                self.addresses.contains_key(&id.address)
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

    /// Refreshes the participants' simulation addresses, and decides which objects are sent as
    /// entities.
    fn classify_objects(&mut self) -> Result<()> {
        let others = Vec::from_iter(self.session.channels.peers()?.iter().map(|peer| peer.id));
        if self.active_bridge.is_some_and(|(peer, _)| !others.contains(&peer)) {
            self.active_bridge = None;
        }
        // Our own entry is inserted last, so it wins if the settings assign every participant the
        // same address.
        let everyone = others.into_iter().chain([self.session.me]);
        self.addresses = everyone.map(|peer| (self.settings.address_of(peer), peer)).collect();
        self.remote_entities.forget_echoes(|id| self.addresses.contains_key(&id.address));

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
            if failures.is_empty() {
                self.pdu_counts.sent += 1;
            }
            for why in failures {
                self.pdu_counts.failed_sends += 1;
                self.session.warn_once(why);
            }
        }
    }

    /// How many datagrams the system has dropped because the receive buffer was full.
    fn dropped(&self) -> u64 {
        dropped_packets(&self.sockets.listener).unwrap_or(0)
    }

    fn warn_of_drops(&self) -> Result<()> {
        let size = receive_buffer_size(&self.sockets.listener)?;
        let remedy = if size < WANTED_RECEIVE_BUFFER {
            format!("{}, and start again", madake_kit::remedies::RECEIVE_BUFFER)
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
        // Print the counts, for a user who has no control stream and wonders why no entity
        // appeared.
        let counts = self.counts().into_iter().flatten().filter(|count| count.value > 0);
        let counts = counts
            .filter(|count| !count.name.starts_with("entities") && count.name != "receive_buffer");
        let counts =
            counts.map(|count| format!("{} {}", count.name.replace('_', " "), count.value));
        let summary = Vec::from_iter(counts).join(", ");
        self.session
            .host
            .info(format!("DIS PDUs: {}", if summary.is_empty() { "none" } else { &summary }));
    }
}

madake_module::export_module!(DisBridge);
