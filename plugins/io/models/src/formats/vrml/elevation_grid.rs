//! Converts VRML's `ElevationGrid` node to the points and faces of a face set.

use super::face_set::IndexedGeometry;
use super::graph::NodeInstance;
use madake_module::Result;

pub(super) fn polygons(grid: &NodeInstance) -> Result<IndexedGeometry<'static>> {
    let columns = grid.number("xDimension", 0.0)? as usize;
    let rows = grid.number("zDimension", 0.0)? as usize;
    let x_spacing = grid.number("xSpacing", 1.0)?;
    let z_spacing = grid.number("zSpacing", 1.0)?;
    let heights = grid.numbers("height").get(..columns.saturating_mul(rows));
    let heights =
        heights.ok_or_else(|| grid.error_at_line("an ElevationGrid with too few heights"))?;
    let mut polygons = IndexedGeometry::default();
    for (nth, height) in heights.iter().enumerate() {
        let [column, row] = [nth % columns, nth / columns].map(|number| number as f64);
        polygons.points.to_mut().push([column * x_spacing, *height, row * z_spacing]);
        polygons.default_uvs.push([column / (columns - 1) as f64, row / (rows - 1) as f64]);
        if column > 0.0 && row > 0.0 {
            let behind = nth - columns;
            polygons.add_face([behind - 1, nth - 1, nth, behind]);
        }
    }
    Ok(polygons)
}
