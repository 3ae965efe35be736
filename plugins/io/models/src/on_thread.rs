//! The module in a native program, where a thread of its own reads the models and scans.

use crate::{command::ModelsArguments, formats, resources::Purpose};
use crate::{scan_surface::surface_of_stored, splitting::split};
use madake_command::parse;
use madake_module::abi::{RArc, ROption, RStr, RString, RVec};
use madake_module::{Host, Module, NodeId, Place, Reply, Result, Ticket, Waker, catch_panic};
use madake_scans::Storage;
use madake_voxels::StoredScan;
use madake_world::ModelPiece;
use madake_world::bundles::{Digest, Files};
use madake_world::console::{Command, CommandProvider, Console};
use madake_world::models::{Model, Models, ModelsProvider, SplitModel, SplitPlane};
use madake_world::scans::{ScanImport, ScanSource, Series, Threshold};
use std::collections::HashSet;
use std::sync::mpsc;
use std::thread::{self, JoinHandle};

type Job = Box<dyn FnOnce(&mut Reader) + Send>;

/// The worker thread's state.
struct Reader {
    warnings: mpsc::Sender<String>,
    waker: Waker,
    /// Several modules read each model, so only the first reading sends its warnings.
    warned: HashSet<Digest>,
}

struct PendingCommand {
    output: Ticket<RString>,
    exit_status: Reply<u8>,
}

pub(crate) struct ModelsModule {
    host: Host<Self>,
    /// The worker thread and its job queue. The first job starts the thread, because most headless
    /// participants never read a model.
    worker: Option<(mpsc::Sender<Job>, JoinHandle<()>)>,
    report: NodeId,
    /// The warnings that the worker has sent, and that [`Self::report`] shows.
    warnings: (mpsc::Sender<String>, mpsc::Receiver<String>),
    pending_command: Option<PendingCommand>,
}

impl Reader {
    fn warn(&self, warnings: &[impl ToString]) {
        for warning in warnings {
            let _ = self.warnings.send(warning.to_string());
            self.waker.wake();
        }
    }

    fn read_model(&mut self, files: &Files, path: &str, purpose: Purpose) -> Result<Model> {
        let model = formats::read_catching_panics(files, path, purpose)?;
        if !model.warnings.is_empty() && self.warned.insert(model.digest) {
            self.warn(&model.warnings);
        }
        Ok(model)
    }

    fn read_scan(&self, source: &ScanSource) -> Result<madake_scans::Image> {
        madake_scans::read_source(&Storage::Disk, source)
            .inspect(|image| self.warn(&image.warnings))
    }

    fn run_command(&mut self, arguments: &ModelsArguments) -> Result<String> {
        if let Some(source) = arguments.scan() {
            return arguments.run_on_scan(&self.read_scan(&source)?);
        }
        let (files, path) = Files::around(arguments.model()?);
        Ok(arguments.describe(&self.read_model(&files, &path, Purpose::Import)?))
    }
}

impl Module for ModelsModule {
    fn start(host: Host<Self>) -> Result<Self> {
        host.offer::<Models>()?;
        host.offer::<Command>()?;
        let report = host.add_callback("report", Place::Root, Self::report)?;
        Ok(Self { host, worker: None, report, warnings: mpsc::channel(), pending_command: None })
    }
}

impl ModelsProvider for ModelsModule {
    fn read(&mut self, files: Files, path: RStr<'_>, reply: Reply<RArc<Model>>) -> Result<()> {
        let path = path.to_string();
        self.queue(reply, move |reader| {
            reader.read_model(&files, &path, Purpose::Display).map(RArc::new)
        })
    }

    fn import(&mut self, files: Files, path: RStr<'_>, reply: Reply<RArc<Model>>) -> Result<()> {
        let path = path.to_string();
        self.queue(reply, move |reader| {
            reader.read_model(&files, &path, Purpose::Import).map(RArc::new)
        })
    }

    fn split(
        &mut self,
        files: Files,
        path: RStr<'_>,
        plane: SplitPlane,
        reply: Reply<SplitModel>,
    ) -> Result<()> {
        let path = path.to_string();
        self.queue(reply, move |reader| {
            split(&reader.read_model(&files, &path, Purpose::Display)?, plane)
        })
    }

    fn list_series(&mut self, paths: RVec<RString>, reply: Reply<RVec<Series>>) -> Result<()> {
        self.queue(reply, move |_| {
            madake_scans::list_series(&Storage::Disk, &paths).map(RVec::from)
        })
    }

    fn import_scan(&mut self, source: ScanSource, reply: Reply<ScanImport>) -> Result<()> {
        self.queue(reply, move |reader| reader.read_scan(&source)?.import())
    }

    fn sample(
        &mut self,
        files: Files,
        path: RStr<'_>,
        &point: &[f64; 3],
        reply: Reply<ROption<f64>>,
    ) -> Result<()> {
        let path = path.to_string();
        self.queue(reply, move |_| {
            Ok(StoredScan::open(&files, &path)?.value_at(point.into())?.into())
        })
    }

    fn surface(
        &mut self,
        files: Files,
        path: RStr<'_>,
        threshold: Threshold,
        reply: Reply<ModelPiece>,
    ) -> Result<()> {
        let path = path.to_string();
        self.queue(reply, move |_| surface_of_stored(&files, &path, threshold))
    }
}

impl ModelsModule {
    fn queue<T: Send + 'static>(
        &mut self,
        reply: Reply<T>,
        work: impl FnOnce(&mut Reader) -> Result<T> + Send + 'static,
    ) -> Result<()> {
        let (jobs, _) = match &mut self.worker {
            Some(worker) => worker,
            none => {
                let (jobs, queue) = mpsc::channel::<Job>();
                let mut reader = Reader {
                    warnings: self.warnings.0.clone(),
                    waker: self.host.waker(self.report),
                    warned: HashSet::new(),
                };
                let serve = move || {
                    for job in queue {
                        job(&mut reader);
                    }
                };
                none.insert((jobs, thread::Builder::new().name("models".into()).spawn(serve)?))
            }
        };
        let job = move |reader: &mut Reader| {
            reply.send(
                catch_panic(|| work(reader)).unwrap_or_else(|panic| Err(panic.to_string().into())),
            )
        };
        jobs.send(Box::new(job)).map_err(|_| "the model reader has stopped".into())
    }

    fn report(&mut self) -> Result<()> {
        let output = self.pending_command.as_ref().and_then(|command| command.output.redeem());
        for warning in self.warnings.1.try_iter() {
            self.host.warn(warning);
        }
        let Some(output) = output else { return Ok(()) };
        let console = self.host.service::<Console>()?;
        let Some(command) = self.pending_command.take() else { return Ok(()) };
        command.exit_status.send(output.and_then(|text| console.print(text.as_rstr()).map(|()| 0)));
        Ok(())
    }
}

impl CommandProvider for ModelsModule {
    fn run(&mut self, arguments: RVec<RString>, done: Reply<u8>) -> Result<()> {
        let Some((arguments, exit_status)) = parse::<ModelsArguments>(&arguments, done) else {
            return Ok(());
        };
        let (reply, output) = self.host.ticket(self.report);
        self.queue(reply, move |reader| reader.run_command(&arguments).map(RString::from))?;
        self.pending_command = Some(PendingCommand { output, exit_status });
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
