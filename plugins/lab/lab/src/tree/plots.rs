//! Draws the plots of `lab tree`: packets and delay against the number of peers, and the largest
//! tree.

use super::measurement::{LayoutCosts, LayoutResult, TreeNode, TreeShape};
use super::options::Layout;
use crate::plots::{self, AxisScale, COLOURS, Curve, FONT, PlotAxis};
use crate::statistics::maximum;
use clap::ValueEnum;
use plotters::prelude::*;
use std::{error::Error, path::Path};

const LOG_SCALE: AxisScale = AxisScale::Logarithmic { minimum: 1.0 };

pub(super) fn draw(folder: &Path, cases: &[LayoutResult]) -> Result<(), Box<dyn Error>> {
    let plot = |file: &str, title: &str, y_axis: PlotAxis, value: fn(&LayoutCosts) -> f64| {
        let curve = |(layout, colour): (&Layout, _)| {
            let of_layout = cases.iter().filter(|case| case.layout == *layout);
            let points = of_layout.map(|case| (case.peers.into(), value(&case.costs))).collect();
            Curve { name: layout.name().into(), colour, points }
        };
        let curves = Layout::value_variants().iter().zip(COLOURS).map(curve);
        let curves: Vec<_> = curves.filter(|curve| !curve.points.is_empty()).collect();
        let x_axis = PlotAxis { name: "peers", unit: "", scale: LOG_SCALE };
        plots::draw(&folder.join(file), title, [x_axis, y_axis], &curves)
    };
    let packets = PlotAxis { name: "packets", unit: "", scale: LOG_SCALE };
    plot("packets.svg", "What the busiest peer sends for an update", packets, |costs| {
        costs.busiest
    })?;
    let delay = PlotAxis { name: "milliseconds", unit: "", scale: AxisScale::Linear };
    plot("delay.svg", "The worst delay between two peers", delay, |costs| costs.worst_delay * 1e3)?;
    let largest =
        cases.iter().filter_map(|case| case.shape.as_ref()).max_by_key(|shape| shape.nodes.len());
    largest.map_or(Ok(()), |shape| draw_tree(&folder.join("tree.svg"), shape))
}

fn draw_tree(path: &Path, TreeShape { nodes, .. }: &TreeShape) -> Result<(), Box<dyn Error>> {
    const SIDE: u32 = 560;
    const MARGIN: f64 = 12.0;
    let [core, _, edge, forwarder] = COLOURS;
    let page = SVGBackend::new(path, (SIDE, SIDE + 30)).into_drawing_area();
    page.fill(&WHITE)?;
    let (plane, legend) = page.split_vertically(SIDE);
    let scale =
        (f64::from(SIDE) - 2.0 * MARGIN) / maximum(nodes.iter().flat_map(|node| node.position));
    let point =
        |node: usize| nodes[node].position.map(|seconds| (MARGIN + seconds * scale) as i32).into();
    let is_forwarder = |node| nodes.iter().any(|other| other.parent == Some(node));

    for (node, TreeNode { parent, .. }) in nodes.iter().enumerate() {
        let Some(parent) = *parent else { continue };
        let (shade, width) = match nodes[parent].parent {
            None => (1.0, 3),
            Some(_) if is_forwarder(node) => (0.8, 1),
            Some(_) => (0.25, 1),
        };
        plane.draw(&PathElement::new(
            [point(node), point(parent)],
            edge.mix(shade).stroke_width(width),
        ))?;
    }
    let kinds = [("core", core, 7), ("forwarder", forwarder, 3), ("leaf", RGBColor(90, 90, 90), 2)];
    for node in (0..nodes.len()).rev() {
        let (_, colour, radius) =
            kinds[if node == 0 { 0 } else { 2 - usize::from(is_forwarder(node)) }];
        plane.draw(&Circle::new(point(node), radius, colour.filled()))?;
    }
    for (column, (name, colour, radius)) in (0..).zip(kinds) {
        legend.draw(&Circle::new((160 + 100 * column, 12), radius, colour.filled()))?;
        legend.draw(&Text::new(name, (172 + 100 * column, 7), (FONT, 15)))?;
    }
    legend.draw(&Text::new(format!("{} peers", nodes.len()), (12, 7), (FONT, 15)))?;
    Ok(page.present()?)
}
