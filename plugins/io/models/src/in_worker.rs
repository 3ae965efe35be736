//! The module in a browser, where the page's web worker reads the models, one at a time. The files of
//! each scan that is added get a worker of their own.

use crate::worker_job::{Request, Response, ScanRequest, ScanTask, Task};
use crate::{formats::cannot_read, job_reply::JobReply, resources::Purpose};
use madake_kit::{Page, check_room, encoded};
use madake_module::abi::{RArc, ROption, RStr, RString, RVec};
use madake_module::{Error, Host, Module, NodeId, Place, Reply, Result, Ticket};
use madake_world::ModelPiece;
use madake_world::bundles::{Bundles, Digest, Files, LocalFile};
use madake_world::models::{Model, Models, ModelsProvider, SplitModel, SplitPlane};
use madake_world::scans::{ScanImport, ScanSource, Series, Threshold};
use serde_bytes::Bytes;
use std::collections::{BTreeMap, HashSet, VecDeque};

/// A model needs this many times the bytes of the worker's response, while it is decoded and drawn.
const RESPONSE_FACTOR: usize = 3;

struct ReadJob {
    files: Files,
    request: Request,
    reply: JobReply,
}

impl ReadJob {
    fn include_file(&mut self, path: String) {
        let contents = self.files.read(&path).map(|bytes| Vec::from(bytes).into());
        self.request.files.insert(path, contents.map_err(|why| why.to_string()));
    }
}

pub(crate) struct ModelsModule {
    host: Host<Self>,
    page: Page,
    advance: NodeId,
    waiting: VecDeque<ReadJob>,
    running: Option<(ReadJob, Ticket<RVec<u8>>)>,
    scan_jobs: Vec<(JobReply, Ticket<RVec<u8>>)>,
    /// The models whose warnings have been shown. Several modules read each model.
    warned: HashSet<Digest>,
}

impl Module for ModelsModule {
    fn start(host: Host<Self>) -> Result<Self> {
        host.offer::<Models>()?;
        Ok(Self {
            page: host.service()?,
            advance: host.add_callback("advance", Place::Root, Self::advance)?,
            host,
            waiting: VecDeque::new(),
            running: None,
            scan_jobs: Vec::new(),
            warned: HashSet::new(),
        })
    }
}

impl ModelsProvider for ModelsModule {
    fn read(&mut self, files: Files, path: RStr<'_>, reply: Reply<RArc<Model>>) -> Result<()> {
        self.queue(files, &path, Task::Read(Purpose::Display), JobReply::Whole(reply))
    }

    fn import(&mut self, files: Files, path: RStr<'_>, reply: Reply<RArc<Model>>) -> Result<()> {
        self.queue(files, &path, Task::Read(Purpose::Import), JobReply::Whole(reply))
    }

    fn split(
        &mut self,
        files: Files,
        path: RStr<'_>,
        plane: SplitPlane,
        reply: Reply<SplitModel>,
    ) -> Result<()> {
        self.queue(files, &path, Task::Split(plane), JobReply::Split(reply))
    }

    fn list_series(&mut self, paths: RVec<RString>, reply: Reply<RVec<Series>>) -> Result<()> {
        self.read_scan(&paths, ScanTask::ListSeries, JobReply::Series(reply));
        Ok(())
    }

    fn import_scan(&mut self, source: ScanSource, reply: Reply<ScanImport>) -> Result<()> {
        let task = ScanTask::Import(source.series.into());
        self.read_scan(&source.paths, task, JobReply::Scan(reply));
        Ok(())
    }

    fn sample(
        &mut self,
        files: Files,
        path: RStr<'_>,
        &point: &[f64; 3],
        reply: Reply<ROption<f64>>,
    ) -> Result<()> {
        self.queue(files, &path, Task::Sample(point), JobReply::Value(reply))
    }

    fn surface(
        &mut self,
        files: Files,
        path: RStr<'_>,
        threshold: Threshold,
        reply: Reply<ModelPiece>,
    ) -> Result<()> {
        self.queue(files, &path, Task::Surface(threshold), JobReply::Surface(reply))
    }
}

fn cannot_read_scan(why: Error) -> Error {
    format!("cannot read the scan: {why}").into()
}

fn decode(response: Result<RVec<u8>>) -> Result<Response> {
    let bytes = response?;
    check_room(bytes.len().saturating_mul(RESPONSE_FACTOR))?;
    postcard::from_bytes(&bytes).map_err(Error::new)
}

impl ModelsModule {
    fn queue(&mut self, files: Files, path: &str, task: Task, reply: JobReply) -> Result<()> {
        let request = Request { path: path.into(), task, files: BTreeMap::new() };
        self.waiting.push_back(ReadJob { files, request, reply });
        self.host.wake(self.advance);
        Ok(())
    }

    fn read_scan(&mut self, paths: &[RString], task: ScanTask, reply: JobReply) {
        match self.submit_scan(paths, task) {
            Ok(ticket) => self.scan_jobs.push((reply, ticket)),
            Err(why) => reply.fail(cannot_read_scan(why)),
        }
    }

    fn submit_scan(&self, paths: &[RString], task: ScanTask) -> Result<Ticket<RVec<u8>>> {
        let bundles: Bundles = self.host.service()?;
        let mut contents = Vec::new();
        for name in paths {
            let LocalFile { files, path } = bundles.local_file(name.as_rstr())?;
            contents.push(files.read(&path)?);
        }
        check_room(contents.iter().map(|bytes| bytes.len()).sum::<usize>().saturating_mul(2))?;
        let files =
            paths.iter().zip(&contents).map(|(path, bytes)| (path.as_str(), Bytes::new(bytes)));
        let request = encoded(&ScanRequest { task, files: files.collect() });
        let (reply, ticket) = self.host.ticket(self.advance);
        self.page.run_scan_worker(request.as_slice().into(), reply)?;
        Ok(ticket)
    }

    fn answer_scan_jobs(&mut self) {
        for (reply, ticket) in std::mem::take(&mut self.scan_jobs) {
            match ticket.redeem().map(decode) {
                None => self.scan_jobs.push((reply, ticket)),
                Some(Err(why)) => reply.fail(cannot_read_scan(why)),
                Some(Ok(response)) => {
                    if let Response::Scan(_, warnings) = &response {
                        for warning in warnings {
                            self.host.warn(warning);
                        }
                    }
                    reply.answer(response);
                }
            }
        }
    }

    fn advance(&mut self) -> Result<()> {
        self.answer_scan_jobs();
        if let Some(response) = self.running.as_ref().and_then(|(_, ticket)| ticket.redeem())
            && let Some((job, _)) = self.running.take()
        {
            self.handle_response(job, response);
        }
        while self.running.is_none()
            && let Some(mut job) = self.waiting.pop_front()
        {
            job.include_file(job.request.path.clone());
            self.submit(job);
        }
        Ok(())
    }

    fn submit(&mut self, job: ReadJob) {
        let (reply, ticket) = self.host.ticket(self.advance);
        let size: usize = job.request.files.values().flatten().map(|bytes| bytes.len()).sum();
        let submitted = check_room(size.saturating_mul(2)).and_then(|()| {
            self.page.run_model_worker(encoded(&job.request).as_slice().into(), reply)
        });
        match submitted {
            Ok(()) => self.running = Some((job, ticket)),
            Err(why) => job.reply.fail(cannot_read(&job.request.path, why)),
        }
    }

    fn handle_response(&mut self, mut job: ReadJob, response: Result<RVec<u8>>) {
        match decode(response) {
            Ok(Response::MissingFiles(paths)) => {
                for path in paths {
                    job.include_file(path);
                }
                self.submit(job);
            }
            Ok(response) => {
                if let Response::Model(packed) = &response
                    && !packed.model.warnings.is_empty()
                    && self.warned.insert(packed.model.digest)
                {
                    for warning in &packed.model.warnings {
                        self.host.warn(warning);
                    }
                }
                job.reply.answer(response);
            }
            Err(why) => job.reply.fail(cannot_read(&job.request.path, why)),
        }
    }
}
