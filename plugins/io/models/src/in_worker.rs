//! The module in a browser, where the page's web worker reads the models, one at a time.

use crate::worker_job::{Request, Response};
use crate::{formats::cannot_read, job_reply::JobReply, memory, resources::Purpose};
use madake_kit::{Page, encoded};
use madake_module::abi::{RArc, RStr, RVec};
use madake_module::{Error, Host, Module, NodeId, Place, Reply, Result, Ticket};
use madake_world::bundles::{Digest, Files};
use madake_world::models::{Model, Models, ModelsProvider, SplitModel, SplitPlane};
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
            warned: HashSet::new(),
        })
    }
}

impl ModelsProvider for ModelsModule {
    fn read(&mut self, files: Files, path: RStr<'_>, reply: Reply<RArc<Model>>) -> Result<()> {
        self.queue(files, &path, Purpose::Display, JobReply::Whole(reply))
    }

    fn import(&mut self, files: Files, path: RStr<'_>, reply: Reply<RArc<Model>>) -> Result<()> {
        self.queue(files, &path, Purpose::Import, JobReply::Whole(reply))
    }

    fn split(
        &mut self,
        files: Files,
        path: RStr<'_>,
        plane: SplitPlane,
        reply: Reply<SplitModel>,
    ) -> Result<()> {
        self.queue(files, &path, Purpose::Display, JobReply::Split(plane, reply))
    }
}

impl ModelsModule {
    fn queue(&mut self, files: Files, path: &str, purpose: Purpose, reply: JobReply) -> Result<()> {
        let plane = if let JobReply::Split(plane, _) = reply { Some(plane) } else { None };
        let request = Request { path: path.into(), purpose, plane, files: BTreeMap::new() };
        self.waiting.push_back(ReadJob { files, request, reply });
        self.host.wake(self.advance);
        Ok(())
    }

    fn advance(&mut self) -> Result<()> {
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
        let submitted = memory::check_room(size.saturating_mul(2)).and_then(|()| {
            self.page.run_model_worker(encoded(&job.request).as_slice().into(), reply)
        });
        match submitted {
            Ok(()) => self.running = Some((job, ticket)),
            Err(why) => job.reply.fail(cannot_read(&job.request.path, why)),
        }
    }

    fn handle_response(&mut self, mut job: ReadJob, response: Result<RVec<u8>>) {
        let decoded = response.and_then(|bytes| {
            memory::check_room(bytes.len().saturating_mul(RESPONSE_FACTOR))?;
            postcard::from_bytes(&bytes).map_err(Error::new)
        });
        match decoded {
            Ok(Response::MissingFiles(paths)) => {
                for path in paths {
                    job.include_file(path);
                }
                self.submit(job);
            }
            Ok(Response::Model(packed)) => {
                let model = packed.unpack();
                if !model.warnings.is_empty() && self.warned.insert(model.digest) {
                    for warning in &model.warnings {
                        self.host.warn(warning);
                    }
                }
                if let JobReply::Whole(reply) = job.reply {
                    reply.send(Ok(RArc::new(model)));
                }
            }
            Ok(Response::Split(pieces)) => {
                if let JobReply::Split(_, reply) = job.reply {
                    reply.send(Ok(*pieces));
                }
            }
            Ok(Response::Failure(why)) => job.reply.fail(why.into()),
            Err(why) => job.reply.fail(cannot_read(&job.request.path, why)),
        }
    }
}
