//! `host DIR --watch`: swaps modules in the running session whenever their sources change.

use crate::{runtime::Runtime, terminal::Terminal};
use anyhow::Result;
use madake_module::{Host, NodeId, Place, Ticket};
use madake_world::{directory::ObjectId, environment::Environment};
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::time::{Duration, SystemTime};

/// A module's sources are few, so looking is cheap, and it works on every kind of disk.
const INTERVAL: Duration = Duration::from_millis(200);

/// When each file that a person would edit was last changed.
pub(crate) type Stamps = Vec<(PathBuf, Option<SystemTime>)>;

pub(crate) fn stamps(path: &Path) -> Stamps {
    let Ok(entries) = path.read_dir() else {
        return vec![(path.into(), path.metadata().and_then(|it| it.modified()).ok())];
    };
    let is_source = |entry: &std::fs::DirEntry| {
        let name = entry.file_name().to_string_lossy().into_owned();
        let is_made = name.starts_with('.')
            || name.ends_with('~')
            || name.ends_with(".bar")
            || name == "target"
            || name == "Cargo.lock";
        !is_made && !entry.file_type().is_ok_and(|it| it.is_symlink())
    };
    let mut all: Stamps =
        entries.flatten().filter(is_source).flat_map(|entry| stamps(&entry.path())).collect();
    all.sort();
    all
}

/// An object of the session, and where its module comes from.
pub(crate) struct Watched {
    pub(crate) object: String,
    /// A folder or a file, and how it stood when the module was last made.
    pub(crate) source: (PathBuf, Stamps),
    /// Makes the module from the source, and returns its bundle's path.
    pub(crate) make: Box<dyn Fn() -> Result<PathBuf> + Send>,
}

struct Watcher {
    host: Host<Self>,
    node: NodeId,
    changes: mpsc::Receiver<(String, PathBuf)>,
    upgrading: Option<(String, Ticket<ObjectId>)>,
}

pub(crate) fn start(
    runtime: &mut Runtime,
    mut watched: Vec<Watched>,
    terminal: Arc<Terminal>,
) -> Result<()> {
    let (environment, (sender, changes)) = (runtime.service::<Environment>()?, mpsc::channel());
    runtime.kernel.adopt("watch", |host: Host<Watcher>| {
        let node =
            host.add_callback("upgrade", Place::Root, move |this| this.upgrade(&environment))?;
        let waker = host.waker(node);
        std::thread::spawn(move || {
            loop {
                std::thread::sleep(INTERVAL);
                for Watched { object, source: (path, before), make } in &mut watched {
                    let now = stamps(path);
                    if std::mem::replace(before, now) != *before {
                        match make() {
                            Ok(bundle) => {
                                _ = sender.send((object.clone(), bundle)).map(|()| waker.wake())
                            }
                            Err(error) => {
                                terminal.warn(format!("{error:#}; {object} stays as it was"))
                            }
                        }
                    }
                }
            }
        });
        Ok(Watcher { host, node, changes, upgrading: None })
    })?;
    Ok(())
}

impl Watcher {
    /// One at a time, so that the last edit wins.
    fn upgrade(&mut self, environment: &Environment) -> madake_module::Result<()> {
        if let Some((object, ticket)) = &self.upgrading {
            match ticket.redeem() {
                None => return Ok(()),
                Some(Ok(_)) => self.host.info(format!("{object} is upgraded")),
                Some(Err(error)) => self.host.warn(format!("{error}; {object} stays as it was")),
            }
            self.upgrading = None;
        }
        while let (None, Ok((name, bundle))) = (&self.upgrading, self.changes.try_recv()) {
            if let Some(object) = environment.objects()?.iter().find(|it| it.name == name.as_str())
            {
                let (reply, ticket) = self.host.ticket(self.node);
                environment.upgrade(object.id, bundle.to_string_lossy().into(), reply)?;
                self.upgrading = Some((name, ticket));
            }
        }
        Ok(())
    }
}
