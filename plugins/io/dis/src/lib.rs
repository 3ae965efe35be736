//! A bridge to an exercise of Distributed Interactive Simulation (IEEE 1278.1).
//!
//! What comes in never goes out again, so bridges make no loop. Where two of one session meet in
//! one exercise, the participant with the lesser id does the work.

mod exports;
mod imports;
mod kind;
mod likeness;
mod loans;
mod origin;
mod pdu;
mod session;
mod settings;
mod sockets;
mod track;

use exports::Exports;
use imports::Imports;
use madake_module::{Host, Module, NodeId, Place, Result, Time, abi::RVec};
use madake_udp::{WANTED_RECEIVE_BUFFER, dropped_packets, receive_buffer_size};
use madake_world::PeerId;
use madake_world::counters::{Count, Counters, CountersProvider};
use pdu::{Address, Id, News, Skip};
use session::{Census, Session};
use settings::Settings;
use sockets::Sockets;
use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

/// In each direction.
const MAX_ENTITIES: usize = 10_000;
/// More than this in one run would keep the session waiting.
const DATAGRAMS_PER_RUN: usize = 256;
/// Between two looks at how things move, and at which objects there are.
const INTERVAL: Duration = Duration::from_millis(50);
const CENSUS_INTERVAL: Duration = Duration::from_millis(250);
/// From the arrival of a datagram to a look at whether others around it were dropped.
const DROP_CHECK_DELAY: Duration = Duration::from_secs(2);

#[derive(Default)]
struct Tally {
    sent: u64,
    /// One for each PDU and destination.
    failed_sends: u64,
    taken: u64,
    /// Our own, and those of the session's other bridges.
    echoes: u64,
    /// By [`Skip`].
    skipped: [u64; 4],
}

struct Bridge {
    session: Session,
    settings: Settings,
    sockets: Sockets,
    receive: NodeId,
    buffer: Vec<u8>,
    imports: Imports,
    exports: Exports,
    tally: Tally,
    /// The address that each participant's bridge has, or would have.
    addresses: BTreeMap<Address, PeerId>,
    /// The bridge that speaks for the session in our place, and when it was last heard.
    speaker: Option<(PeerId, Time)>,
    /// See [`Census::brought`].
    brought: HashSet<String>,
    /// Whether the session may have changed since the last census.
    is_outdated: bool,
    next_census: Time,
    next_report: Time,
    /// None while nothing arrives.
    next_drop_check: Option<Time>,
}

impl Module for Bridge {
    fn start(host: Host<Self>) -> Result<Self> {
        let settings = Settings::read(&host)?;
        let sockets = Sockets::open(&settings)?;
        let receive = host.add_callback("receive", Place::Root, Self::receive)?;
        host.wake_when_readable(receive, &sockets.listener)?;
        let tend = host.add_callback("tend", Place::Root, Self::tend)?;
        host.wake(tend);
        host.offer::<Counters>()?;
        let session = Session::new(host, tend)?;
        session.host.add_callback(
            "objects",
            Place::After(session.environment.node()?),
            |this| {
                this.is_outdated = true;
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
        let (imports, tally, speaker, brought, next_census, next_report) = Default::default();
        Ok(Self {
            buffer: vec![0; usize::from(u16::MAX)],
            exports: Exports::new(address),
            addresses: [(address, session.me)].into(),
            is_outdated: true,
            session,
            settings,
            sockets,
            receive,
            imports,
            tally,
            speaker,
            brought,
            next_census,
            next_report,
            next_drop_check: None,
        })
    }
}

impl Bridge {
    fn receive(&mut self) -> Result<()> {
        for _ in 0..DATAGRAMS_PER_RUN {
            let Ok(length) = self.sockets.listener.recv(&mut self.buffer) else { return Ok(()) };
            self.next_drop_check.get_or_insert(self.session.host.now() + DROP_CHECK_DELAY);
            for pdu in self.settings.exercise.read(&self.buffer[..length], self.session.host.now())
            {
                match pdu {
                    Ok((id, news)) => self.hear(id, news),
                    Err(skip) => self.tally.skipped[skip as usize] += 1,
                }
            }
        }
        self.session.host.wake(self.receive);
        Ok(())
    }

    fn hear(&mut self, id: Id, news: News) {
        let Some(&peer) = self.addresses.get(&id.0) else {
            self.tally.taken += 1;
            return self.imports.hear(&self.session, &self.settings, id, news);
        };
        self.tally.echoes += 1;
        if peer < self.session.me && matches!(news, News::State(_)) {
            self.is_outdated |= self.speaker.replace((peer, self.session.host.now())).is_none();
        }
    }

    fn tend(&mut self) -> Result<()> {
        let now = self.session.host.now();
        if self.session.environment.has_joined()? {
            let has_fallen_silent =
                |(_, heard): &mut (_, Time)| now >= *heard + self.settings.timeout;
            self.is_outdated |= self.speaker.take_if(has_fallen_silent).is_some();
            if self.is_outdated && now >= self.next_census {
                (self.is_outdated, self.next_census) = (false, now + CENSUS_INTERVAL);
                self.take_census()?;
            }
            let is_covered = |id: Id| {
                self.addresses.contains_key(&id.0)
                    || !self.brought.is_empty()
                        && self.brought.contains(&imports::foreign_id(&self.settings, id))
            };
            self.imports.tend(&self.session, &self.settings, is_covered);
        }
        if self.next_drop_check.take_if(|time| now >= *time).is_some() && self.dropped() > 0 {
            self.warn_of_drops()?;
        }
        if now >= self.next_report {
            self.next_report = now + INTERVAL;
            self.exports.report(&self.session, &self.settings)?;
            self.send();
        }
        self.session.host.wake_at(self.session.tend, Some(self.next_report));
        Ok(())
    }

    fn take_census(&mut self) -> Result<()> {
        let others = Vec::from_iter(self.session.channels.peers()?.iter().map(|peer| peer.id));
        self.speaker.take_if(|(speaker, _)| !others.contains(speaker));
        // We come last, and so keep an address that was assigned to all alike.
        let everyone = others.into_iter().chain([self.session.me]);
        self.addresses = everyone.map(|peer| (self.settings.address_of(peer), peer)).collect();
        self.imports.disown(|id| self.addresses.contains_key(&id.0));

        let Census { natives, brought } = self.session.census()?;
        let is_speaker = self.speaker.is_none() && !self.settings.send.is_empty();
        self.exports.set(&self.session, &self.settings, if is_speaker { &natives } else { &[] });
        self.brought = brought;
        Ok(())
    }

    fn send(&mut self) {
        for pdu in self.exports.pdus.drain(..) {
            let failures = self.sockets.send(&pdu);
            self.tally.sent += u64::from(failures.is_empty());
            for why in failures {
                self.tally.failed_sends += 1;
                self.session.complain(why);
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
        self.session.complain(format!(
            "DIS datagrams were dropped, because the receive buffer of {size} bytes was full; {remedy}"
        ));
        Ok(())
    }
}

impl CountersProvider for Bridge {
    fn counts(&mut self) -> Result<RVec<Count>> {
        let Tally { sent, failed_sends, taken, echoes, skipped } = self.tally;
        let counts = [
            ("entities_in", self.imports.count() as u64),
            ("entities_out", self.exports.count() as u64),
            ("sent", sent),
            ("taken", taken),
            ("echoes", echoes),
            ("other_versions", skipped[Skip::OtherVersion as usize]),
            ("other_exercises", skipped[Skip::OtherExercise as usize]),
            ("other_types", skipped[Skip::OtherType as usize]),
            ("malformed", skipped[Skip::Malformed as usize]),
            ("dropped", self.dropped()),
            ("failed_sends", failed_sends),
            ("receive_buffer", receive_buffer_size(&self.sockets.listener)? as u64),
        ];
        Ok(counts.into_iter().map(|(name, value)| Count { name: name.into(), value }).collect())
    }
}

impl Drop for Bridge {
    fn drop(&mut self) {
        self.imports.end(&self.session);
        self.exports.set(&self.session, &self.settings, &[]);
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

madake_module::export_module!(Bridge);
