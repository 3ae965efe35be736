//! A model that has been read, and where it is in the world.

use crate::snapshot::FileSpace;
use madake_module::abi::RArc;
use madake_world::{Colour, Pose, models::Model, scene::ModelFile};
use nalgebra::{Quaternion, Similarity3, UnitQuaternion, Vector3};

/// A model's place in the scene.
pub(crate) struct ModelPlace {
    pub(crate) name: String,
    pub(crate) file: ModelFile,
    pub(crate) space: FileSpace,
    /// The pose and the scale of the part that shows the model.
    pub(crate) pose: Pose,
    pub(crate) scale: f64,
    /// The colour that replaces the model's own.
    pub(crate) colour: Option<Colour>,
}

pub(crate) struct PlacedModel {
    pub(crate) place: ModelPlace,
    pub(crate) model: RArc<Model>,
}

pub(crate) fn similarity(pose: Pose, scale: f64) -> Similarity3<f64> {
    let rotation = UnitQuaternion::from_quaternion(Quaternion::from(pose.rotation));
    Similarity3::from_parts(Vector3::from(pose.position).into(), rotation, scale)
}

impl PlacedModel {
    /// The transform from the model's vertices to the world.
    pub(crate) fn to_world(&self) -> Similarity3<f64> {
        let ModelPlace { file, pose, scale, .. } = &self.place;
        let offset = Vector3::from(self.model.centre) - Vector3::from(file.origin(&self.model));
        similarity(*pose, *scale)
            * similarity(file.axes.rotation(), file.scale)
            * similarity(Pose::at(offset.into()), 1.0)
    }
}
