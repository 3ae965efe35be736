//! The unit and the axes in which a model file is taken, for `host` and `add` alike.

use crate::sizes::{is_plausible, is_small_part, may_inherit_scale};
use madake_world::{Axes, models::Model, units::ModelSize};
use serde::{Deserialize, Serialize};

/// Whether a file's format lays down that its unit is the metre and that Y is up, as glTF and VRML do.
/// The usual unit of the others is the millimetre.
pub fn has_own_conventions(path: &str) -> bool {
    let path = path.to_ascii_lowercase();
    ![".stl", ".obj", ".ply"].iter().any(|ending| path.ends_with(ending))
}

/// What is known of model files besides what they say themselves.
#[derive(Clone, Copy, Debug, Default)]
pub struct Conventions {
    /// Metres to their unit.
    pub scale: Option<f64>,
    /// Their axes.
    pub axes: Option<Axes>,
}

impl Conventions {
    /// What a session's models suggest for one more: the first unit that somebody has chosen, and their
    /// common axes. Beside a patient, a file that does not name its axes is LPS, as 3D Slicer takes it.
    pub fn among(models: &[ModelConfig]) -> Self {
        let unusual = models.iter().find(|model| model.scale != model.usual_scale());
        let stated = unusual.or_else(|| models.iter().find(|model| model.unit_stated));
        let mut axes = models.iter().filter_map(|model| model.axes);
        Self {
            scale: stated.map(|model| model.scale),
            axes: if axes.clone().any(Axes::is_patient_space) {
                Some(Axes::Lps)
            } else {
                axes.find(|axes| *axes != Axes::YUp)
            },
        }
    }
}

/// The part of `madake/rigid`'s config that places a model file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ModelConfig {
    /// The file's path in its bundle.
    pub model: String,
    /// Metres to its unit.
    #[serde(default = "one")]
    pub scale: f64,
    /// Whether somebody has said that `scale` is right.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unit_stated: bool,
    /// None if nothing says. The file's axes are then taken for the world's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub axes: Option<Axes>,
}

fn one() -> f64 {
    1.0
}

impl ModelConfig {
    /// What the user has `chosen` goes before what the file says, and that before what is usual in the
    /// `session`. Only a patient's axes are never overruled.
    pub fn choose(model: &Model, chosen: Conventions, session: Conventions) -> Self {
        let stated = model.stated_axes.into_option();
        let patient = stated.filter(|axes| axes.is_patient_space());
        let edges = model.edges(Axes::YUp);
        let is_small_part = patient.is_some() && is_small_part(edges);
        // Whatever lays down a file's axes lays down its unit too.
        let has_own_unit =
            is_small_part || stated.is_some() && is_plausible(edges, model.usual_scale);
        let inherited =
            session.scale.filter(|scale| may_inherit_scale(edges, *scale) && !has_own_unit);
        Self {
            model: model.paths[0].to_string(),
            scale: chosen.scale.or(inherited).unwrap_or(model.usual_scale),
            unit_stated: chosen.scale.is_some() || is_small_part,
            axes: patient.or(chosen.axes).or(stated).or(session.axes),
        }
    }

    fn usual_scale(&self) -> f64 {
        if has_own_conventions(&self.model) { 1.0 } else { 0.001 }
    }

    /// Whether the file's axes are taken for the world's only because nothing says what they are.
    pub fn has_unknown_axes(&self) -> bool {
        self.axes.is_none() && !has_own_conventions(&self.model)
    }

    /// Where a point of the file is in the world, while the model is where its file puts it.
    pub fn to_world(&self, point: [f64; 3]) -> [f64; 3] {
        self.axes.unwrap_or_default().to_world(point).map(|coordinate| coordinate * self.scale)
    }

    /// How large it makes the model.
    pub fn size(&self, model: &Model) -> ModelSize {
        let edges = model.edges(self.axes.unwrap_or_default());
        ModelSize { edges, scale: self.scale, is_unit_stated: self.unit_stated }
    }
}
