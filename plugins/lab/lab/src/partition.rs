//! `lab partition`: the QoS paper's experiments on assigning avatars to servers. It compares ALB,
//! which only balances load, with GRASP, which also seeks quality of service (QoS): a round trip
//! under the avatar's threshold. "The QoS paper" is that of Morillo and others (2004).

mod comparison;
mod maps;
mod scenario;
mod tables;

use crate::{ExperimentRunner, Findings, output_folder};
use madake_module::Result;
use scenario::{SIZES, ScenarioKind};
use std::path::{Path, PathBuf};
use tables::TableRow;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum PartitionPart {
    /// The paper's tables, and maps
    Tables,
    /// ALB, GRASP and annealing from the same moments
    Contest,
    /// 10,000 avatars on 32 servers, by the real clock
    Speed,
}

#[derive(clap::Args)]
pub(crate) struct PartitionOptions {
    #[arg(long, value_enum, value_delimiter = ',', default_value = "tables,contest,speed")]
    parts: Vec<PartitionPart>,
    /// The folder for the table and the maps
    #[arg(long, value_name = "DIR", default_value = "partition")]
    out: PathBuf,
    /// Of the contest, for each size
    #[arg(long, default_value_t = 30, value_parser = clap::value_parser!(u64).range(1..=10_000))]
    seeds: u64,
    /// The moves that annealing tries for each avatar
    #[arg(long, default_value_t = 5000, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    sweeps: u32,
    /// Have METIS take part in the contest; it needs gpmetis
    #[arg(long)]
    metis: bool,
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

pub(crate) fn run(options: &PartitionOptions, runner: &ExperimentRunner) -> Result<Findings> {
    let seed = |nth: u64| options.seed.wrapping_add(nth);
    let mut findings = Findings::default();
    let mut rows = Vec::new();
    if options.parts.contains(&PartitionPart::Tables) {
        output_folder::create(&options.out)?;
        let cases = SIZES.iter().flat_map(|size| ScenarioKind::all().map(|kind| (*size, kind)));
        let cases: Vec<_> = cases.collect();
        rows = runner.run_parallel(cases.len() as u64, |nth| {
            let (size, kind) = cases[nth as usize];
            tables::play(size, kind, seed(nth))
        })?;
        findings.append(tables::summarise(&rows));
    }
    if options.parts.contains(&PartitionPart::Contest) {
        for size in SIZES {
            let compare = |nth| comparison::compare(size, seed(nth), options.sweeps, options.metis);
            let rounds = runner.run_parallel(options.seeds, compare)?;
            let rounds: Vec<_> = rounds.into_iter().collect::<Result<_>>()?;
            let Findings { json, lines, failures } = comparison::summarise(size, &rounds);
            findings.json["contest"][size.name] = json;
            findings.lines.extend(lines);
            findings.failures.extend(failures);
        }
    }
    if options.parts.contains(&PartitionPart::Speed) {
        findings.append(comparison::time());
    }
    if !rows.is_empty() {
        write_files(&options.out, &rows, &findings.lines)
            .map_err(|why| output_folder::unwritable(&options.out, why))?;
        runner.report_progress(format!("the table and the maps are in {}", options.out.display()));
    }
    Ok(findings)
}

/// Writes `lines` to `table.txt`, and the maps of each world size to an SVG file.
fn write_files(
    folder: &Path,
    rows: &[TableRow],
    lines: &[String],
) -> Result<(), Box<dyn std::error::Error>> {
    std::fs::write(folder.join("table.txt"), lines.join("\n") + "\n")?;
    for size in SIZES {
        let file = folder.join(size.name.to_lowercase()).with_extension("svg");
        maps::draw(&file, size, &Vec::from_iter(rows.iter().filter(|row| row.size == size)))?;
    }
    Ok(())
}
