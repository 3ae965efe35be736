//! The command-line options of `lab drift`, and the cases that they expand to.

use super::case::{Activity, DriftCase};
use crate::tracked_hand::TrackerNoise;
use madake_kit::{Impairment, LagChoice};
use madake_world::asa::Method;
use std::path::PathBuf;

/// The most runs, over all cases and seeds.
pub(super) const MAX_RUNS: u64 = 1_000_000;

#[derive(clap::Args)]
pub(crate) struct DriftOptions {
    /// In degrees a second [default: 10,50,100]
    #[arg(long, value_delimiter = ',', value_parser = clap::value_parser!(u16).range(1..=1000))]
    pub(super) speeds: Vec<u16>,
    /// How many peers watch one that acts [default: 1,2,3,4,5]
    #[arg(long, value_delimiter = ',', value_parser = clap::value_parser!(u16).range(1..200))]
    pub(super) passive: Vec<u16>,
    /// How many peers all act, the third and fifth as trackers [default: 2,3,4,5,6]
    #[arg(long, value_delimiter = ',', value_parser = clap::value_parser!(u16).range(2..=200))]
    pub(super) active: Vec<u16>,
    #[arg(long, value_delimiter = ',', default_values_t = Method::ALL)]
    pub(super) methods: Vec<Method>,
    /// How many actions each active peer takes
    #[arg(long, default_value_t = 50, value_parser = clap::value_parser!(u16).range(1..=3600))]
    pub(super) actions: u16,
    /// The mean seconds from one to the next
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=3600))]
    pub(super) interval: u16,
    /// The way from any peer to any other
    #[arg(long, value_name = "FAULTS", default_value = "delay=50ms,jitter=10ms")]
    pub(super) impair: Impairment,
    /// Local lag: auto, or a time
    #[arg(long, default_value_t)]
    pub(super) lag: LagChoice,
    /// The seconds from the last arrival to the first action
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u64).range(..=3600))]
    pub(super) warm_up: u64,
    #[command(flatten)]
    pub(super) noise: TrackerNoise,
    /// How many runs of each case [default: 5]
    #[arg(long, value_parser = clap::value_parser!(u64).range(1..=MAX_RUNS))]
    pub(super) seeds: Option<u64>,
    /// The first seed; the others count on from it
    #[arg(long, default_value_t = 1)]
    pub(super) seed: u64,
    /// Run real processes in real time, by default once with two peers at 100°/s
    #[arg(long)]
    pub(super) processes: bool,
    /// Where to write the table, the CSV files and the plots
    #[arg(long, value_name = "DIR", default_value = "drift")]
    pub(super) out: PathBuf,
}

impl DriftOptions {
    /// Every combination that the options ask for, sorted.
    pub(super) fn cases(&self) -> Vec<DriftCase> {
        let (speeds, passive, active): (&[u16], &[u16], &[u16]) = if self.processes {
            (&[100], &[1], &[])
        } else {
            (&[10, 50, 100], &[1, 2, 3, 4, 5], &[2, 3, 4, 5, 6])
        };
        let speeds = if self.speeds.is_empty() { speeds } else { &self.speeds };
        let has_peer_counts = !(self.passive.is_empty() && self.active.is_empty());
        let (passive, active) =
            if has_peer_counts { (&*self.passive, &*self.active) } else { (passive, active) };
        let passive = passive.iter().map(|watchers| (Activity::Passive, watchers + 1));
        let mut cases = Vec::new();
        for (roles, peers) in passive.chain(active.iter().map(|peers| (Activity::Active, *peers))) {
            for &degrees_per_second in speeds {
                cases.extend(self.methods.iter().map(|&method| DriftCase {
                    roles,
                    peers,
                    degrees_per_second,
                    method,
                }));
            }
        }
        cases.sort();
        cases.dedup();
        cases
    }
}
