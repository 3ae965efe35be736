//! Reads model files into triangles, and offers the command `madake models`.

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

type ReadJob = (Files, String, Reply<RArc<Model>>);

struct ModelsModule {
    host: Host<Self>,
    /// The thread is started by the first job: most headless participants never read a model.
    worker: Option<(mpsc::Sender<ReadJob>, JoinHandle<()>)>,
    report: NodeId,
    pending_info: Option<(ModelsArguments, Ticket<RArc<Model>>, Reply<u8>)>,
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
                    for (files, path, reply) in queue {
                        reply.send(formats::read(&files, &path).map(RArc::new));
                    }
                };
                none.insert((jobs, thread::Builder::new().name("models".into()).spawn(work)?))
            }
        };
        jobs.send((files, path.into(), reply)).map_err(|_| "the model reader has stopped".into())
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
        self.pending_info = Some((info, ticket, done));
        Ok(())
    }
}

impl ModelsModule {
    fn report(&mut self) -> Result<()> {
        let Some(model) = self.pending_info.as_ref().and_then(|(_, ticket, _)| ticket.redeem())
        else {
            return Ok(());
        };
        let (console, Some((info, _, done))) =
            (self.host.service::<Console>()?, self.pending_info.take())
        else {
            return Ok(());
        };
        done.send(model.and_then(|model| {
            model.warnings.iter().for_each(|warning| self.host.warn(warning));
            console.print(info.describe(&model).as_str().into()).map(|()| 0)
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
