//! Draws the plots of `lab drift`: drift against the action's number, the speed and the number of
//! peers.

use super::case::{Activity, DriftCase};
use super::track::Drift;
use crate::plots::{self, AxisScale, COLOURS, Curve, PlotAxis, Points};
use madake_world::asa::Method;
use plotters::style::RGBColor;
use std::{error::Error, path::Path};

const PUBLISHED_COLOUR: RGBColor = RGBColor(90, 90, 90);
/// The speed of the dissertation's published figures, in degrees a second.
const PUBLISHED_SPEED: u16 = 100;
/// The dissertation's mean drift in degrees with two and with six peers (sections 6.1.3 and 6.2.2).
const PUBLISHED_DRIFT: [(Activity, [(f64, f64); 2]); 2] =
    [(Activity::Passive, [(2.0, 2.83), (6.0, 3.17)]), (Activity::Active, [(2.0, 3.2), (6.0, 3.7)])];
/// The lower end of the logarithmic drift axis.
const MIN_PLOTTED_DEGREES: f64 = 1e-3;

/// Draws every plot into `folder`. Each varies one parameter, starting from the fewest peers and
/// the highest speed.
pub(super) fn draw(folder: &Path, results: &[(DriftCase, Drift)]) -> Result<(), Box<dyn Error>> {
    let Some((DriftCase { roles, peers, .. }, _)) = results.first() else { return Ok(()) };
    let speed = results.iter().map(|(case, _)| case.degrees_per_second).max().unwrap_or(0);
    let curves = |points: &dyn Fn(&DriftCase, &Drift) -> Points| {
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
    let is_fewest = |case: &DriftCase| (case.roles, case.peers) == (*roles, *peers);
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
        if speed == PUBLISHED_SPEED {
            by_peers.push(Curve {
                name: "published".into(),
                colour: PUBLISHED_COLOUR,
                points: published.into(),
            });
        }
        let title = format!("Before actions: {} peers, {speed}°/s", roles.name());
        plot(&folder.join(format!("{}.svg", roles.name())), &title, "peers in all", &by_peers)?;
    }
    Ok(())
}

fn plot(path: &Path, title: &str, x_name: &str, curves: &[Curve]) -> Result<(), Box<dyn Error>> {
    let y_axis = PlotAxis {
        name: "drift",
        unit: "°",
        scale: AxisScale::Logarithmic { minimum: MIN_PLOTTED_DEGREES },
    };
    plots::draw(
        path,
        title,
        [PlotAxis { name: x_name, unit: "", scale: AxisScale::Linear }, y_axis],
        curves,
    )
}
