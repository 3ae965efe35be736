//! Logs the poses that this participant shows: a row whenever a part's motion changes, and at a
//! steady rate while it moves. A thread does the writing, so a slow disk never delays the session.

mod csv_writer;

use csv_writer::{CsvWriter, RowBatch};
use madake_module::{Host, Module, NodeId, Place, Result, Time};
use madake_world::environment::{Environment, Event};
use madake_world::{directory::ObjectId, scene::PieceId, scene::Scene};
use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU8;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

const DEFAULT_RATE: u8 = 60;

struct Recorder {
    host: Host<Self>,
    environment: Environment,
    scene: Scene,
    writer: CsvWriter,
    interval: Duration,
    names: BTreeMap<ObjectId, Arc<str>>,
    /// To be written at the next tick: what moves, and what has no name yet.
    due: BTreeSet<PieceId>,
    tick: NodeId,
    next_tick: Option<Time>,
}

impl Module for Recorder {
    fn start(host: Host<Self>) -> Result<Self> {
        let path: String = host.setting("record.file")?.ok_or("name a file with --record")?;
        let rate = host.setting("record.rate")?.map_or(DEFAULT_RATE, NonZeroU8::get);
        let (environment, scene): (Environment, Scene) = (host.service()?, host.service()?);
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
        let (names, due, next_tick) = Default::default();
        Ok(Self { host, environment, scene, writer, interval, names, due, tick, next_tick })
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

    fn write(&mut self, ids: impl IntoIterator<Item = PieceId>) -> Result<()> {
        let (now, unix) = (self.host.clock().now(), UNIX_EPOCH.elapsed().unwrap_or_default());
        let mut pieces = Vec::new();
        for id in ids {
            let Some(motion) = self.scene.motion(id.object, id.part)?.into_option() else {
                continue;
            };
            let name = self.names.get(&id.object);
            pieces.extend(name.map(|name| (id, name.clone(), motion)));
            if name.is_none() || !motion.rests_from(now) {
                self.due.insert(id);
            }
        }
        if !self.due.is_empty() && self.next_tick.is_none() {
            self.next_tick = Some(now + self.interval);
            self.host.wake_at(self.tick, self.next_tick);
        }
        if let Some(warning) = self.writer.append(RowBatch { now, unix, pieces }) {
            self.host.warn(warning);
        }
        Ok(())
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        self.writer.close().into_iter().for_each(|warning| self.host.warn(warning));
    }
}

madake_module::export_module!(Recorder);
