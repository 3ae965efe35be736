//! Tells a label map from a scan, and makes a closed, smooth surface of each of its labels.

use madake_module::Result;
use madake_voxels::{Geometry, Intensity, Scan, Surface, allocate_voxels, isosurface};
use madake_world::scans::Segment;
use std::collections::BTreeMap;

const MAX_SEGMENTS: usize = 500;
/// The most triangles of all the segments together.
const MAX_TRIANGLES: usize = 40_000_000;
const MAX_NAME_CHARACTERS: usize = 40;
/// The highest label of a file that does not declare itself a label map. A scan has higher values.
const MAX_UNDECLARED_LABEL: i16 = 127;
const PALETTE: [[f32; 3]; 8] = [
    [0.5, 0.68, 0.5],
    [0.95, 0.84, 0.57],
    [0.85, 0.4, 0.31],
    [0.44, 0.72, 0.82],
    [0.66, 0.47, 0.85],
    [0.95, 0.68, 0.25],
    [0.9, 0.55, 0.7],
    [0.32, 0.5, 0.9],
];

/// A segment as a file's header lists it.
pub(crate) struct NamedSegment {
    pub(crate) layer: usize,
    pub(crate) label: i64,
    pub(crate) name: String,
    pub(crate) colour: Option<[f32; 3]>,
}

/// What a file says of being a label map.
#[derive(Default)]
pub(crate) struct LabelHints {
    /// Whether it is surely a scan, as a DICOM series is.
    pub(crate) is_denied: bool,
    pub(crate) is_declared: bool,
    /// Whether its name has a word such as "label".
    pub(crate) is_suggested: bool,
    pub(crate) segments: Vec<NamedSegment>,
}

/// The lowest and the highest indices of a label's voxels.
type Extent = [[usize; 3]; 2];

impl LabelHints {
    pub(crate) fn note_file_name(&mut self, name: &str) {
        let name = name.to_lowercase();
        self.is_suggested = ["seg", "label", "mask"].iter().any(|word| name.contains(word));
    }

    /// An undeclared label map has whole numbers from 0. They are few, and either the file's name
    /// suggests labels, or they are small and mostly consecutive and form regions.
    pub(crate) fn is_label_map(&self, scan: &Scan) -> bool {
        let Intensity { slope, intercept, range, .. } = scan.intensity;
        if self.is_declared || self.is_denied || slope != 1.0 || intercept != 0.0 || range[0] != 0.0
        {
            return self.is_declared;
        }
        let mut is_used = vec![false; 1 << 16];
        for voxel in &scan.voxels {
            is_used[usize::from(*voxel as u16)] = true;
        }
        let labels = is_used.iter().filter(|is_used| **is_used).count() - 1;
        let highest = is_used.iter().rposition(|is_used| *is_used).unwrap_or(0);
        let most = MAX_UNDECLARED_LABEL as usize;
        labels > 0
            && labels <= most
            && (self.is_suggested || highest <= most.min(2 * labels) && forms_regions(scan))
    }
}

/// Whether most voxels that are not 0 equal the next one, which in an image they do not.
fn forms_regions(scan: &Scan) -> bool {
    let labelled = scan.voxels.array_windows().filter(|[voxel, _]| *voxel != 0);
    labelled.map(|[voxel, next]| if voxel == next { 1_i64 } else { -1 }).sum::<i64>() > 0
}

pub(crate) fn segments(layers: &[Scan], hints: &LabelHints) -> Result<Vec<Segment>> {
    let mut segments = Vec::new();
    let mut triangles = 0;
    for (layer, scan) in layers.iter().enumerate() {
        // Such labels were rounded to 16 bits as they were read, so some may have merged.
        if scan.intensity.slope > 1.0 {
            return Err("its labels span over 65,536 numbers; number them from 1".into());
        }
        let extents = extents(scan);
        if segments.len() + extents.len() > MAX_SEGMENTS {
            return Err(
                format!("it has over {MAX_SEGMENTS} labels; save those that you need").into()
            );
        }
        for (stored, extent) in extents {
            let label = scan.intensity.value(stored.into()).round() as i64;
            let named =
                hints.segments.iter().find(|named| (named.layer, named.label) == (layer, label));
            let name = named.map(|named| named.name.as_str()).filter(|name| !name.is_empty());
            let colour = named.and_then(|named| named.colour);
            let colour =
                colour.filter(|colour| colour.iter().all(|part| (0.0..=1.0).contains(part)));
            let [red, green, blue] = colour.unwrap_or(PALETTE[segments.len() % PALETTE.len()]);
            let name = name.map_or(format!("label-{label}"), |name| {
                name.chars()
                    .filter(|letter| !letter.is_control())
                    .take(MAX_NAME_CHARACTERS)
                    .collect()
            });
            let mut surface = surface_of(scan, stored, extent)?;
            triangles += surface.triangles.len();
            if triangles > MAX_TRIANGLES {
                return Err(
                    "its labels have over 40 million triangles; save those that you need".into()
                );
            }
            surface.smooth();
            let model = surface.to_model();
            segments.push(Segment { name: name.into(), colour: [red, green, blue, 1.0], model });
        }
    }
    if segments.is_empty() {
        return Err("it is a label map in which nothing is labelled".into());
    }
    Ok(segments)
}

/// The extent of each stored number but the background's.
fn extents(scan: &Scan) -> BTreeMap<i16, Extent> {
    let [columns, rows, _] = scan.geometry.size();
    let mut extents = BTreeMap::new();
    for (line, voxels) in scan.voxels.chunks(columns).enumerate() {
        let mut column = 0;
        for run in voxels.chunk_by(|a, b| a == b) {
            let [first, last] =
                [column, column + run.len() - 1].map(|column| [column, line % rows, line / rows]);
            column += run.len();
            if scan.intensity.value(run[0].into()).round() != 0.0 {
                let [min, max] = extents.entry(run[0]).or_insert([first, last]);
                *min = [0, 1, 2].map(|axis| min[axis].min(first[axis]));
                *max = [0, 1, 2].map(|axis| max[axis].max(last[axis]));
            }
        }
    }
    extents
}

/// The slices of a label map are evenly spaced. A border of background closes the surface.
fn surface_of(scan: &Scan, stored: i16, [min, max]: Extent) -> Result<Surface> {
    let geometry = &scan.geometry;
    let [across, down] = geometry.steps();
    let deep = geometry.origins()[1] - geometry.origins()[0];
    let size = [0, 1, 2].map(|axis| max[axis] - min[axis] + 3);
    let first = geometry.position([min[0] as f64 - 1.0, min[1] as f64 - 1.0], min[2]) - deep;
    let mut voxels = allocate_voxels(size)?;
    for slice in min[2]..=max[2] {
        for row in min[1]..=max[1] {
            let source = &scan.slice(slice)[row * geometry.size()[0]..][min[0]..=max[0]];
            let start = ((slice - min[2] + 1) * size[1] + row - min[1] + 1) * size[0] + 1;
            for (voxel, label) in voxels[start..].iter_mut().zip(source) {
                *voxel = (*label == stored).into();
            }
        }
    }
    let mask = Scan {
        geometry: Geometry::regular(size, [across, down, deep], first)?,
        intensity: Intensity { slope: 1.0, intercept: 0.0, ..scan.intensity },
        voxels,
    };
    isosurface(&mask, 0.5)
}
