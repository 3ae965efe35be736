//! `lab tree`: compares the packet counts and delays of multicast, mesh, star and tree overlays,
//! for peers on a plane where distance is delay.

mod measurement;
mod plots;

use crate::{ExperimentRunner, Findings, output_folder};
use madake_module::Result;
use measurement::{LayoutCosts, TreeShape};
use serde_json::json;
use std::path::PathBuf;

#[derive(clap::Args)]
pub(crate) struct TreeOptions {
    #[arg(long, value_delimiter = ',', default_value = "5,10,20,50,100,200,500,1000")]
    #[arg(value_parser = clap::value_parser!(u16).range(2..=1000))]
    peers: Vec<u16>,
    #[arg(long, value_enum, value_delimiter = ',', default_value = "multicast,mesh,star,tree")]
    layouts: Vec<Layout>,
    /// The most that a node of the tree takes
    #[arg(long, default_value_t = 8, value_parser = clap::value_parser!(u16).range(1..))]
    children: u16,
    /// The delay from corner to corner, in milliseconds. The tree's MaxValue is twice this
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u64).range(1..=1000))]
    diagonal: u64,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Where to put the table and the pictures
    #[arg(long, value_name = "DIR", default_value = "tree")]
    out: PathBuf,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Layout {
    Multicast,
    Mesh,
    /// A mesh whose host makes no introductions
    Star,
    Tree,
}

impl Layout {
    fn name(self) -> &'static str {
        match self {
            Self::Multicast => "multicast",
            Self::Mesh => "mesh",
            Self::Star => "star",
            Self::Tree => "tree",
        }
    }
}

struct LayoutResult {
    layout: Layout,
    peers: u16,
    costs: LayoutCosts,
    /// Of a tree.
    shape: Option<TreeShape>,
}

pub(crate) fn run(options: &TreeOptions, runner: &ExperimentRunner) -> Result<Findings> {
    output_folder::create(&options.out)?;
    let plan = options
        .peers
        .iter()
        .flat_map(|peers| options.layouts.iter().map(|layout| (*layout, *peers)));
    let plan: Vec<_> = plan.collect();
    let measure = |number| {
        let (layout, peers) = plan[number as usize];
        measurement::measure(layout, peers, options, runner)
    };
    let cases =
        runner.run_parallel(plan.len() as u64, measure)?.into_iter().collect::<Result<Vec<_>>>()?;
    let findings = summarise(&cases);
    std::fs::write(options.out.join("table.txt"), findings.lines.join("\n") + "\n")
        .map_err(Into::into)
        .and_then(|()| plots::draw(&options.out, &cases))
        .map_err(|why| output_folder::unwritable(&options.out, why))?;
    runner.report_progress(format!("the table and the pictures are in {}", options.out.display()));
    Ok(findings)
}

fn summarise(cases: &[LayoutResult]) -> Findings {
    let mut lines = vec![
        "                  packets for an update  idle packets   worst     tree".to_owned(),
        "peers  layout       sender  busiest  all  a peer and s  delay ms  depth  stretch  left out".to_owned(),
    ];
    let mut reports = Vec::new();
    for LayoutResult { layout, peers, costs, shape } in cases {
        let LayoutCosts { sender, busiest, packets, idle_packet_rate, worst_delay, reached } =
            *costs;
        let (layout, milliseconds) = (layout.name(), worst_delay * 1e3);
        let of_tree = shape.as_ref().map_or(
            String::new(),
            |TreeShape { depth, stretch, unplaced, .. }| {
                format!("{depth:7} {stretch:8.3} {unplaced:9}")
            },
        );
        lines.push(format!(
            "{peers:5}  {layout:10} {sender:8.1} {busiest:8.0} {packets:4.0} {idle_packet_rate:13.1} {milliseconds:9.0}{of_tree}"
        ));
        reports.push(json!({
            "layout": layout, "peers": peers, "packets": packets, "sender": sender, "busiest": busiest,
            "upkeep": idle_packet_rate, "worst_delay": worst_delay, "reached": reached,
            "depth": shape.as_ref().map(|shape| shape.depth),
            "stretch": shape.as_ref().map(|shape| shape.stretch),
            "unplaced": shape.as_ref().map(|shape| shape.unplaced),
        }));
    }
    let incomplete = cases.iter().filter(|case| case.costs.reached < 1.0);
    let complaints: Vec<_> = incomplete
        .map(|case| {
            format!("the {} of {} left some without updates", case.layout.name(), case.peers)
        })
        .collect();
    let has_passed = complaints.is_empty();
    lines.extend(complaints);
    Findings { json: json!({ "cases": reports }), lines, has_passed }
}
