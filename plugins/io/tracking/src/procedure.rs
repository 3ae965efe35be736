//! Leads the user through a calibration, a pose at a time.

use crate::solvers::{self, Point, Solution};
use madake_module::Result;
use madake_world::{Pose, directory::ObjectId, tracking::Guidance};

const PIVOT_SAMPLES: usize = 300;
/// A touch is the mean of so many poses, which may spread this far, in metres.
const TOUCH_SAMPLES: usize = 30;
const MAX_TOUCH_SPREAD: f64 = 0.001;
/// In metres. A greater residual is a mistake, and not noise.
const MAX_PIVOT_RESIDUAL: f64 = 0.002;
const MAX_REGISTRATION_RESIDUAL: f64 = 0.005;

pub(crate) fn millimetres(metres: f64) -> String {
    format!("{:.2} mm", metres * 1e3)
}

/// A pin's text, and its place on the object's body.
pub(crate) type Fiducial = (String, Point);

pub(crate) enum CalibrationResult {
    Tip(Solution<Point>),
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
    /// The tool relative to which it is measured.
    pub(crate) frame: Option<String>,
    /// Of the object whose pins are being touched.
    pub(crate) edition: Option<(ObjectId, u32)>,
    kind: ProcedureKind,
    /// None until the user is ready.
    samples: Option<Vec<Pose>>,
}

fn positions(fiducials: &[Fiducial]) -> Vec<Point> {
    fiducials.iter().map(|(_, place)| *place).collect()
}

fn check_residual<T>(
    solution: Solution<T>,
    max_residual: f64,
    advice: &str,
) -> Result<Solution<T>> {
    match solution.residual <= max_residual {
        true => Ok(solution),
        false => Err(format!(
            "the residual is {}, which is too much to save; {advice}",
            millimetres(solution.residual)
        )
        .into()),
    }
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
        let (tool, awaits_capture) = (&self.tool, self.samples.is_none());
        let text = match (&self.kind, awaits_capture) {
            (ProcedureKind::Pivot, true) => {
                format!("Rest the tip of {tool} in a dent, and swivel it in a wide cone")
            }
            (ProcedureKind::Pivot, false) => "Go on swivelling".into(),
            (ProcedureKind::Registration { fiducials, touched, has_slipped, .. }, true) => {
                let ((name, _), again) =
                    (&fiducials[touched.len()], if *has_slipped { "It moved. " } else { "" });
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

    /// Takes the tool's next pose. After a finding or a refusal it must not be used again.
    pub(crate) fn take(&mut self, pose: Pose) -> Option<Result<CalibrationResult>> {
        self.samples.as_mut()?.push(pose);
        let needed =
            if let ProcedureKind::Pivot = self.kind { PIVOT_SAMPLES } else { TOUCH_SAMPLES };
        let poses = self.samples.take_if(|it| it.len() >= needed)?;
        let ProcedureKind::Registration { object, tip, fiducials, touched, has_slipped } =
            &mut self.kind
        else {
            let solution = solvers::pivot_calibration(&poses)
                .and_then(|it| check_residual(it, MAX_PIVOT_RESIDUAL, "keep the tip from sliding"));
            return Some(solution.map(CalibrationResult::Tip));
        };
        let tips = Vec::from_iter(poses.iter().map(|pose| pose.place(*tip).into()));
        *has_slipped = solvers::rms_spread(&tips) > MAX_TOUCH_SPREAD;
        touched.extend((!*has_slipped).then(|| solvers::mean(&tips)));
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
        let fiducials =
            ["a", "b", "c"].into_iter().zip(PINS).map(|(name, it)| (name.into(), it.into()));
        CalibrationProcedure::registration("probe", None, "jaw", [0.0; 3], fiducials.collect())
            .unwrap()
    }

    fn touch(
        procedure: &mut CalibrationProcedure,
        place: impl Fn(f64) -> [f64; 3],
    ) -> Option<Result<CalibrationResult>> {
        procedure.capture();
        (0..TOUCH_SAMPLES).find_map(|nth| procedure.take(Pose::at(place(nth as f64))))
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
