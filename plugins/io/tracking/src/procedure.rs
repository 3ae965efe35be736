//! The steps of a pivot calibration and of a point-based registration: collects a tool's poses, and
//! tells the user what to do next.

use crate::solvers::{self, Point, Solution};
use madake_module::Result;
use madake_world::{Pose, directory::ObjectId, tracking::Guidance};

/// How many poses a pivot calibration collects.
const PIVOT_SAMPLES: usize = 300;
/// How many poses are averaged for each fiducial that the user touches.
const TOUCH_SAMPLES: usize = 30;
/// The greatest RMS spread of the tip, in metres, while it touches a fiducial. With more, the tip
/// has slipped.
const MAX_TOUCH_SPREAD: f64 = 0.001;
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
}

enum ProcedureKind {
    Pivot,
    Registration {
        object: String,
        tip: [f64; 3],
        fiducials: Vec<Fiducial>,
        touched: Vec<Point>,
        has_slipped: bool,
    },
}

pub(crate) struct CalibrationProcedure {
    pub(crate) tool: String,
    /// The reference tool relative to which `tool` is measured. None for the tracker's own frame.
    pub(crate) frame: Option<String>,
    /// The id and edition of the object that is being registered, by which a change to the object
    /// is detected.
    pub(crate) edition: Option<(ObjectId, u32)>,
    kind: ProcedureKind,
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
    pub(crate) fn pivot(tool: &str, frame: Option<String>) -> Self {
        Self { tool: tool.into(), frame, edition: None, kind: ProcedureKind::Pivot, samples: None }
    }

    pub(crate) fn registration(
        tool: &str,
        frame: Option<String>,
        object: &str,
        tip: [f64; 3],
        fiducials: Vec<Fiducial>,
    ) -> Result<Self> {
        solvers::check_fiducials(&positions(&fiducials), &format!("pins on {object}"))?;
        let kind = ProcedureKind::Registration {
            object: object.into(),
            tip,
            fiducials,
            touched: Vec::new(),
            has_slipped: false,
        };
        Ok(Self { tool: tool.into(), frame, edition: None, kind, samples: None })
    }

    /// The name of the object that is being registered.
    pub(crate) fn object(&self) -> Option<&str> {
        match &self.kind {
            ProcedureKind::Pivot => None,
            ProcedureKind::Registration { object, .. } => Some(object),
        }
    }

    pub(crate) fn guidance(&self) -> Guidance {
        let tool = &self.tool;
        let awaits_capture = self.samples.is_none();
        let text = match (&self.kind, awaits_capture) {
            (ProcedureKind::Pivot, true) => {
                format!("Rest the tip of {tool} in a dent, and swivel it in a wide cone")
            }
            (ProcedureKind::Pivot, false) => "Go on swivelling".into(),
            (ProcedureKind::Registration { fiducials, touched, has_slipped, .. }, true) => {
                let name = &fiducials[touched.len()].label;
                let again = if *has_slipped { "It moved. " } else { "" };
                format!(
                    "{again}Touch {name:?} with {tool} ({} of {})",
                    touched.len() + 1,
                    fiducials.len()
                )
            }
            (ProcedureKind::Registration { .. }, false) => "Hold still".into(),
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
        let needed =
            if let ProcedureKind::Pivot = self.kind { PIVOT_SAMPLES } else { TOUCH_SAMPLES };
        let poses = self.samples.take_if(|samples| samples.len() >= needed)?;
        let ProcedureKind::Registration { object, tip, fiducials, touched, has_slipped } =
            &mut self.kind
        else {
            let solution = solvers::pivot_calibration(&poses).and_then(|solution| {
                check_residual(solution, MAX_PIVOT_RESIDUAL, "keep the tip from sliding")
            });
            return Some(solution.map(CalibrationResult::Tip));
        };
        let tips = Vec::from_iter(poses.iter().map(|pose| pose.place(*tip).into()));
        *has_slipped = solvers::rms_spread(&tips) > MAX_TOUCH_SPREAD;
        if !*has_slipped {
            touched.push(solvers::mean(&tips));
        }
        (touched.len() == fiducials.len()).then(|| {
            let advice = "touch the pins in the order asked for, with a calibrated tip";
            let solution = check_residual(
                solvers::rigid_registration(&positions(fiducials), touched)?,
                MAX_REGISTRATION_RESIDUAL,
                advice,
            )?;
            Ok(CalibrationResult::Registration(object.clone(), solution))
        })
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
        CalibrationProcedure::registration("probe", None, "jaw", [0.0; 3], fiducials.collect())
            .unwrap()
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
