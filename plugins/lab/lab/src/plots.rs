//! Draws line plots as SVG files.

use plotters::prelude::*;
use std::{error::Error, ops::Range, path::Path};

/// Four colours of the Okabe-Ito palette, which colour-blind readers can tell apart.
pub(crate) const COLOURS: [RGBColor; 4] =
    [RGBColor(213, 94, 0), RGBColor(230, 159, 0), RGBColor(0, 114, 178), RGBColor(0, 158, 115)];
pub(crate) const FONT: &str = "sans-serif";

pub(crate) type Points = Vec<(f64, f64)>;

pub(crate) struct Curve {
    pub(crate) name: String,
    pub(crate) colour: RGBColor,
    pub(crate) points: Points,
}

#[derive(Clone, Copy)]
pub(crate) enum AxisScale {
    Linear,
    /// A logarithmic scale that spans whole decades. Values below `minimum` are drawn at `minimum`.
    Logarithmic {
        minimum: f64,
    },
}

#[derive(Clone, Copy)]
pub(crate) struct PlotAxis<'a> {
    pub(crate) name: &'a str,
    pub(crate) unit: &'a str,
    pub(crate) scale: AxisScale,
}

impl PlotAxis<'_> {
    /// Converts a value to its coordinate along the axis.
    fn place(self, value: f64) -> f64 {
        match self.scale {
            AxisScale::Linear => value,
            AxisScale::Logarithmic { minimum } => value.max(minimum).log10(),
        }
    }

    /// The range of coordinates that shows all of `places` with a margin, and roughly how many
    /// ticks to draw.
    fn range_and_ticks(self, places: impl Iterator<Item = f64>) -> (Range<f64>, usize) {
        let (low, high) = places
            .fold((f64::MAX, f64::MIN), |(low, high), place| (low.min(place), high.max(place)));
        let (low, high, ticks) = match self.scale {
            AxisScale::Linear => (low, high, 6.0),
            AxisScale::Logarithmic { .. } => {
                (low.floor(), high.ceil(), high.ceil() - low.floor() + 2.0)
            }
        };
        let margin = ((high - low) / 25.0).max(0.1);
        (low - margin..high + margin, ticks as usize)
    }

    /// The label of the tick at coordinate `place`. Only whole coordinates are labelled.
    fn label(self, place: f64) -> String {
        match self.scale {
            _ if place.fract() != 0.0 => String::new(),
            AxisScale::Linear => format!("{place}{}", self.unit),
            AxisScale::Logarithmic { .. } => format!("{}{}", 10_f64.powf(place) as f32, self.unit),
        }
    }
}

/// Writes a plot of `curves`, with a legend, to the SVG file `path`.
pub(crate) fn draw(
    path: &Path,
    title: &str,
    [x_axis, y_axis]: [PlotAxis; 2],
    curves: &[Curve],
) -> Result<(), Box<dyn Error>> {
    let shown = |&(x, y): &(f64, f64)| (x_axis.place(x), y_axis.place(y));
    let points = || curves.iter().flat_map(|curve| &curve.points).map(shown);
    let (width, columns) = x_axis.range_and_ticks(points().map(|(x, _)| x));
    let (height, rows) = y_axis.range_and_ticks(points().map(|(_, y)| y));

    let page = SVGBackend::new(path, (520, 320)).into_drawing_area();
    page.fill(&WHITE)?;
    let (graph, legend) = page.split_horizontally(420);
    let mut chart = ChartBuilder::on(&graph)
        .caption(title, (FONT, 18))
        .margin(8)
        .x_label_area_size(40)
        .y_label_area_size(64)
        .build_cartesian_2d(width, height)?;
    chart
        .configure_mesh()
        .max_light_lines(0)
        .bold_line_style(BLACK.mix(0.12))
        .label_style((FONT, 15))
        .x_labels(columns)
        .y_labels(rows)
        .x_label_formatter(&|place| x_axis.label(*place))
        .y_label_formatter(&|place| y_axis.label(*place))
        .x_desc(x_axis.name)
        .y_desc(y_axis.name)
        .draw()?;
    for (row, Curve { name, colour, points }) in (0..).zip(curves) {
        chart.draw_series(
            LineSeries::new(points.iter().map(shown), colour.filled().stroke_width(2))
                .point_size(if points.len() > 10 { 0 } else { 3 }),
        )?;
        let height = 50 + 22 * row;
        legend
            .draw(&PathElement::new([(0, height + 5), (18, height + 5)], colour.stroke_width(3)))?;
        legend.draw(&Text::new(name.as_str(), (24, height), (FONT, 15)))?;
    }
    Ok(page.present()?)
}
