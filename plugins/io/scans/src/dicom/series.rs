//! Sorts frames into volumes, and checks that no slice of one is missing or doubled.

use super::{file_set::FileSet, frames::Frame};
use madake_module::Result;
use madake_voxels::Geometry;
use madake_world::scans::Modality;
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// Two slices are at one position if they are no further apart than this, in millimetres.
const SAME_POSITION: f64 = 0.005;
/// Two frames are of one orientation and pixel size if their steps differ by less than this share.
const SAME_STEP: f64 = 1e-3;
/// A gap that is this many times as wide as the gaps beside it may be a missing slice's.
const WIDE_GAP: f64 = 1.7;
/// Two gaps are alike if the wider is less than this many times the other.
const LIKE_GAP: f64 = 1.1;
/// A gap is compared with the narrowest of this many on each side, since those may lack slices too.
const GAPS_BESIDE: usize = 3;
/// Phases are separate volumes if together they cover their series this many times.
const MIN_PHASE_COVERAGE: f64 = 1.1;

/// Parallel frames of one series and one size, in the order of their positions.
pub(super) struct FrameSeries {
    pub(super) frames: Vec<Frame>,
    /// The file of a frame that belongs to the same series, and fits no volume.
    pub(super) stray: Option<usize>,
}

fn belong_together(one: &Frame, other: &Frame) -> bool {
    let is_alike = |axis: usize| {
        (one.steps[axis] - other.steps[axis]).norm() < SAME_STEP * one.steps[axis].norm()
    };
    one.size == other.size && is_alike(0) && is_alike(1)
}

/// The volumes among `frames`, the largest first.
pub(super) fn volumes(frames: Vec<Frame>) -> Vec<FrameSeries> {
    let mut by_uid = BTreeMap::<String, Vec<Vec<Frame>>>::new();
    for frame in frames {
        let groups = by_uid.entry(frame.series_uid.clone()).or_default();
        match groups.iter_mut().find(|group| belong_together(&group[0], &frame)) {
            Some(group) => group.push(frame),
            None => groups.push(vec![frame]),
        }
    }
    let mut volumes = Vec::new();
    for groups in by_uid.into_values() {
        let all = groups.into_iter().map(FrameSeries::sorted).flat_map(FrameSeries::phases);
        let (whole, flat): (Vec<_>, Vec<_>) =
            all.partition(|series| series.depth() > SAME_POSITION);
        let stray = flat.first().map(|series| series.frames[0].file);
        volumes.extend(whole.into_iter().map(|series| FrameSeries { stray, ..series }));
    }
    volumes.sort_by_key(|series| {
        let [columns, rows] = series.frames[0].size.map(|side| side as u128);
        (Reverse(columns * rows * series.frames.len() as u128), series.frames[0].file)
    });
    volumes
}

impl FrameSeries {
    fn sorted(mut frames: Vec<Frame>) -> Self {
        let normal = frames[0].steps[0].cross(&frames[0].steps[1]);
        frames
            .sort_by(|a, b| normal.dot(&a.origin.coords).total_cmp(&normal.dot(&b.origin.coords)));
        Self { frames, stray: None }
    }

    fn gaps(&self) -> Vec<f64> {
        let [across, down] = self.frames[0].steps;
        let normal = across.cross(&down).normalize();
        self.frames
            .array_windows()
            .map(|[this, next]| normal.dot(&(next.origin - this.origin)))
            .collect()
    }

    fn depth(&self) -> f64 {
        self.gaps().iter().sum()
    }

    /// Divides a series that covers the same region several times, as with two phases of contrast. The
    /// acquisitions of one volume follow each other, or in an MR lie between each other.
    fn phases(self) -> Vec<Self> {
        let depth = self.depth();
        let doubled = self.gaps().iter().filter(|gap| **gap <= SAME_POSITION).count();
        let may_interleave = doubled == 0 && self.frames[0].modality == Some(Modality::Mr);
        let mut phases = BTreeMap::<_, Vec<Frame>>::new();
        for frame in self.frames {
            phases.entry(frame.phase.clone()).or_default().push(frame);
        }
        let phases = Vec::from_iter(phases.into_values().map(Self::sorted));
        let covered: f64 = phases.iter().map(Self::depth).sum();
        if covered > MIN_PHASE_COVERAGE * depth && !may_interleave {
            return phases;
        }
        vec![Self::sorted(phases.into_iter().flat_map(|phase| phase.frames).collect())]
    }

    pub(super) fn summary(&self) -> String {
        let Frame { modality, size: [columns, rows], .. } = self.frames[0];
        let kind = modality.map_or("image", |modality| modality.name());
        format!("{kind}, {columns} × {rows} × {}", self.frames.len())
    }

    pub(super) fn geometry(&self) -> Result<Geometry> {
        let origins = self.frames.iter().map(|frame| frame.origin).collect();
        Geometry::new(self.frames[0].size, self.frames[0].steps, origins)
    }

    /// The steps from each instance number to the next, if all the frames are numbered in one direction.
    fn number_steps(&self) -> Option<Vec<u64>> {
        let numbers = self.frames.iter().map(|frame| frame.number).collect::<Option<Vec<_>>>()?;
        let is_ordered = numbers.is_sorted_by(|a, b| a < b) || numbers.is_sorted_by(|a, b| a > b);
        is_ordered.then(|| numbers.array_windows().map(|[a, b]| a.abs_diff(*b)).collect())
    }

    /// Fails if a slice is doubled, or surely missing. Returns a warning if one may be missing.
    ///
    /// Slices may be unevenly spaced on purpose, so a wide gap is proof only if the instance numbers jump
    /// there, or if the other gaps are even.
    pub(super) fn check_slices(&self, files: &FileSet) -> Result<Option<String>> {
        let gaps = self.gaps();
        let around = |nth: usize| {
            let [one, other] = [nth, nth + 1].map(|nth| &self.frames[nth]);
            if one.file == other.file {
                format!("frames {} and {}", one.index + 1, other.index + 1)
            } else {
                format!("{} and {}", files.name(one.file), files.name(other.file))
            }
        };
        if let Some(nth) = gaps.iter().position(|gap| *gap <= SAME_POSITION) {
            return Err(format!(
                "a slice is doubled: {} are at one position; remove one, or export the series again",
                around(nth)
            )
            .into());
        }
        let mut sorted = gaps.clone();
        sorted.sort_by(f64::total_cmp);
        let usual_gap = sorted[(sorted.len() - 1) / 2];
        let is_usual = |gap: &&f64| gap.max(usual_gap) < LIKE_GAP * gap.min(usual_gap);
        let is_even = gaps.iter().filter(is_usual).count() >= (gaps.len() * 3 / 4).max(2);
        let number_steps = self.number_steps();
        let usual_step = number_steps.iter().flatten().min();

        let mut warning = None;
        for (nth, gap) in gaps.iter().enumerate() {
            let sides = [&gaps[nth.saturating_sub(GAPS_BESIDE)..nth], &gaps[nth + 1..]];
            let beside = sides
                .iter()
                .filter_map(|side| side.iter().copied().take(GAPS_BESIDE).reduce(f64::min));
            let is_wide = beside.reduce(f64::max).is_some_and(|usual| *gap > WIDE_GAP * usual);
            let has_jump = number_steps.as_ref().is_some_and(|steps| steps.get(nth) > usual_step);
            let is_missing = has_jump && *gap > LIKE_GAP * sorted[0] || is_wide && is_even;
            if is_missing {
                return Err(format!(
                    "a slice is missing between {}, which are {gap:.2} mm apart; copy or export the whole series again",
                    around(nth)
                )
                .into());
            } else if is_wide {
                warning = warning.or(Some(format!(
                    "{} are {gap:.2} mm apart, which is more than the slices around them; if a slice is missing there, export the series again",
                    around(nth)
                )));
            }
        }
        Ok(warning)
    }
}
