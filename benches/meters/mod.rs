//! What Linux knows about a process, and what the benchmarks share.

use crate::support::participant::Participant;
use std::path::PathBuf;

fn folder(session: &Participant) -> PathBuf {
    format!("/proc/{}", session.process().as_raw_nonzero()).into()
}

fn about(session: &Participant, file: &str) -> String {
    std::fs::read_to_string(folder(session).join(file)).unwrap()
}

/// Its resident memory with `VmRSS`, and the most that that has been with `VmHWM`.
pub(crate) fn megabytes(session: &Participant, field: &str) -> f64 {
    let status = about(session, "status");
    let kibibytes = status.split_once(field).unwrap().1.split_whitespace().nth(1).unwrap();
    kibibytes.parse::<f64>().unwrap() * 1024e-6
}

/// Of all its threads, in seconds.
pub(crate) fn processor_time(session: &Participant) -> f64 {
    let stat = about(session, "stat");
    stat.split(' ').skip(13).take(2).map(|ticks| ticks.parse::<f64>().unwrap() / 100.0).sum()
}

pub(crate) fn descriptors(session: &Participant) -> usize {
    folder(session).join("fd").read_dir().unwrap().count()
}

/// Whether the command line names this part of a benchmark, or none.
pub(crate) fn is_wanted(part: &str) -> bool {
    std::env::args().skip(1).all(|it| it.starts_with('-') || it == part)
}
