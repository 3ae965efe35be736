//! The command-line options of `lab faults`.

use crate::simulator::StandardTransport;

#[derive(clap::Args)]
pub(crate) struct FaultsOptions {
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u64).range(1..=1_000_000))]
    pub(super) runs: u64,
    /// The first run's seed; the others count on from it
    #[arg(long, default_value_t = 1)]
    pub(super) seed: u64,
    /// The most peers in a run
    #[arg(long, default_value_t = 30, value_parser = clap::value_parser!(u16).range(2..=200))]
    pub(super) peers: u16,
    /// The most loss in a run, in per cent
    #[arg(long, default_value_t = 30, value_parser = clap::value_parser!(u8).range(..=100))]
    pub(super) loss: u8,
    #[arg(long, value_enum, default_value = "auto")]
    pub(super) transport: StandardTransport,
    /// Above so many, the peers behave as a crowd
    #[arg(long, default_value_t = 50)]
    pub(super) crowd: u16,
    /// Tell what happens, step by step
    #[arg(long)]
    pub(super) verbose: bool,
}
