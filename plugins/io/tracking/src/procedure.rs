//! Leads the user through a calibration, a pose at a time.

use crate::solving::{self, Point, Solved};
use madake_module::Result;
use madake_world::{Pose, directory::ObjectId, tracking::Guidance};

const PIVOT_POSES: usize = 300;
/// A touch is the mean of so many poses, which may spread this far, in metres.
const TOUCH_POSES: usize = 30;
const STEADY: f64 = 0.001;
/// In metres. A greater residual is a mistake, and not noise.
const WORST_PIVOT: f64 = 0.002;
const WORST_REGISTRATION: f64 = 0.005;

pub(crate) fn millimetres(metres: f64) -> String {
    format!("{:.2} mm", metres * 1e3)
}

/// A pin's text, and its place on the object's body.
pub(crate) type Landmark = (String, Point);

pub(crate) enum Finding {
    Tip(Solved<Point>),
    Registration(String, Solved<Pose>),
}

enum Goal {
    Tip,
    Registration {
        object: String,
        tip: [f64; 3],
        landmarks: Vec<Landmark>,
        touched: Vec<Point>,
        has_slipped: bool,
    },
}

pub(crate) struct Procedure {
    pub(crate) tool: String,
    /// The tool relative to which it is measured.
    pub(crate) frame: Option<String>,
    /// Of the object whose pins are being touched.
    pub(crate) edition: Option<(ObjectId, u32)>,
    goal: Goal,
    /// None until the user is ready.
    gathered: Option<Vec<Pose>>,
}

fn places(landmarks: &[Landmark]) -> Vec<Point> {
    landmarks.iter().map(|(_, place)| *place).collect()
}

fn within<T>(solved: Solved<T>, worst: f64, advice: &str) -> Result<Solved<T>> {
    match solved.residual <= worst {
        true => Ok(solved),
        false => Err(format!(
            "the residual is {}, which is too much to save; {advice}",
            millimetres(solved.residual)
        )
        .into()),
    }
}

impl Procedure {
    pub(crate) fn pivot(tool: &str, frame: Option<String>) -> Self {
        Self { tool: tool.into(), frame, edition: None, goal: Goal::Tip, gathered: None }
    }

    pub(crate) fn registration(
        tool: &str,
        frame: Option<String>,
        object: &str,
        tip: [f64; 3],
        landmarks: Vec<Landmark>,
    ) -> Result<Self> {
        solving::check_landmarks(&places(&landmarks), &format!("pins on {object}"))?;
        let goal = Goal::Registration {
            object: object.into(),
            tip,
            landmarks,
            touched: Vec::new(),
            has_slipped: false,
        };
        Ok(Self { tool: tool.into(), frame, edition: None, goal, gathered: None })
    }

    /// The name of the object that is being registered.
    pub(crate) fn object(&self) -> Option<&str> {
        match &self.goal {
            Goal::Tip => None,
            Goal::Registration { object, .. } => Some(object),
        }
    }

    pub(crate) fn guidance(&self) -> Guidance {
        let (tool, awaits_capture) = (&self.tool, self.gathered.is_none());
        let text = match (&self.goal, awaits_capture) {
            (Goal::Tip, true) => {
                format!("Rest the tip of {tool} in a dent, and swivel it in a wide cone")
            }
            (Goal::Tip, false) => "Go on swivelling".into(),
            (Goal::Registration { landmarks, touched, has_slipped, .. }, true) => {
                let ((name, _), again) =
                    (&landmarks[touched.len()], if *has_slipped { "It moved. " } else { "" });
                format!(
                    "{again}Touch {name:?} with {tool} ({} of {})",
                    touched.len() + 1,
                    landmarks.len()
                )
            }
            (Goal::Registration { .. }, false) => "Hold still".into(),
        };
        Guidance { text: text.into(), awaits_capture }
    }

    pub(crate) fn capture(&mut self) {
        self.gathered.get_or_insert_default();
    }

    /// Takes the tool's next pose. After a finding or a refusal it must not be used again.
    pub(crate) fn take(&mut self, pose: Pose) -> Option<Result<Finding>> {
        self.gathered.as_mut()?.push(pose);
        let needed = if let Goal::Tip = self.goal { PIVOT_POSES } else { TOUCH_POSES };
        let poses = self.gathered.take_if(|it| it.len() >= needed)?;
        let Goal::Registration { object, tip, landmarks, touched, has_slipped } = &mut self.goal
        else {
            let solved = solving::pivot(&poses)
                .and_then(|it| within(it, WORST_PIVOT, "keep the tip from sliding"));
            return Some(solved.map(Finding::Tip));
        };
        let tips = Vec::from_iter(poses.iter().map(|pose| pose.place(*tip).into()));
        *has_slipped = solving::spread(&tips) > STEADY;
        touched.extend((!*has_slipped).then(|| solving::mean(&tips)));
        (touched.len() == landmarks.len()).then(|| {
            let advice = "touch the pins in the order asked for, with a calibrated tip";
            let solved = within(
                solving::register(&places(landmarks), touched)?,
                WORST_REGISTRATION,
                advice,
            )?;
            Ok(Finding::Registration(object.clone(), solved))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PINS: [[f64; 3]; 3] = [[0.0; 3], [0.1, 0.0, 0.0], [0.0, 0.05, 0.0]];

    fn registration() -> Procedure {
        let landmarks =
            ["a", "b", "c"].into_iter().zip(PINS).map(|(name, it)| (name.into(), it.into()));
        Procedure::registration("probe", None, "jaw", [0.0; 3], landmarks.collect()).unwrap()
    }

    fn touch(
        procedure: &mut Procedure,
        place: impl Fn(f64) -> [f64; 3],
    ) -> Option<Result<Finding>> {
        procedure.capture();
        (0..TOUCH_POSES).find_map(|nth| procedure.take(Pose::at(place(nth as f64))))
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
