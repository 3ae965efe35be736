//! The bounded pool of worker threads that does a participant's blocking work.
//!
//! Each kind of job has its own share of the threads. So a slow server or an unanswered question never
//! holds up a standard module, a save, or a bundle that the user has named.

use crate::locking::lock;
use madake_module::catch_panic;
use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::{io, time::Duration};

/// A worker that has had no job for this long ends.
const WORKER_IDLE_TIMEOUT: Duration = Duration::from_secs(5);

/// What a job may wait for.
#[derive(Clone, Copy)]
pub(crate) enum JobKind {
    /// The disk, or a server that the local user has named.
    Local,
    /// A server or a participant that somebody else has named.
    Download,
    /// The user's answer to a trust question.
    Question,
}

impl JobKind {
    fn max_workers(self) -> usize {
        match self {
            Self::Local => 8,
            Self::Download => 32,
            Self::Question => 1,
        }
    }
}

type Job = Box<dyn FnOnce() + Send>;

/// Runs the jobs of each kind in the order of their submission. Threads start when they are needed.
#[derive(Default)]
pub(crate) struct WorkerPool {
    /// Indexed by [`JobKind`].
    queues: [Arc<JobQueue>; 3],
}

#[derive(Default)]
struct JobQueue {
    state: Mutex<QueueState>,
    job_added: Condvar,
}

#[derive(Default)]
struct QueueState {
    jobs: VecDeque<Job>,
    workers: usize,
    /// How many of `workers` are waiting for a job.
    idle_workers: usize,
    /// Whether the jobs stay in the queue until it is closed.
    is_suspended: bool,
    is_closed: bool,
}

impl QueueState {
    fn has_job_to_run(&self) -> bool {
        !self.jobs.is_empty() && !self.is_suspended
    }
}

impl WorkerPool {
    /// Queues `job`. It fails, and drops the job, only if there is no thread to run it.
    pub(crate) fn submit(
        &self,
        kind: JobKind,
        job: impl FnOnce() + Send + 'static,
    ) -> io::Result<()> {
        let queue = &self.queues[kind as usize];
        let mut state = lock(&queue.state);
        if state.is_closed {
            return Err(io::Error::other("the participant has left"));
        }
        if state.jobs.len() >= state.idle_workers && state.workers < kind.max_workers() {
            let own_queue = queue.clone();
            let thread = std::thread::Builder::new().name("worker".into());
            match thread.spawn(move || own_queue.work()) {
                Ok(_) => state.workers += 1,
                Err(error) if state.workers == 0 => return Err(error),
                // A worker that is running will come to the job.
                Err(_) => {}
            }
        }
        state.jobs.push_back(Box::new(job));
        queue.job_added.notify_one();
        Ok(())
    }

    /// Drops the jobs that have not begun, and refuses further ones. Running jobs are not waited for.
    pub(crate) fn close(&self) {
        for queue in &self.queues {
            queue.close();
        }
    }

    /// Begins no further download. Those that wait are not dropped before [`close`](Self::close),
    /// because the modules that asked for them would report that as a failure.
    pub(crate) fn suspend_downloads(&self) {
        lock(&self.queues[JobKind::Download as usize].state).is_suspended = true;
    }
}

impl JobQueue {
    fn close(&self) {
        let mut state = lock(&self.state);
        state.is_closed = true;
        let abandoned = std::mem::take(&mut state.jobs);
        drop(state);
        drop(abandoned);
        self.job_added.notify_all();
    }

    fn work(&self) {
        while let Some(job) = self.next_job() {
            // A job that panics drops its reply, which tells whoever asked for it.
            let _ = catch_panic(job);
        }
    }

    /// Waits for a job. `None` means that the calling worker is to end.
    fn next_job(&self) -> Option<Job> {
        let mut state = lock(&self.state);
        state.idle_workers += 1;
        let has_to_wait = |state: &mut QueueState| !state.has_job_to_run() && !state.is_closed;
        let woken = self.job_added.wait_timeout_while(state, WORKER_IDLE_TIMEOUT, has_to_wait);
        let (mut state, _) = woken.unwrap_or_else(PoisonError::into_inner);
        state.idle_workers -= 1;
        if !state.has_job_to_run() {
            state.workers -= 1;
            return None;
        }
        state.jobs.pop_front()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::HashSet;
    use std::sync::{RwLock, mpsc};

    #[test]
    fn a_thousand_stalled_downloads_take_32_threads_and_hold_up_no_local_job() {
        let pool = WorkerPool::default();
        let server = Arc::new(RwLock::new(()));
        let stall = server.write().unwrap();
        let (began, beginnings) = mpsc::channel();
        for _ in 0..1000 {
            let (server, began) = (server.clone(), began.clone());
            let download = move || {
                began.send(std::thread::current().id()).unwrap();
                drop(server.read());
            };
            pool.submit(JobKind::Download, download).unwrap();
        }
        let mut threads = HashSet::<_>::from_iter(beginnings.iter().take(32));

        let (done, local) = mpsc::channel();
        pool.submit(JobKind::Local, move || done.send(()).unwrap()).unwrap();
        local.recv().unwrap();

        drop(stall);
        threads.extend(beginnings.iter().take(1000 - 32));
        assert_eq!(threads.len(), 32);
    }

    #[test]
    fn questions_come_in_order_and_a_panic_spares_the_next() {
        let pool = WorkerPool::default();
        let (asked, questions) = mpsc::channel();
        pool.submit(JobKind::Question, || panic!("on purpose")).unwrap();
        for number in 0..20 {
            let asked = asked.clone();
            pool.submit(JobKind::Question, move || asked.send(number).unwrap()).unwrap();
        }
        assert!(questions.iter().take(20).eq(0..20));
    }

    #[test]
    fn closing_drops_the_jobs_that_wait() {
        let pool = WorkerPool::default();
        let (_answer, answered) = mpsc::channel::<()>();
        let (ran, runs) = mpsc::channel();
        pool.submit(JobKind::Question, move || _ = answered.recv()).unwrap();
        pool.submit(JobKind::Question, move || ran.send(()).unwrap()).unwrap();
        pool.close();
        assert!(runs.recv().is_err());
        assert!(pool.submit(JobKind::Local, || ()).is_err());
    }
}
