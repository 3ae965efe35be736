//! Draws maps of the avatars' final positions, coloured by server.

use super::{scenario::WorldSize, tables::TableRow};
use crate::plots::FONT;
use plotters::prelude::*;
use std::{error::Error, path::Path};

/// The width and height of one map, in pixels.
const SIDE: u32 = 250;
/// The height of a map's caption, in pixels.
const CAPTION: u32 = 22;

/// Draws the maps of one world size, with a row for each movement pattern and a column for each
/// distribution.
pub(super) fn draw(
    path: &Path,
    size: WorldSize,
    cases: &[&TableRow],
) -> Result<(), Box<dyn Error>> {
    let page =
        SVGBackend::new(path, (3 * SIDE, 3 * (SIDE + CAPTION) + CAPTION)).into_drawing_area();
    page.fill(&WHITE)?;
    let (maps, key) = page.split_vertically(3 * (SIDE + CAPTION));
    for (panel, case) in maps.split_evenly((3, 3)).iter().zip(cases) {
        let (caption, map) = panel.split_vertically(CAPTION);
        caption.draw(&Text::new(case.kind.to_string(), (8, 6), (FONT, 15)))?;
        map.draw(&Rectangle::new([(4, 0), (SIDE as i32 - 4, SIDE as i32 - 8)], BLACK.mix(0.2)))?;
        let ours = &case.grasp;
        for ((place, server), is_late) in case.places.iter().zip(&ours.servers).zip(&ours.lacks_qos)
        {
            let [x, y] = place.map(|share| (share.clamp(0.0, 1.0) * f64::from(SIDE - 16)) as i32);
            let colour = HSLColor(
                *server as f64 / size.servers as f64,
                0.8,
                0.35 + 0.15 * (server % 2) as f64,
            );
            map.draw(&Circle::new(
                (x + 8, y + 4),
                2,
                if *is_late { colour.stroke_width(1) } else { colour.filled() },
            ))?;
        }
    }
    let legend = format!(
        "{} after the last move, with GRASP. A colour is a server, and a hollow dot lacks QoS.",
        size.name
    );
    key.draw(&Text::new(legend, (8, 2), (FONT, 15)))?;
    Ok(page.present()?)
}
