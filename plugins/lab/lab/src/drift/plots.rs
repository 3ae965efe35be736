//! The results as pictures.

use super::{Case, Roles, track::Drift};
use madake_world::asa::Method;
use plotters::prelude::*;
use std::{error::Error, path::Path};

/// Okabe and Ito's, which the colour-blind can tell apart: for each method, and for the dissertation.
const COLOURS: [RGBColor; 4] =
    [RGBColor(213, 94, 0), RGBColor(230, 159, 0), RGBColor(0, 114, 178), RGBColor(0, 158, 115)];
const PUBLISHED: RGBColor = RGBColor(90, 90, 90);
/// The dissertation's mean drift at 100°/s with two and six peers (6.1.3 and 6.2.2).
const PUBLISHED_SPEED: u16 = 100;
const PUBLISHED_DRIFT: [(Roles, [(f64, f64); 2]); 2] =
    [(Roles::Passive, [(2.0, 2.83), (6.0, 3.17)]), (Roles::Active, [(2.0, 3.2), (6.0, 3.7)])];
/// In degrees: the foot of the logarithmic axis.
const LEAST_DRIFT: f64 = 1e-3;
const FONT: &str = "sans-serif";

type Points = Vec<(f64, f64)>;

struct Curve {
    name: String,
    colour: RGBColor,
    points: Points,
}

/// Each plot varies one thing, from the fewest peers at the highest speed.
pub(super) fn draw(folder: &Path, results: &[(Case, Drift)]) -> Result<(), Box<dyn Error>> {
    let Some((Case { roles, peers, .. }, _)) = results.first() else { return Ok(()) };
    let speed = results.iter().map(|(case, _)| case.degrees_per_second).max().unwrap_or(0);
    let curves = |points: &dyn Fn(&Case, &Drift) -> Points| {
        let curve = |(method, colour): (Method, _)| {
            let of_method = results.iter().filter(|(case, _)| case.method == method);
            Curve {
                name: method.to_string(),
                colour,
                points: of_method.flat_map(|(case, drift)| points(case, drift)).collect(),
            }
        };
        Method::ALL
            .into_iter()
            .zip(COLOURS)
            .map(curve)
            .filter(|curve| !curve.points.is_empty())
            .collect::<Vec<_>>()
    };
    let is_fewest = |case: &Case| (case.roles, case.peers) == (*roles, *peers);
    let only_if = |is_wanted: bool, point| Vec::from_iter(is_wanted.then_some(point));

    let by_action = curves(&|case, drift| {
        let points = (1..).map(f64::from).zip(drift.by_action.iter().copied());
        points.filter(|_| is_fewest(case) && case.degrees_per_second == speed).collect()
    });
    plot(
        &folder.join("actions.svg"),
        &format!("Before each action: {peers} peers, {speed}°/s"),
        "action",
        &by_action,
    )?;
    let by_speed = curves(&|case, drift| {
        only_if(is_fewest(case), (case.degrees_per_second.into(), drift.over_time))
    });
    plot(
        &folder.join("speeds.svg"),
        &format!("Averaged over time: {peers} peers"),
        "degrees a second",
        &by_speed,
    )?;
    for (roles, published) in PUBLISHED_DRIFT
        .into_iter()
        .filter(|(roles, _)| results.iter().any(|(case, _)| case.roles == *roles))
    {
        let mut by_peers = curves(&|case, drift| {
            only_if(
                case.roles == roles && case.degrees_per_second == speed,
                (case.peers.into(), drift.before_actions()),
            )
        });
        by_peers.extend((speed == PUBLISHED_SPEED).then(|| Curve {
            name: "published".into(),
            colour: PUBLISHED,
            points: published.into(),
        }));
        let title = format!("Before actions: {} peers, {speed}°/s", roles.name());
        plot(&folder.join(format!("{}.svg", roles.name())), &title, "peers in all", &by_peers)?;
    }
    Ok(())
}

fn plot(path: &Path, title: &str, across: &str, curves: &[Curve]) -> Result<(), Box<dyn Error>> {
    let shown = |&(x, degrees): &(f64, f64)| (x, degrees.max(LEAST_DRIFT));
    let points = || curves.iter().flat_map(|curve| &curve.points).map(shown);
    let span = |values: &mut dyn Iterator<Item = f64>| {
        values.fold((f64::MAX, f64::MIN), |(low, high), it| (low.min(it), high.max(it)))
    };
    let ((left, right), (low, high)) =
        (span(&mut points().map(|it| it.0)), span(&mut points().map(|it| it.1)));
    let (margin, decade) = (((right - left) / 40.0).max(0.2), |power: f64| 10_f64.powf(power));

    let page = SVGBackend::new(path, (520, 320)).into_drawing_area();
    page.fill(&WHITE)?;
    let (graph, key) = page.split_horizontally(420);
    let mut chart = ChartBuilder::on(&graph)
        .caption(title, (FONT, 18))
        .margin(8)
        .x_label_area_size(40)
        .y_label_area_size(56)
        .build_cartesian_2d(
            left - margin..right + margin,
            (decade(low.log10().floor())..decade(high.log10().floor() + 1.0)).log_scale(),
        )?;
    chart
        .configure_mesh()
        .max_light_lines(0)
        .bold_line_style(BLACK.mix(0.12))
        .label_style((FONT, 15))
        .x_labels(6)
        .x_label_formatter(&|x| if x.fract() == 0.0 { x.to_string() } else { String::new() })
        .y_label_formatter(&|degrees| format!("{}°", *degrees as f32))
        .x_desc(across)
        .y_desc("drift")
        .draw()?;
    for (row, Curve { name, colour, points }) in (0..).zip(curves) {
        chart.draw_series(
            LineSeries::new(points.iter().map(shown), colour.filled().stroke_width(2))
                .point_size(if points.len() > 10 { 0 } else { 3 }),
        )?;
        let height = 50 + 22 * row;
        key.draw(&PathElement::new([(0, height + 5), (18, height + 5)], colour.stroke_width(3)))?;
        key.draw(&Text::new(name.as_str(), (24, height), (FONT, 15)))?;
    }
    Ok(page.present()?)
}
