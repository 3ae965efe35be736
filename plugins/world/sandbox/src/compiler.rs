//! Compiles guests on a thread of its own, since a large program takes longer than a turn may.
//!
//! One thread serves the whole process, and is never joined. Allocators keep freed memory for each
//! thread, so a thread for each guest would leave many guests' memories resident.

use crate::instance_group::InstanceGroup;
use madake_module::{Result, abi::RVec, catch_panic};
use madake_world::sandbox::Program;
use std::sync::{Mutex, PoisonError, mpsc};

struct CompileJob {
    object: Program,
    libraries: RVec<Program>,
    result: mpsc::Sender<Result<InstanceGroup>>,
}

/// The thread's queue, once the first guest has started it.
static JOBS: Mutex<Option<mpsc::Sender<CompileJob>>> = Mutex::new(None);

/// Queues a guest's programs, and returns where their instances will arrive.
pub(crate) fn compile(
    object: Program,
    libraries: RVec<Program>,
) -> Result<mpsc::Receiver<Result<InstanceGroup>>> {
    let (result, compiled) = mpsc::channel();
    let job = CompileJob { object, libraries, result };
    if cfg!(target_family = "wasm") {
        // A browser has no threads.
        job.run();
        return Ok(compiled);
    }
    let mut jobs = JOBS.lock().unwrap_or_else(PoisonError::into_inner);
    let jobs = match &mut *jobs {
        Some(jobs) => jobs,
        none => {
            let (jobs, queue) = mpsc::channel();
            std::thread::Builder::new()
                .name("sandbox".into())
                .spawn(move || queue.into_iter().for_each(CompileJob::run))?;
            none.insert(jobs)
        }
    };
    jobs.send(job).map_err(|_| "the compiler has stopped")?;
    Ok(compiled)
}

impl CompileJob {
    fn run(self) {
        let instances = catch_panic(|| InstanceGroup::new(&self.object, &self.libraries))
            .unwrap_or_else(|panic| Err(format!("it could not be compiled ({panic})").into()));
        // Sending fails only if the guest has been dropped meanwhile.
        let _ = self.result.send(instances);
    }
}
