//! Chooses the unit and the axes of a model file, for both `host` and `add`.

use crate::sizes::{is_plausible, is_small_part, may_inherit_scale};
use madake_world::{Axes, models::Model, units::ModelSize};
use serde::{Deserialize, Serialize};

/// How the names of model files end.
pub const MODEL_EXTENSIONS: [&str; 13] = [
    ".stl", ".obj", ".ply", ".gltf", ".glb", ".wrl", ".wrl.gz", ".wrz", ".vrml", ".vtk", ".vtp",
    ".vtu", ".3mf",
];

/// The name of the model file of each piece that a split makes.
pub const PIECE_FILE: &str = "split-piece.ply";

/// Whether a file's format specifies metres with Y up, as glTF and VRML do. The usual unit of the
/// other formats is the millimetre.
pub fn has_own_conventions(path: &str) -> bool {
    !has_extension(path, &[".stl", ".obj", ".ply", ".vtk", ".vtp", ".vtu", ".3mf"])
}

/// Whether `path` ends in one of `extensions`, which are in lower case. Its own case is ignored.
pub fn has_extension(path: &str, extensions: &[&str]) -> bool {
    let path = path.to_ascii_lowercase();
    extensions.iter().any(|extension| path.ends_with(extension))
}

/// A unit and axes for model files that come from outside those files: from the user, or from the
/// session's other models.
#[derive(Clone, Copy, Debug, Default)]
pub struct UnitAndAxes {
    /// Metres per file unit, if known.
    pub scale: Option<f64>,
    /// The files' coordinate convention, if known.
    pub axes: Option<Axes>,
}

impl UnitAndAxes {
    /// The conventions that a session's models suggest for a new one: the first unit that a user
    /// has chosen, and the models' common axes. If any model is in patient space, a file that
    /// states no axes is taken as LPS, as 3D Slicer does.
    pub fn among(models: &[ModelConfig]) -> Self {
        // A 3MF file states its own unit, and a piece may have such a file's. That says nothing about other files.
        let mut guides =
            models.iter().filter(|model| !has_extension(&model.model, &[".3mf", PIECE_FILE]));
        let unusual = guides.clone().find(|model| model.scale != model.usual_scale());
        let stated = unusual.or_else(|| guides.find(|model| model.unit_stated));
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
    /// Metres per file unit.
    #[serde(default = "one")]
    pub scale: f64,
    /// Whether a user has confirmed `scale`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unit_stated: bool,
    /// The file's coordinate convention. If it is unknown, the file's axes are used as the world's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub axes: Option<Axes>,
    /// The point of the file that is at the object's position, if not the model's default centre.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub centre: Option<[f64; 3]>,
}

fn one() -> f64 {
    1.0
}

impl ModelConfig {
    /// Chooses a model's unit and axes. The user's `chosen` conventions come first, then what the
    /// file states, and then the `session`'s conventions. The exception is patient-space axes that
    /// a file states, which are never overridden.
    pub fn choose(model: &Model, chosen: UnitAndAxes, session: UnitAndAxes) -> Self {
        let stated = model.stated_axes.into_option();
        let patient = stated.filter(|axes| axes.is_patient_space());
        let edges = model.edges(Axes::YUp);
        let is_unit_certain = model.is_unit_stated || patient.is_some() && is_small_part(edges);
        // A file that states its axes also implies its unit, provided that the resulting size is
        // plausible.
        let has_own_unit =
            is_unit_certain || stated.is_some() && is_plausible(edges, model.usual_scale);
        let inherited =
            session.scale.filter(|scale| may_inherit_scale(edges, *scale) && !has_own_unit);
        Self {
            model: model.paths[0].to_string(),
            scale: chosen.scale.or(inherited).unwrap_or(model.usual_scale),
            unit_stated: chosen.scale.is_some() || is_unit_certain,
            axes: patient.or(chosen.axes).or(stated).or(session.axes),
            centre: (model.centre != model.default_centre).then_some(model.centre),
        }
    }

    fn usual_scale(&self) -> f64 {
        if has_own_conventions(&self.model) { 1.0 } else { 0.001 }
    }

    /// Whether the file's axes are used as the world's only because they are unknown.
    pub fn has_unknown_axes(&self) -> bool {
        self.axes.is_none() && !has_own_conventions(&self.model)
    }

    /// Converts a point of the file to world coordinates, for a model that has not been moved.
    pub fn to_world(&self, point: [f64; 3]) -> [f64; 3] {
        self.axes.unwrap_or_default().to_world(point).map(|coordinate| coordinate * self.scale)
    }

    /// The size that `model` has with this config.
    pub fn size(&self, model: &Model) -> ModelSize {
        let edges = model.edges(self.axes.unwrap_or_default());
        ModelSize { edges, scale: self.scale, is_unit_stated: self.unit_stated }
    }
}
