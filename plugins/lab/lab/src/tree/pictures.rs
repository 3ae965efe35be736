//! The largest tree, and the costs against the number of peers.

use super::crowd::{Costs, Shape};
use super::{Case, Layout};
use crate::numbers::most;
use crate::plots::{self, Axis, COLOURS, Curve, FONT, Scale};
use clap::ValueEnum;
use plotters::prelude::*;
use std::{error::Error, path::Path};

const DECADES: Scale = Scale::Logarithmic { foot: 1.0 };

pub(super) fn draw(folder: &Path, cases: &[Case]) -> Result<(), Box<dyn Error>> {
    let plot = |file: &str, title: &str, up: Axis, value: fn(&Costs) -> f64| {
        let curve = |(layout, colour): (&Layout, _)| {
            let of_layout = cases.iter().filter(|case| case.layout == *layout);
            let points = of_layout.map(|case| (case.peers.into(), value(&case.costs))).collect();
            Curve { name: layout.name().into(), colour, points }
        };
        let curves = Layout::value_variants().iter().zip(COLOURS).map(curve);
        let curves: Vec<_> = curves.filter(|curve| !curve.points.is_empty()).collect();
        let across = Axis { name: "peers", unit: "", scale: DECADES };
        plots::draw(&folder.join(file), title, [across, up], &curves)
    };
    let packets = Axis { name: "packets", unit: "", scale: DECADES };
    plot("packets.svg", "What the busiest peer sends for an update", packets, |it| it.busiest)?;
    let delay = Axis { name: "milliseconds", unit: "", scale: Scale::Linear };
    plot("delay.svg", "The worst delay between two peers", delay, |it| it.worst_delay * 1e3)?;
    let largest =
        cases.iter().filter_map(|case| case.shape.as_ref()).max_by_key(|it| it.nodes.len());
    largest.map_or(Ok(()), |shape| draw_tree(&folder.join("tree.svg"), shape))
}

fn draw_tree(path: &Path, Shape { nodes, .. }: &Shape) -> Result<(), Box<dyn Error>> {
    const SIDE: u32 = 560;
    const MARGIN: f64 = 12.0;
    let [core, _, edge, forwarder] = COLOURS;
    let page = SVGBackend::new(path, (SIDE, SIDE + 30)).into_drawing_area();
    page.fill(&WHITE)?;
    let (plane, key) = page.split_vertically(SIDE);
    let scale = (f64::from(SIDE) - 2.0 * MARGIN) / most(nodes.iter().flat_map(|(place, _)| *place));
    let point = |node: usize| nodes[node].0.map(|it| (MARGIN + it * scale) as i32).into();
    let is_forwarder = |node| nodes.iter().any(|(_, parent)| *parent == Some(node));

    for (node, parent) in
        (0..).zip(nodes).filter_map(|(node, (_, parent))| Some((node, (*parent)?)))
    {
        let (shade, width) = match nodes[parent].1 {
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
        key.draw(&Circle::new((160 + 100 * column, 12), radius, colour.filled()))?;
        key.draw(&Text::new(name, (172 + 100 * column, 7), (FONT, 15)))?;
    }
    key.draw(&Text::new(format!("{} peers", nodes.len()), (12, 7), (FONT, 15)))?;
    Ok(page.present()?)
}
