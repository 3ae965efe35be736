//! Readings of a process's memory, processor time and descriptors from `/proc`, their median, and
//! the choice of which parts of a benchmark to run.

use crate::support::participant::Participant;
use std::path::PathBuf;

fn folder(session: &Participant) -> PathBuf {
    format!("/proc/{}", session.process().id()).into()
}

fn read_proc_file(session: &Participant, file: &str) -> String {
    std::fs::read_to_string(folder(session).join(file)).unwrap()
}

/// A memory figure from the process's status file: `VmRSS` for resident memory, or `VmHWM` for its
/// peak.
pub(crate) fn megabytes(session: &Participant, field: &str) -> f64 {
    let status = read_proc_file(session, "status");
    let kibibytes = status.split_once(field).unwrap().1.split_whitespace().nth(1).unwrap();
    kibibytes.parse::<f64>().unwrap() * 1024e-6
}

/// The user and system time of all the process's threads, in seconds.
pub(crate) fn processor_time(session: &Participant) -> f64 {
    let stat = read_proc_file(session, "stat");
    stat.split(' ').skip(13).take(2).map(|ticks| ticks.parse::<f64>().unwrap() / 100.0).sum()
}

/// The time for which the process's living threads have run, in seconds. It is finer than
/// [`processor_time`].
pub(crate) fn thread_time(session: &Participant) -> f64 {
    let threads = folder(session).join("task").read_dir().unwrap().flatten();
    let statistics =
        threads.flat_map(|thread| std::fs::read_to_string(thread.path().join("schedstat")));
    statistics.map(|line| line.split(' ').next().unwrap().parse::<f64>().unwrap() * 1e-9).sum()
}

pub(crate) fn descriptors(session: &Participant) -> usize {
    folder(session).join("fd").read_dir().unwrap().count()
}

/// The median, or the upper of the two middle values.
pub(crate) fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// Whether to run `part` of a benchmark: the command line names that part, or names no part.
pub(crate) fn is_wanted(part: &str) -> bool {
    let named = Vec::from_iter(std::env::args().skip(1).filter(|word| !word.starts_with('-')));
    named.is_empty() || named.iter().any(|name| name == part)
}
