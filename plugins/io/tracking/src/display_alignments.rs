//! The steps of a see-through display's calibration: where each cross is, and when an eye is done.

use crate::solvers::Point;
use crate::spaam::{self, Alignment, AlignmentError};
use madake_kit::{CalibratedEye, Cross, DisplayLayout};
use madake_module::Result;
use serde::{Deserialize, Serialize};

/// The crosses form a grid, which leaves the middle of the image free for the instruction.
const COLUMNS: [f64; 5] = [-0.85, -0.425, 0.0, 0.425, 0.85];
const ROWS: [f64; 4] = [0.8, 0.3, -0.3, -0.8];
const ALIGNMENTS_PER_EYE: usize = COLUMNS.len() * ROWS.len();
/// An alignment that the fit misses by more than this many metres is a mistake, and is asked for again.
const MAX_ALIGNMENT_ERROR: f64 = 0.005;
/// How many alignments of one eye are asked for again, before the calibration is refused.
const MAX_RETAKES: usize = 5;
const INCONSISTENT: &str = "the alignments do not fit each other; keep the display from slipping on your head, and use a calibrated tip";

/// One eye's result, with its RMS residual.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct EyeCalibration {
    /// In metres, across the line of sight at the aligned points.
    pub(crate) residual: f64,
    pub(crate) residual_pixels: f64,
    pub(crate) eye: CalibratedEye,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct DisplayCalibration {
    /// The calibration holds only for a window with this layout.
    pub(crate) layout: DisplayLayout,
    /// The left eye and then the right, or the only one.
    pub(crate) eyes: Vec<EyeCalibration>,
}

impl DisplayCalibration {
    pub(crate) fn is_valid(&self) -> bool {
        self.eyes.len() == self.layout.eye_count()
            && self.eyes.iter().all(|result| result.eye.is_valid())
    }

    /// The greater of the eyes' residuals, in metres.
    pub(crate) fn residual(&self) -> f64 {
        self.eyes.iter().map(|eye| eye.residual).fold(0.0, f64::max)
    }
}

pub(crate) struct DisplayAlignments {
    /// The eyes that are done.
    finished: DisplayCalibration,
    /// The present eye's alignments.
    alignments: Vec<Alignment>,
    /// The index of the cross that is shown.
    index: usize,
    retakes: usize,
}

impl DisplayAlignments {
    pub(crate) fn new(layout: DisplayLayout) -> Self {
        Self {
            finished: DisplayCalibration { layout, eyes: Vec::new() },
            alignments: Vec::new(),
            index: 0,
            retakes: 0,
        }
    }

    pub(crate) fn layout(&self) -> DisplayLayout {
        self.finished.layout
    }

    pub(crate) fn cross(&self) -> Cross {
        let place = [COLUMNS[self.index % COLUMNS.len()], ROWS[self.index / COLUMNS.len()]];
        Cross { eye: self.finished.eyes.len() as u32, place }
    }

    /// Tells the user how to line up the cross with `target`.
    pub(crate) fn instruction(&self, target: &str) -> String {
        let again = if self.retakes > 0 { "This one does not fit the others. " } else { "" };
        let eye = match (self.layout().is_stereo, self.cross().eye) {
            (false, _) => "one eye",
            (true, 0) => "your left eye",
            (true, _) => "your right eye",
        };
        let distance = if self.index.is_multiple_of(2) {
            "at arm's length"
        } else {
            "at half an arm's length"
        };
        let number = self.index + 1;
        format!(
            "{again}With {eye} alone, line up the cross with {target}, {distance} ({number} of {ALIGNMENTS_PER_EYE})"
        )
    }

    /// Takes the point that the user has lined up with the cross. Returns the calibration once it is complete.
    pub(crate) fn add(&mut self, point: Point) -> Result<Option<DisplayCalibration>> {
        let alignment = Alignment { cross: self.cross().place, point };
        match self.alignments.get_mut(self.index) {
            Some(retaken) => *retaken = alignment,
            None => self.alignments.push(alignment),
        }
        if self.alignments.len() < ALIGNMENTS_PER_EYE {
            self.index += 1;
            return Ok(None);
        }
        let layout = self.layout();
        if let Some(mistake) = self.find_mistake()? {
            self.retakes += 1;
            self.index = mistake;
            return if self.retakes > MAX_RETAKES { Err(INCONSISTENT.into()) } else { Ok(None) };
        }
        let eye =
            Some(spaam::fit_eye(&self.alignments, layout.pixels)?).filter(CalibratedEye::is_valid);
        let eye = eye.ok_or(INCONSISTENT)?;
        let mut finished = self.finished.clone();
        finished.eyes.push(EyeCalibration {
            residual: rms_error(&eye, &self.alignments, layout, |error| error.metres),
            residual_pixels: rms_error(&eye, &self.alignments, layout, |error| error.pixels),
            eye,
        });
        *self = Self { finished, ..Self::new(layout) };
        Ok((self.finished.eyes.len() == layout.eye_count()).then(|| self.finished.clone()))
    }

    /// The index of the alignment without which the others fit best, if their fit misses it by too much.
    /// A fit to all of them would spread one mistake over the rest.
    fn find_mistake(&self) -> Result<Option<usize>> {
        let layout = self.layout();
        let without = |index: usize| {
            let mut others = self.alignments.clone();
            let left_out = others.remove(index);
            let eye = spaam::fit_eye(&others, layout.pixels).ok()?;
            let residual = rms_error(&eye, &others, layout, |error| error.metres);
            Some((index, residual, spaam::alignment_error(&eye, &left_out, layout.pixels).metres))
        };
        match (0..self.alignments.len())
            .filter_map(without)
            .min_by(|one, other| one.1.total_cmp(&other.1))
        {
            Some((index, _, error)) => Ok((error > MAX_ALIGNMENT_ERROR).then_some(index)),
            None => spaam::fit_eye(&self.alignments, layout.pixels).map(|_| None),
        }
    }
}

fn rms_error(
    eye: &CalibratedEye,
    alignments: &[Alignment],
    layout: DisplayLayout,
    unit: fn(AlignmentError) -> f64,
) -> f64 {
    let squares = alignments
        .iter()
        .map(|alignment| unit(spaam::alignment_error(eye, alignment, layout.pixels)).powi(2));
    (squares.sum::<f64>() / alignments.len() as f64).sqrt()
}

#[cfg(test)]
mod tests;
