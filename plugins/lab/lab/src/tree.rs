//! `lab tree`: compares the packet counts and delays of multicast, mesh, star and tree overlays,
//! for peers on a plane where distance is delay.

mod measurement;
mod options;
mod plots;

pub(crate) use options::TreeOptions;

use crate::{ExperimentRunner, Findings, output_folder};
use madake_module::Result;
use measurement::{LayoutCosts, LayoutResult, TreeShape};
use serde_json::json;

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

/// Makes the table. A case fails if any update did not reach every peer.
fn summarise(cases: &[LayoutResult]) -> Findings {
    let mut lines = vec![
        "                  packets for an update  idle packets   worst     tree".to_owned(),
        "peers  layout       sender  busiest  all  a peer and s  delay ms  depth  stretch  left out".to_owned(),
    ];
    let mut reports = Vec::new();
    for LayoutResult { layout, peers, costs, shape } in cases {
        let LayoutCosts { sender, busiest, packets, idle_packet_rate, worst_delay, reached } =
            *costs;
        let layout = layout.name();
        let milliseconds = worst_delay * 1e3;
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
    let failures: Vec<_> = incomplete
        .map(|case| {
            format!("the {} of {} left some without updates", case.layout.name(), case.peers)
        })
        .collect();
    lines.extend(failures.iter().cloned());
    Findings { json: json!({ "cases": reports }), lines, failures }
}
