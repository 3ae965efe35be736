//! Records the glTF and VRML nodes that name an object module to instantiate.

use crate::resources::ModelResources;
use madake_module::{Result, abi::RString};
use madake_world::{Pose, models::Inhabitant};
use nalgebra::{Matrix4, Point3, UnitQuaternion, Vector3};
use serde_json::{Map, Value};

const MAX_MODULE_NODES: usize = 10_000;

/// Whether a URL's path ends in `.bar`, and so names a bundle.
pub(crate) fn is_module(url: &str) -> bool {
    url.split(['#', '?']).next().is_some_and(|path| path.ends_with(".bar"))
}

impl ModelResources<'_> {
    /// Records a node that names a module. Only the position and rotation of `transform` are kept,
    /// because a module decides the size of its object.
    pub(crate) fn add_module_node(
        &mut self,
        name: &str,
        source: &str,
        config: Map<String, Value>,
        transform: &Matrix4<f64>,
    ) -> Result<()> {
        if self.inhabitants.len() == MAX_MODULE_NODES {
            return Err(
                format!("it names more than {MAX_MODULE_NODES} modules; remove some").into()
            );
        }
        let source: RString = match source.split_once("://") {
            Some(("http" | "https", _)) => source.into(),
            None if is_module(source) => self.locate(source),
            _ => {
                let advice = "give an http(s) URL, or a .bar file in the model's folder";
                return Err(format!("it names the module {source:?}; {advice}").into());
            }
        };
        let upright = Pose::at(transform.transform_point(&Point3::origin()).into());
        let [up, back] = [Vector3::y(), Vector3::z()].map(|axis| transform.transform_vector(&axis));
        let rotation = UnitQuaternion::face_towards(&back, &up).coords.into();
        let pose = [Pose { rotation, ..upright }, upright].into_iter().find(|pose| pose.is_valid());
        let config = Value::Object(config).to_string();
        // A file can use one node many times, and each use copies these.
        self.decompression.spend(name.len() + source.len() + config.len())?;
        self.inhabitants.push(Inhabitant {
            name: name.into(),
            source,
            config: config.into(),
            pose: pose
                .ok_or_else(|| format!("the place of {name:?} is not a number; correct it"))?,
        });
        Ok(())
    }
}
