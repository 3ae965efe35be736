//! The steps of a calibration: collects a tool's poses, and tells the user what to do next.

use crate::display_alignments::{DisplayAlignments, DisplayCalibration};
use crate::solvers::{self, Point, Solution};
use madake_kit::{Cross, DisplayLayout};
use madake_module::Result;
use madake_world::{Pose, directory::ObjectId, tracking::Guidance};

/// How many poses a pivot calibration collects.
const PIVOT_SAMPLES: usize = 300;
/// How many poses are averaged for each fiducial that the user touches.
const TOUCH_SAMPLES: usize = 30;
/// The greatest RMS spread of the tip, in metres, while it touches a fiducial. With more, the tip
/// has slipped.
const MAX_TOUCH_SPREAD: f64 = 0.001;
/// How many poses are averaged for each alignment with a display's cross. Nobody holds one for long.
const ALIGNMENT_SAMPLES: usize = 10;
/// The greatest RMS spread of the tip, in metres, while it is lined up with the cross.
const MAX_ALIGNMENT_SPREAD: f64 = 0.005;
/// The greatest RMS residual of a pivot calibration, in metres. A greater residual comes from a
/// mistake, and not from noise.
const MAX_PIVOT_RESIDUAL: f64 = 0.002;
/// The greatest fiducial registration error (FRE), in metres. A greater error comes from a mistake,
/// and not from noise.
const MAX_REGISTRATION_RESIDUAL: f64 = 0.005;

pub(crate) fn millimetres(metres: f64) -> String {
    format!("{:.2} mm", metres * 1e3)
}

/// A pin on a model, whose place on the real object the user touches.
pub(crate) struct Fiducial {
    /// The text by which the user is told which pin to touch.
    pub(crate) label: String,
    /// The pin's position, in metres in the frame of the object's body.
    pub(crate) position: Point,
}

pub(crate) enum CalibrationResult {
    Tip(Solution<Point>),
    /// The registered object's name, and the pose of its body in the procedure's frame.
    Registration(String, Solution<Pose>),
    /// The calibration of the display that carries the procedure's frame.
    Display(DisplayCalibration),
}

enum ProcedureKind {
    Pivot,
    Registration { object: String, fiducials: Vec<Fiducial>, touched: Vec<Point> },
    Display(DisplayAlignments),
}

pub(crate) struct CalibrationProcedure {
    pub(crate) tool: String,
    /// The reference tool relative to which `tool` is measured. None for the tracker's own frame.
    pub(crate) frame: Option<String>,
    /// The id and edition of the object that is being registered, by which a change to the object
    /// is detected.
    pub(crate) edition: Option<(ObjectId, u32)>,
    kind: ProcedureKind,
    /// The tool's calibrated tip. Without one, its origin serves.
    tip: Option<[f64; 3]>,
    /// Whether the tip moved during the last step, which is therefore asked for again.
    has_slipped: bool,
    /// The poses that have been collected for the present step. None until the user says that the
    /// tool is ready.
    samples: Option<Vec<Pose>>,
}

fn positions(fiducials: &[Fiducial]) -> Vec<Point> {
    fiducials.iter().map(|fiducial| fiducial.position).collect()
}

fn check_residual<T>(
    solution: Solution<T>,
    max_residual: f64,
    advice: &str,
) -> Result<Solution<T>> {
    if solution.residual <= max_residual {
        return Ok(solution);
    }
    let residual = millimetres(solution.residual);
    Err(format!("the residual is {residual}, which is too much to save; {advice}").into())
}

impl CalibrationProcedure {
    fn new(tool: &str, frame: Option<String>, tip: Option<[f64; 3]>, kind: ProcedureKind) -> Self {
        Self {
            tool: tool.into(),
            frame,
            edition: None,
            kind,
            tip,
            has_slipped: false,
            samples: None,
        }
    }

    pub(crate) fn pivot(tool: &str, frame: Option<String>) -> Self {
        Self::new(tool, frame, None, ProcedureKind::Pivot)
    }

    pub(crate) fn registration(
        tool: &str,
        frame: Option<String>,
        object: &str,
        tip: Option<[f64; 3]>,
        fiducials: Vec<Fiducial>,
    ) -> Result<Self> {
        solvers::check_fiducials(&positions(&fiducials), &format!("pins on {object}"))?;
        let kind =
            ProcedureKind::Registration { object: object.into(), fiducials, touched: Vec::new() };
        Ok(Self::new(tool, frame, tip, kind))
    }

    /// Calibrates the display that carries the tool `head`, with the tip of `tool`.
    pub(crate) fn display(
        tool: &str,
        head: &str,
        tip: Option<[f64; 3]>,
        layout: DisplayLayout,
    ) -> Self {
        Self::new(
            tool,
            Some(head.into()),
            tip,
            ProcedureKind::Display(DisplayAlignments::new(layout)),
        )
    }

    /// The cross to show, if a display is being calibrated.
    pub(crate) fn cross(&self) -> Option<Cross> {
        let ProcedureKind::Display(alignments) = &self.kind else { return None };
        Some(alignments.cross())
    }

    /// Starts a display's calibration again if its window no longer has the same layout.
    pub(crate) fn follow_layout(&mut self, layout: DisplayLayout) {
        if let ProcedureKind::Display(alignments) = &mut self.kind
            && alignments.layout() != layout
        {
            *alignments = DisplayAlignments::new(layout);
            self.samples = None;
        }
    }

    /// The name of the object that is being registered.
    pub(crate) fn object(&self) -> Option<&str> {
        match &self.kind {
            ProcedureKind::Pivot | ProcedureKind::Display(_) => None,
            ProcedureKind::Registration { object, .. } => Some(object),
        }
    }

    pub(crate) fn guidance(&self) -> Guidance {
        let tool = &self.tool;
        let awaits_capture = self.samples.is_none();
        let again = if self.has_slipped { "It moved. " } else { "" };
        let text = match (&self.kind, awaits_capture) {
            (ProcedureKind::Pivot, true) => {
                format!("Rest the tip of {tool} in a dent, and swivel it in a wide cone")
            }
            (ProcedureKind::Pivot, false) => "Go on swivelling".into(),
            (ProcedureKind::Registration { fiducials, touched, .. }, true) => {
                let name = &fiducials[touched.len()].label;
                format!(
                    "{again}Touch {name:?} with {tool} ({} of {})",
                    touched.len() + 1,
                    fiducials.len()
                )
            }
            (ProcedureKind::Display(alignments), true) => {
                let point = if self.tip.is_some() { "tip" } else { "origin" };
                format!("{again}{}", alignments.instruction(&format!("the {point} of {tool}")))
            }
            (_, false) => "Hold still".into(),
        };
        Guidance { text: text.into(), awaits_capture }
    }

    pub(crate) fn capture(&mut self) {
        self.samples.get_or_insert_default();
    }

    /// Takes the tool's next pose. Returns the result or an error once the procedure is complete,
    /// after which the procedure must not be used again.
    pub(crate) fn add_sample(&mut self, pose: Pose) -> Option<Result<CalibrationResult>> {
        self.samples.as_mut()?.push(pose);
        let (needed, max_spread) = match self.kind {
            ProcedureKind::Pivot => (PIVOT_SAMPLES, f64::INFINITY),
            ProcedureKind::Registration { .. } => (TOUCH_SAMPLES, MAX_TOUCH_SPREAD),
            ProcedureKind::Display(_) => (ALIGNMENT_SAMPLES, MAX_ALIGNMENT_SPREAD),
        };
        let poses = self.samples.take_if(|samples| samples.len() >= needed)?;
        let tips = Vec::from_iter(
            poses.iter().map(|pose| pose.place(self.tip.unwrap_or_default()).into()),
        );
        self.has_slipped = solvers::rms_spread(&tips) > max_spread;
        if self.has_slipped {
            return None;
        }
        match &mut self.kind {
            ProcedureKind::Pivot => {
                let solution = solvers::pivot_calibration(&poses).and_then(|solution| {
                    check_residual(solution, MAX_PIVOT_RESIDUAL, "keep the tip from sliding")
                });
                Some(solution.map(CalibrationResult::Tip))
            }
            ProcedureKind::Registration { object, fiducials, touched } => {
                touched.push(solvers::mean(&tips));
                (touched.len() == fiducials.len()).then(|| {
                    let advice = "touch the pins in the order asked for, with a calibrated tip";
                    let solution = solvers::rigid_registration(&positions(fiducials), touched)?;
                    let solution = check_residual(solution, MAX_REGISTRATION_RESIDUAL, advice)?;
                    Ok(CalibrationResult::Registration(object.clone(), solution))
                })
            }
            ProcedureKind::Display(alignments) => {
                let outcome = alignments.add(solvers::mean(&tips)).transpose()?;
                Some(outcome.map(CalibrationResult::Display))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PINS: [[f64; 3]; 3] = [[0.0; 3], [0.1, 0.0, 0.0], [0.0, 0.05, 0.0]];

    fn registration() -> CalibrationProcedure {
        let fiducials = ["a", "b", "c"]
            .into_iter()
            .zip(PINS)
            .map(|(label, pin)| Fiducial { label: label.into(), position: pin.into() });
        CalibrationProcedure::registration("probe", None, "jaw", None, fiducials.collect()).unwrap()
    }

    fn touch(
        procedure: &mut CalibrationProcedure,
        place: impl Fn(f64) -> [f64; 3],
    ) -> Option<Result<CalibrationResult>> {
        procedure.capture();
        (0..TOUCH_SAMPLES).find_map(|nth| procedure.add_sample(Pose::at(place(nth as f64))))
    }

    #[test]
    fn a_touch_that_slides_is_asked_for_again() {
        let mut procedure = registration();
        touch(&mut procedure, |_| PINS[0]);
        touch(&mut procedure, |nth| [nth * 1e-3, 0.0, 0.0]);
        assert_eq!(procedure.guidance().text, r#"It moved. Touch "b" with probe (2 of 3)"#);
    }

    #[test]
    fn pins_in_the_wrong_order_are_not_saved() {
        let mut procedure = registration();
        let outcome = [1, 0, 2].into_iter().find_map(|nth| touch(&mut procedure, |_| PINS[nth]));
        assert!(outcome.unwrap().err().unwrap().to_string().contains("in the order"));
    }
}
