//! Writes models as a binary glTF file, in metres and the world's axes, with their colours.

use crate::placed_model::PlacedModel;
use madake_files::FileKind;
use madake_kit::to_linear;
use madake_module::Result;
use madake_world::Colour;
use madake_world::models::{Mesh, Vertex};
use serde_json::{Value, json};
use std::io::Read;

/// The JSON begins with this, after 20 bytes of headers.
const SIGNATURE: &str = r#"{"asset":{"generator":"Madake","version":"2.0"},"#;
pub(crate) const KIND: FileKind = FileKind {
    name: "GLB file that Madake has exported",
    matches: |path| {
        let mut start = [0; 20 + SIGNATURE.len()];
        let read = std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut start));
        read.is_ok() && start.ends_with(SIGNATURE.as_bytes())
    },
};
const UNSIGNED_INT: u32 = 5125;
const FLOAT: u32 = 5126;
/// The linear colour of a model that has none.
const BONE: Colour = [0.8, 0.73, 0.55, 1.0];

#[derive(Default)]
struct Document {
    buffer: Vec<u8>,
    views: Vec<Value>,
    accessors: Vec<Value>,
    materials: Vec<Value>,
}

impl Document {
    /// Adds four-byte numbers with a view of their own, and returns the index of their accessor.
    fn add(&mut self, numbers: impl Iterator<Item = [u8; 4]>, mut accessor: Value) -> usize {
        let offset = self.buffer.len();
        self.buffer.extend(numbers.flatten());
        accessor["bufferView"] = self.views.len().into();
        self.views.push(
            json!({ "buffer": 0, "byteOffset": offset, "byteLength": self.buffer.len() - offset }),
        );
        self.accessors.push(accessor);
        self.accessors.len() - 1
    }

    fn add_attribute(&mut self, mesh: &Mesh, of: impl Fn(&Vertex) -> [f32; 3]) -> usize {
        let values = mesh.vertices.iter().map(of);
        let values = Vec::from_iter(values);
        let extreme = |pick: fn(f32, f32) -> f32| {
            [0, 1, 2].map(|axis| values.iter().map(|value| value[axis]).reduce(pick))
        };
        let accessor = json!({ "componentType": FLOAT, "type": "VEC3", "count": values.len(), "min": extreme(f32::min), "max": extreme(f32::max) });
        self.add(values.as_flattened().iter().map(|number| number.to_le_bytes()), accessor)
    }

    fn add_primitive(&mut self, mesh: &Mesh, tint: Option<Colour>) -> Value {
        let mut attributes = json!({
            "POSITION": self.add_attribute(mesh, |vertex| vertex.position),
            "NORMAL": self.add_attribute(mesh, |vertex| vertex.normal),
        });
        if tint.is_none() && mesh.vertices.iter().any(|vertex| vertex.colour != [255; 4]) {
            let linear = |vertex: &Vertex| {
                [0, 1, 2].map(|channel| to_linear(f32::from(vertex.colour[channel]) / 255.0))
            };
            attributes["COLOR_0"] = self.add_attribute(mesh, linear).into();
        }
        let corners = mesh.triangles().as_flattened();
        let accessor =
            json!({ "componentType": UNSIGNED_INT, "type": "SCALAR", "count": corners.len() });
        let indices = self.add(corners.iter().map(|index| index.to_le_bytes()), accessor);

        let tint = tint.map(|[red, green, blue, opacity]| {
            [to_linear(red), to_linear(green), to_linear(blue), opacity]
        });
        let colour = tint
            .or(mesh.material.colour.into())
            .unwrap_or(BONE)
            .map(|channel| channel.clamp(0.0, 1.0));
        self.materials.push(json!({
            "pbrMetallicRoughness": { "baseColorFactor": colour, "metallicFactor": mesh.material.metallic, "roughnessFactor": mesh.material.roughness },
            "alphaMode": if colour[3] < 1.0 { "BLEND" } else { "OPAQUE" },
            "doubleSided": !mesh.material.is_single_sided,
        }));
        json!({ "attributes": attributes, "indices": indices, "material": self.materials.len() - 1 })
    }
}

/// Each model must have triangles.
pub(crate) fn encode(models: &[PlacedModel]) -> Result<Vec<u8>> {
    let mut document = Document::default();
    let mut meshes = Vec::new();
    let mut nodes = Vec::new();
    for placed in models {
        let with_triangles = placed.model.meshes.iter().filter(|mesh| !mesh.triangles().is_empty());
        let primitives = Vec::from_iter(
            with_triangles.map(|mesh| document.add_primitive(mesh, placed.place.colour)),
        );
        nodes.push(json!({ "name": placed.place.name, "mesh": meshes.len(), "matrix": placed.to_world().to_homogeneous().as_slice() }));
        meshes.push(json!({ "name": placed.place.name, "primitives": primitives }));
    }
    let Document { buffer, views, accessors, materials } = document;
    let rest = json!({
        "scene": 0,
        "scenes": [{ "nodes": Vec::from_iter(0..nodes.len()) }],
        "nodes": nodes,
        "meshes": meshes,
        "materials": materials,
        "accessors": accessors,
        "bufferViews": views,
        "buffers": [{ "byteLength": buffer.len() }],
    });
    let mut text = rest.to_string().replacen('{', SIGNATURE, 1).into_bytes();
    text.resize(text.len().next_multiple_of(4), b' ');
    let total = u32::try_from(28 + text.len() + buffer.len())
        .map_err(|_| "a GLB file holds at most 4 GiB; export the models one by one, as STL")?;
    let word = |number: usize| (number as u32).to_le_bytes();
    Ok([
        b"glTF",
        &word(2)[..],
        &total.to_le_bytes(),
        &word(text.len()),
        b"JSON",
        &text,
        &word(buffer.len()),
        b"BIN\0",
        &buffer,
    ]
    .concat())
}
