//! The `models` module: reads model files into triangle meshes, and offers `madake models`.

mod command;
mod encoding;
mod errors;
mod formats;
mod module_nodes;
mod normals;
mod patient_space;
mod raw_mesh;
mod resources;
#[cfg(test)]
mod tests;

use command::ModelsArguments;
use madake_command::parse;
use madake_module::abi::{RArc, RStr, RString, RVec};
use madake_module::{Host, Module, NodeId, Place, Reply, Result, Ticket};
use madake_world::bundles::Files;
use madake_world::console::{Command, CommandProvider, Console};
use madake_world::models::{Model, Models, ModelsProvider};
use std::sync::mpsc;
use std::thread::{self, JoinHandle};

struct ReadJob {
    files: Files,
    path: String,
    reply: Reply<RArc<Model>>,
}

struct PendingInfo {
    arguments: ModelsArguments,
    model: Ticket<RArc<Model>>,
    exit_status: Reply<u8>,
}

struct ModelsModule {
    host: Host<Self>,
    /// The worker thread and its job queue. The first job starts the thread, because most headless
    /// participants never read a model.
    worker: Option<(mpsc::Sender<ReadJob>, JoinHandle<()>)>,
    report: NodeId,
    pending_info: Option<PendingInfo>,
}

impl Module for ModelsModule {
    fn start(host: Host<Self>) -> Result<Self> {
        host.offer::<Models>()?;
        host.offer::<Command>()?;
        let report = host.add_callback("report", Place::Root, Self::report)?;
        Ok(Self { host, worker: None, report, pending_info: None })
    }
}

impl ModelsProvider for ModelsModule {
    fn read(&mut self, files: Files, path: RStr<'_>, reply: Reply<RArc<Model>>) -> Result<()> {
        let (jobs, _) = match &mut self.worker {
            Some(worker) => worker,
            none => {
                let (jobs, queue) = mpsc::channel::<ReadJob>();
                let work = move || {
                    for ReadJob { files, path, reply } in queue {
                        reply.send(formats::read_catching_panics(&files, &path).map(RArc::new));
                    }
                };
                none.insert((jobs, thread::Builder::new().name("models".into()).spawn(work)?))
            }
        };
        jobs.send(ReadJob { files, path: path.into(), reply })
            .map_err(|_| "the model reader has stopped".into())
    }
}

impl CommandProvider for ModelsModule {
    fn run(&mut self, arguments: RVec<RString>, done: Reply<u8>) -> Result<()> {
        let Some((info, done)) = parse::<ModelsArguments>(&arguments, done) else {
            return Ok(());
        };
        let (reply, ticket) = self.host.ticket(self.report);
        let (files, path) = Files::around(info.file());
        self.read(files, path.as_str().into(), reply)?;
        self.pending_info = Some(PendingInfo { arguments: info, model: ticket, exit_status: done });
        Ok(())
    }
}

impl ModelsModule {
    fn report(&mut self) -> Result<()> {
        let Some(model) = self.pending_info.as_ref().and_then(|info| info.model.redeem()) else {
            return Ok(());
        };
        let console = self.host.service::<Console>()?;
        let Some(info) = self.pending_info.take() else { return Ok(()) };
        info.exit_status.send(model.and_then(|model| {
            for warning in &model.warnings {
                self.host.warn(warning);
            }
            console.print(info.arguments.describe(&model).as_str().into()).map(|()| 0)
        }));
        Ok(())
    }
}

impl Drop for ModelsModule {
    fn drop(&mut self) {
        if let Some((jobs, thread)) = self.worker.take() {
            drop(jobs);
            let _ = thread.join();
        }
    }
}

madake_module::export_module!(ModelsModule);
