//! `host DIR --watch`: swaps modules in the running session whenever their sources change.

use crate::project::is_build_product;
use anyhow::Result;
use madake_module::{Host, NodeId, Place, Ticket, Waker};
use madake_runtime::{Messenger, Runtime};
use madake_world::{directory::ObjectId, environment::Environment};
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::{Duration, SystemTime};

/// How often the sources are checked. They are few, so polling is cheap, and it works on every kind of
/// disk.
const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// Each file that a person would edit, with the time of its last change.
type ModificationTimes = Vec<(PathBuf, Option<SystemTime>)>;

fn modification_times(path: &Path) -> ModificationTimes {
    let Ok(entries) = path.read_dir() else {
        return vec![(path.into(), path.metadata().and_then(|about| about.modified()).ok())];
    };
    let is_source = |entry: &std::fs::DirEntry| {
        let name = entry.file_name().to_string_lossy().into_owned();
        let is_editors = name.starts_with('.') || name.ends_with('~');
        let is_generated = is_build_product(&name) || name == "Cargo.lock";
        !is_editors && !is_generated && !entry.file_type().is_ok_and(|kind| kind.is_symlink())
    };
    let sources = entries.flatten().filter(is_source);
    let mut times = Vec::from_iter(sources.flat_map(|entry| modification_times(&entry.path())));
    times.sort();
    times
}

/// An object of the session, and where its module comes from.
pub(crate) struct WatchedObject {
    name: String,
    /// The module's folder, or its bundle.
    source: PathBuf,
    /// The state of `source` when the module was last built.
    times: ModificationTimes,
    build: Box<dyn Fn() -> Result<PathBuf> + Send>,
}

impl WatchedObject {
    /// `build` makes the module from `source`, and returns the path of its bundle.
    pub(crate) fn new(
        name: &str,
        source: &Path,
        build: impl Fn() -> Result<PathBuf> + Send + 'static,
    ) -> Self {
        let times = modification_times(source);
        Self { name: name.into(), source: source.into(), times, build: Box::new(build) }
    }

    pub(crate) fn build(&self) -> Result<PathBuf> {
        (self.build)()
    }
}

/// A new bundle for the object with this name.
struct Rebuilt {
    object: String,
    bundle: PathBuf,
}

/// The module that upgrades objects as their new bundles are built.
struct Upgrader {
    host: Host<Self>,
    node: NodeId,
    rebuilt: mpsc::Receiver<Rebuilt>,
    /// The name of the object that is being upgraded, and the ticket for the outcome.
    upgrading: Option<(String, Ticket<ObjectId>)>,
}

pub(crate) fn start(runtime: &mut Runtime, watched: Vec<WatchedObject>) -> Result<()> {
    let environment = runtime.service::<Environment>()?;
    let messenger = runtime.messenger().clone();
    let (sender, rebuilt) = mpsc::channel();
    runtime.adopt("watch", |host: Host<Upgrader>| {
        let node =
            host.add_callback("upgrade", Place::Root, move |this| this.upgrade(&environment))?;
        let waker = host.waker(node);
        std::thread::spawn(move || rebuild_on_change(watched, &sender, &waker, &messenger));
        Ok(Upgrader { host, node, rebuilt, upgrading: None })
    })?;
    Ok(())
}

fn rebuild_on_change(
    mut watched: Vec<WatchedObject>,
    rebuilt: &mpsc::Sender<Rebuilt>,
    waker: &Waker,
    messenger: &Messenger,
) {
    loop {
        std::thread::sleep(POLL_INTERVAL);
        for object in &mut watched {
            let times = modification_times(&object.source);
            if times == object.times {
                continue;
            }
            object.times = times;
            match object.build() {
                Ok(bundle) => {
                    let _ = rebuilt.send(Rebuilt { object: object.name.clone(), bundle });
                    waker.wake();
                }
                Err(error) => messenger.warn(format!("{error:#}; {} stays as it was", object.name)),
            }
        }
    }
}

impl Upgrader {
    /// Upgrades one object at a time, so that the last edit wins.
    fn upgrade(&mut self, environment: &Environment) -> madake_module::Result<()> {
        if let Some((object, ticket)) = &self.upgrading {
            match ticket.redeem() {
                None => return Ok(()),
                Some(Ok(_)) => self.host.info(format!("{object} is upgraded")),
                Some(Err(error)) => self.host.warn(format!("{error}; {object} stays as it was")),
            }
            self.upgrading = None;
        }
        for Rebuilt { object, bundle } in self.rebuilt.try_iter() {
            if let Some(found) =
                environment.objects()?.iter().find(|info| info.name == object.as_str())
            {
                let (reply, ticket) = self.host.ticket(self.node);
                environment.upgrade(found.id, bundle.to_string_lossy().into(), reply)?;
                self.upgrading = Some((object, ticket));
                break;
            }
        }
        Ok(())
    }
}
