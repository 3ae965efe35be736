//! The module in a native program, where a thread of its own reads the models.

use crate::{
    command::ModelsArguments, formats, job_reply::JobReply, resources::Purpose, splitting::split,
};
use madake_command::parse;
use madake_module::abi::{RArc, RStr, RString, RVec};
use madake_module::{Host, Module, NodeId, Place, Reply, Result, Ticket, Waker, catch_panic};
use madake_world::bundles::Files;
use madake_world::console::{Command, CommandProvider, Console};
use madake_world::models::{Model, Models, ModelsProvider, SplitModel, SplitPlane};
use std::collections::HashSet;
use std::sync::mpsc;
use std::thread::{self, JoinHandle};

struct ReadJob {
    files: Files,
    path: String,
    purpose: Purpose,
    reply: JobReply,
}

struct PendingInfo {
    arguments: ModelsArguments,
    model: Ticket<RArc<Model>>,
    exit_status: Reply<u8>,
}

pub(crate) struct ModelsModule {
    host: Host<Self>,
    /// The worker thread and its job queue. The first job starts the thread, because most headless
    /// participants never read a model.
    worker: Option<(mpsc::Sender<ReadJob>, JoinHandle<()>)>,
    report: NodeId,
    /// The warnings that the worker has sent, and that [`Self::report`] shows.
    warnings: (mpsc::Sender<RString>, mpsc::Receiver<RString>),
    pending_info: Option<PendingInfo>,
}

impl Module for ModelsModule {
    fn start(host: Host<Self>) -> Result<Self> {
        host.offer::<Models>()?;
        host.offer::<Command>()?;
        let report = host.add_callback("report", Place::Root, Self::report)?;
        Ok(Self { host, worker: None, report, warnings: mpsc::channel(), pending_info: None })
    }
}

impl ModelsProvider for ModelsModule {
    fn read(&mut self, files: Files, path: RStr<'_>, reply: Reply<RArc<Model>>) -> Result<()> {
        self.queue(ReadJob {
            files,
            path: path.into(),
            purpose: Purpose::Display,
            reply: JobReply::Whole(reply),
        })
    }

    fn import(&mut self, files: Files, path: RStr<'_>, reply: Reply<RArc<Model>>) -> Result<()> {
        self.queue(ReadJob {
            files,
            path: path.into(),
            purpose: Purpose::Import,
            reply: JobReply::Whole(reply),
        })
    }

    fn split(
        &mut self,
        files: Files,
        path: RStr<'_>,
        plane: SplitPlane,
        reply: Reply<SplitModel>,
    ) -> Result<()> {
        let reply = JobReply::Split(plane, reply);
        self.queue(ReadJob { files, path: path.into(), purpose: Purpose::Display, reply })
    }
}

impl ModelsModule {
    fn queue(&mut self, job: ReadJob) -> Result<()> {
        let (jobs, _) = match &mut self.worker {
            Some(worker) => worker,
            none => {
                let (jobs, queue) = mpsc::channel::<ReadJob>();
                let warnings = self.warnings.0.clone();
                let waker = self.host.waker(self.report);
                let work = move || read_models(&queue, &warnings, &waker);
                none.insert((jobs, thread::Builder::new().name("models".into()).spawn(work)?))
            }
        };
        jobs.send(job).map_err(|_| "the model reader has stopped".into())
    }

    fn report(&mut self) -> Result<()> {
        let model = self.pending_info.as_ref().and_then(|info| info.model.redeem());
        for warning in self.warnings.1.try_iter() {
            self.host.warn(warning);
        }
        let Some(model) = model else { return Ok(()) };
        let console = self.host.service::<Console>()?;
        let Some(info) = self.pending_info.take() else { return Ok(()) };
        info.exit_status.send(model.and_then(|model| {
            console.print(info.arguments.describe(&model).as_str().into()).map(|()| 0)
        }));
        Ok(())
    }
}

/// The worker's loop. Several modules read each model, so only the first reading sends its warnings.
fn read_models(queue: &mpsc::Receiver<ReadJob>, warnings: &mpsc::Sender<RString>, waker: &Waker) {
    let mut warned = HashSet::new();
    for ReadJob { files, path, purpose, reply } in queue {
        let model = formats::read_catching_panics(&files, &path, purpose);
        if let Ok(model) = &model
            && !model.warnings.is_empty()
            && warned.insert(model.digest)
        {
            for warning in &model.warnings {
                let _ = warnings.send(warning.clone());
            }
            waker.wake();
        }
        match (model, reply) {
            (Err(why), reply) => reply.fail(why),
            (Ok(model), JobReply::Whole(reply)) => reply.send(Ok(RArc::new(model))),
            (Ok(model), JobReply::Split(plane, reply)) => {
                reply.send(
                    catch_panic(|| split(&model, plane))
                        .unwrap_or_else(|panic| Err(panic.to_string().into())),
                );
            }
        }
    }
}

impl CommandProvider for ModelsModule {
    fn run(&mut self, arguments: RVec<RString>, done: Reply<u8>) -> Result<()> {
        let Some((info, done)) = parse::<ModelsArguments>(&arguments, done) else {
            return Ok(());
        };
        let (reply, ticket) = self.host.ticket(self.report);
        let (files, path) = Files::around(info.file());
        self.import(files, path.as_str().into(), reply)?;
        self.pending_info = Some(PendingInfo { arguments: info, model: ticket, exit_status: done });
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
