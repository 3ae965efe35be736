//! The `record` module: logs the poses that this participant shows, as CSV.
//!
//! It writes a row whenever a part's motion changes, and at a steady rate while the part moves. A
//! separate thread does the writing, so a slow disk never delays the session.

mod csv_writer;

use csv_writer::{CsvWriter, Row, RowBatch};
use madake_kit::ClockReading;
use madake_module::{Host, Module, NodeId, Place, Result, Time};
use madake_world::environment::{Environment, Event};
use madake_world::{directory::ObjectId, scene::PieceId, scene::Scene};
use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU8;
use std::sync::Arc;
use std::time::Duration;

/// The rows per second for a moving part, unless the setting `record.rate` gives another rate.
const DEFAULT_RATE: u8 = 60;

struct Recorder {
    host: Host<Self>,
    environment: Environment,
    scene: Scene,
    writer: CsvWriter,
    interval: Duration,
    names: BTreeMap<ObjectId, Arc<str>>,
    /// The parts to write at the next tick: those that are moving, and those whose object's name is
    /// not yet known.
    due: BTreeSet<PieceId>,
    tick: NodeId,
    next_tick: Option<Time>,
}

impl Module for Recorder {
    fn start(host: Host<Self>) -> Result<Self> {
        let path: String = host.setting("record.file")?.ok_or("name a file with --record")?;
        let rate = host.setting("record.rate")?.map_or(DEFAULT_RATE, NonZeroU8::get);
        let environment: Environment = host.service()?;
        let scene: Scene = host.service()?;
        host.add_callback("names", Place::After(environment.node()?), Self::follow_names)?;
        host.add_callback("changes", Place::After(scene.node()?), |this| {
            this.write(this.scene.moved()?)
        })?;
        let tick = host.add_callback("tick", Place::Root, |this| {
            this.next_tick = None;
            let due = std::mem::take(&mut this.due);
            this.write(due)
        })?;
        let (writer, earlier) = CsvWriter::create(path)?;
        if let Some(earlier) = earlier {
            host.info(format!("The earlier recording is kept as {}", earlier.display()));
        }
        let interval = Duration::from_secs(1) / rate.into();
        Ok(Self {
            host,
            environment,
            scene,
            writer,
            interval,
            names: BTreeMap::new(),
            due: BTreeSet::new(),
            tick,
            next_tick: None,
        })
    }
}

impl Recorder {
    fn follow_names(&mut self) -> Result<()> {
        for event in self.environment.events()? {
            match event {
                Event::Added(id, name) => _ = self.names.insert(id, name.as_str().into()),
                Event::Removed(id, _) => _ = self.names.remove(&id),
                _ => {}
            }
        }
        Ok(())
    }

    /// Queues a row for each of these parts, and schedules a tick if any of them needs another row.
    fn write(&mut self, ids: impl IntoIterator<Item = PieceId>) -> Result<()> {
        let time = ClockReading::of(self.host.clock());
        let mut rows = Vec::new();
        for id in ids {
            let Some(motion) = self.scene.motion(id.object, id.part)?.into_option() else {
                continue;
            };
            let name = self.names.get(&id.object);
            if let Some(name) = name {
                rows.push(Row { id, name: name.clone(), motion });
            }
            if name.is_none() || !motion.rests_from(time.now) {
                self.due.insert(id);
            }
        }
        if !self.due.is_empty() && self.next_tick.is_none() {
            self.next_tick = Some(time.now + self.interval);
            self.host.wake_at(self.tick, self.next_tick);
        }
        if let Some(warning) = self.writer.append(RowBatch { time, rows }) {
            self.host.warn(warning);
        }
        Ok(())
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        if let Some(warning) = self.writer.close() {
            self.host.warn(warning);
        }
    }
}

madake_module::export_module!(Recorder);
