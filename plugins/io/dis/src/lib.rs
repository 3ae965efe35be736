//! A bridge between a session and an exercise of Distributed Interactive Simulation (DIS, IEEE
//! 1278.1). Remote entities become objects, and the session's own objects become entities.

mod heard_entities;
mod pdu;
mod settings;
mod sockets;

use heard_entities::HeardEntities;
use madake_entities::{EntityBridge, EntityIdentifier, EntityUpdate, SimulationAddress};
use madake_module::{Host, Module, NodeId, Place, Result, Time, abi::RVec};
use madake_udp::{WANTED_RECEIVE_BUFFER, dropped_packets, is_for_interface, receive_buffer_size};
use madake_world::counters::{Count, Counters, CountersProvider};
use pdu::{ReceivedPdu, SkipReason};
use settings::DisSettings;
use sockets::DisSockets;
use std::time::Duration;

/// The most datagrams that one run of the receive callback reads, so that the rest of the session
/// is not kept waiting.
const MAX_DATAGRAMS_PER_RUN: usize = 256;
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
    bridge: EntityBridge<Self>,
    settings: DisSettings,
    sockets: DisSockets,
    receive_node: NodeId,
    buffer: Vec<u8>,
    heard_entities: HeardEntities,
    pdu_counts: PduCounts,
    /// Another bridge that sends the session's objects in our place, and when its last Entity State PDU
    /// arrived.
    active_bridge: Option<(SimulationAddress, Time)>,
    /// When to ask the socket about dropped datagrams. None while no datagrams arrive.
    next_drop_check: Option<Time>,
}

impl AsMut<EntityBridge<Self>> for DisBridge {
    fn as_mut(&mut self) -> &mut EntityBridge<Self> {
        &mut self.bridge
    }
}

impl Module for DisBridge {
    fn start(host: Host<Self>) -> Result<Self> {
        let bridge = EntityBridge::new(host, "DIS", Self::tick)?;
        let host = bridge.host();
        let settings = DisSettings::read(host, bridge.settings())?;
        let sockets = DisSockets::open(&settings)?;
        let receive_node = host.add_callback("receive", Place::Root, Self::receive)?;
        host.wake_when_readable(receive_node, &sockets.listener)?;
        host.offer::<Counters>()?;

        let destinations = Vec::from_iter(settings.send.iter().map(ToString::to_string));
        host.info(format!(
            "DIS exercise {} listens at {}, and sends to {}",
            settings.exercise.number,
            sockets.listener.local_addr()?,
            if destinations.is_empty() {
                "nobody (see dis.send)".into()
            } else {
                destinations.join(", ")
            },
        ));
        Ok(Self {
            bridge,
            settings,
            sockets,
            receive_node,
            buffer: vec![0; usize::from(u16::MAX)],
            heard_entities: HeardEntities::default(),
            pdu_counts: PduCounts::default(),
            active_bridge: None,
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
            self.next_drop_check.get_or_insert(self.bridge.host().now() + DROP_CHECK_DELAY);
            for pdu in self.settings.exercise.read(&self.buffer[..length], self.bridge.host().now())
            {
                match pdu {
                    Ok((id, received)) => self.handle_pdu(id, received),
                    Err(skip) => self.pdu_counts.skipped[skip as usize] += 1,
                }
            }
        }
        self.bridge.host().wake(self.receive_node);
        Ok(())
    }

    fn handle_pdu(&mut self, id: EntityIdentifier, received: ReceivedPdu) {
        if !self.bridge.is_of_session(id.address) {
            self.pdu_counts.taken += 1;
            return self.heard_entities.handle_pdu(&mut self.bridge, &self.settings, id, received);
        }
        self.pdu_counts.echoes += 1;
        if self.bridge.has_priority(id.address) && matches!(received, ReceivedPdu::EntityState(_)) {
            self.active_bridge = Some((id.address, self.bridge.host().now()));
        }
    }

    fn tick(&mut self) -> Result<()> {
        let now = self.bridge.host().now();
        let is_standing_by = self.active_bridge.is_some_and(|(address, last_heard)| {
            self.bridge.has_priority(address) && now < last_heard + self.settings.entity_timeout
        });
        self.bridge.refresh(!is_standing_by && !self.settings.send.is_empty())?;
        self.heard_entities.expire(&mut self.bridge, &self.settings);
        let updates = self.bridge.tick()?;
        self.send(&updates);
        if self.next_drop_check.take_if(|time| now >= *time).is_some() && self.dropped() > 0 {
            self.warn_of_drops()?;
        }
        Ok(())
    }

    fn send(&mut self, updates: &[EntityUpdate]) {
        let now = self.bridge.host().now();
        for pdu in updates.iter().flat_map(|update| self.settings.exercise.write(update, now)) {
            let failures = self.sockets.send(&pdu);
            if failures.is_empty() {
                self.pdu_counts.sent += 1;
            }
            for why in failures {
                self.pdu_counts.failed_sends += 1;
                self.bridge.warn_once(why);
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
        self.bridge.warn_once(format!(
            "DIS datagrams were dropped, because the receive buffer of {size} bytes was full; {remedy}"
        ));
        Ok(())
    }
}

impl CountersProvider for DisBridge {
    fn counts(&mut self) -> Result<RVec<Count>> {
        let PduCounts { sent, failed_sends, taken, echoes, skipped } = self.pdu_counts;
        let counts = [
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
        let counts = self.bridge.entity_counts().into_iter().chain(counts);
        Ok(counts.map(|(name, value)| Count { name: name.into(), value }).collect())
    }
}

impl Drop for DisBridge {
    fn drop(&mut self) {
        let removals = self.bridge.close();
        self.send(&removals);
        // Print the counts, for a user who has no control stream and wonders why no entity
        // appeared.
        let counts = self.counts().into_iter().flatten().filter(|count| count.value > 0);
        let counts = counts
            .filter(|count| !count.name.starts_with("entities") && count.name != "receive_buffer");
        let counts =
            counts.map(|count| format!("{} {}", count.name.replace('_', " "), count.value));
        let summary = Vec::from_iter(counts).join(", ");
        self.bridge
            .host()
            .info(format!("DIS PDUs: {}", if summary.is_empty() { "none" } else { &summary }));
    }
}

madake_module::export_module!(DisBridge);
