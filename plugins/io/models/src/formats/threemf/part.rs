//! Parses a model part of a 3MF file: its objects, their colours and textures, and its build.

use crate::colour::GREY;
use crate::errors::{damaged, not_a_number, unknown_extension};
use crate::raw_mesh::from_bottom_left;
use crate::resources::ModelResources;
use crate::scalar::to_index;
use crate::text::parse_number;
use crate::xml::{XmlEvent, XmlReader, XmlTag};
use madake_module::Result;
use madake_world::models::Wrap;
use nalgebra::{Matrix3x4, Matrix4};
use std::collections::HashMap;

const MAX_PATH_BYTES: usize = 1024;
/// The ends of the namespaces of the extensions that a file may require.
const KNOWN_EXTENSIONS: &[&str] = &["/core/2015/02", "/material/2015/02", "/production/2015/06"];

/// A build item or a component: a use of an object.
pub(super) struct Reference {
    /// The part that has the object, if that is another part.
    pub(super) part: Option<String>,
    pub(super) object: u32,
    pub(super) transform: Matrix4<f64>,
}

/// A property group's id, and an index into that group for each corner of a triangle.
pub(super) type Properties = (u32, [u32; 3]);

#[derive(Default)]
pub(super) struct Object {
    pub(super) positions: Vec<[f64; 3]>,
    pub(super) triangles: Vec<([u32; 3], Option<Properties>)>,
    pub(super) components: Vec<Reference>,
    default_properties: Option<Properties>,
    /// Where the current mesh's vertices start. Assimp writes several meshes into one object.
    first_vertex: u32,
}

#[derive(Default)]
pub(super) struct PropertyGroup {
    pub(super) colours: Vec<[u8; 4]>,
    pub(super) uvs: Vec<[f32; 2]>,
    /// The id of the texture that `uvs` are on.
    pub(super) texture: Option<u32>,
    /// For a group of layered properties, the group of the lowest layer and the indices into it.
    pub(super) base_layer: Option<(u32, Vec<u32>)>,
}

pub(super) struct TextureResource {
    pub(super) path: String,
    pub(super) wrap: [Wrap; 2],
    pub(super) is_pixelated: bool,
}

#[derive(Default)]
pub(super) struct ModelPart {
    /// The length of the part's unit, in metres.
    pub(super) unit: f64,
    pub(super) objects: HashMap<u32, Object>,
    pub(super) groups: HashMap<u32, PropertyGroup>,
    pub(super) textures: HashMap<u32, TextureResource>,
    pub(super) build: Vec<Reference>,
}

impl ModelPart {
    pub(super) fn parse(text: &str, resources: &mut ModelResources) -> Result<Self> {
        let mut part = Self::default();
        let mut reader = XmlReader::new(text.as_bytes());
        // The id, and the object or the group, whose element is open.
        let mut id = 0;
        let mut object = Object::default();
        let mut group = PropertyGroup::default();
        while let Some(event) = reader.next()? {
            match event {
                XmlEvent::Start(tag) => match tag.name() {
                    "vertex" if tag.text("z").is_some() => {
                        object.positions.push([
                            tag.number("x")?,
                            tag.number("y")?,
                            tag.number("z")?,
                        ]);
                    }
                    "mesh" => object.first_vertex = object.positions.len() as u32,
                    "triangle" => object.add_triangle(&tag, resources)?,
                    "component" => object.components.push(Reference::of(&tag)?),
                    "item" => part.build.push(Reference::of(&tag)?),
                    "model" => part.unit = check_model(&tag)?,
                    "object" => {
                        id = index(&tag, "id")?;
                        let first = optional_index(&tag, "pindex")?.unwrap_or(0);
                        object.default_properties =
                            optional_index(&tag, "pid")?.map(|pid| (pid, [first; 3]));
                    }
                    "texture2d" => {
                        part.textures.insert(index(&tag, "id")?, TextureResource::of(&tag));
                    }
                    name if is_property_group(name) => {
                        id = index(&tag, "id")?;
                        group.texture = optional_index(&tag, "texid")?;
                        group.base_layer = first_index(&tag, "pids").map(|base| (base, Vec::new()));
                    }
                    "beamlattice" => resources.leave_out("beam lattices"),
                    "compositematerials" => resources.leave_out("composite materials"),
                    _ => group.add(&tag, resources)?,
                },
                XmlEvent::End(name) if name == "object" => {
                    part.objects.insert(id, std::mem::take(&mut object));
                }
                XmlEvent::End(name) if is_property_group(&name) => {
                    part.groups.insert(id, std::mem::take(&mut group));
                }
                _ => {}
            }
        }
        Ok(part)
    }
}

fn is_property_group(name: &str) -> bool {
    ["basematerials", "colorgroup", "texture2dgroup", "multiproperties"].contains(&name)
}

fn index(tag: &XmlTag, name: &str) -> Result<u32> {
    tag.number(name).map(to_index)
}

fn optional_index(tag: &XmlTag, name: &str) -> Result<Option<u32>> {
    Ok(tag.optional_number(name)?.map(to_index))
}

fn first_index(tag: &XmlTag, name: &str) -> Option<u32> {
    tag.text(name)?.split_ascii_whitespace().next()?.parse().ok()
}

/// Checks the `model` element's required extensions, and returns its unit in metres.
fn check_model(tag: &XmlTag) -> Result<f64> {
    for prefix in tag.text("requiredextensions").unwrap_or_default().split_ascii_whitespace() {
        let namespace = tag.text(prefix).unwrap_or(prefix.into());
        if !KNOWN_EXTENSIONS.iter().any(|known| namespace.ends_with(known)) {
            return Err(unknown_extension(&namespace));
        }
    }
    Ok(match tag.text("unit").as_deref() {
        Some("micron") => 1e-6,
        Some("millimeter") | None => 0.001,
        Some("centimeter") => 0.01,
        Some("inch") => 0.0254,
        Some("foot") => 0.3048,
        Some("meter") => 1.0,
        Some(other) => return Err(damaged(format!("its unit is {other:?}"))),
    })
}

impl Reference {
    fn of(tag: &XmlTag) -> Result<Self> {
        if tag.text("path").is_some_and(|path| path.len() > MAX_PATH_BYTES) {
            return Err(damaged(format!("a part's path has over {MAX_PATH_BYTES} bytes")));
        }
        let mut transform = Matrix4::identity();
        if let Some(text) = tag.text("transform") {
            let numbers: Option<Vec<f64>> =
                text.split_ascii_whitespace().map(parse_number).collect();
            let numbers =
                numbers.filter(|numbers| numbers.len() == 12).ok_or_else(|| not_a_number(&text))?;
            transform.fixed_rows_mut::<3>(0).copy_from(&Matrix3x4::from_column_slice(&numbers));
        }
        Ok(Self {
            part: tag.text("path").map(Into::into),
            object: index(tag, "objectid")?,
            transform,
        })
    }
}

impl Object {
    fn add_triangle(&mut self, tag: &XmlTag, resources: &mut ModelResources) -> Result<()> {
        let corners = [index(tag, "v1")?, index(tag, "v2")?, index(tag, "v3")?];
        let corners = corners.map(|corner| corner.saturating_add(self.first_vertex));
        let mut properties = self.default_properties;
        if let Some(first) = optional_index(tag, "p1")? {
            let second = optional_index(tag, "p2")?.unwrap_or(first);
            let third = optional_index(tag, "p3")?.unwrap_or(first);
            let group = optional_index(tag, "pid")?.or(properties.map(|(group, _)| group));
            properties = group.map(|group| (group, [first, second, third]));
        } else if tag.text("paint_color").or(tag.text("mmu_segmentation")).is_some() {
            resources.leave_out("a slicer's painted colours");
        }
        self.triangles.push((corners, properties));
        Ok(())
    }
}

impl PropertyGroup {
    fn add(&mut self, tag: &XmlTag, resources: &mut ModelResources) -> Result<()> {
        match (tag.name(), &mut self.base_layer) {
            ("base" | "color", _) => {
                let text = tag.text("displaycolor").or(tag.text("color"));
                self.colours.push(text.and_then(|text| parse_colour(&text)).unwrap_or(GREY));
            }
            ("tex2coord", _) => {
                self.uvs.push(from_bottom_left([tag.number("u")?, tag.number("v")?]))
            }
            ("multi", Some((_, indices))) => {
                indices.push(first_index(tag, "pindices").unwrap_or(0));
                resources.leave_out("the upper layers of layered materials");
            }
            _ => {}
        }
        Ok(())
    }
}

/// Parses `#RRGGBB` or `#RRGGBBAA`.
fn parse_colour(text: &str) -> Option<[u8; 4]> {
    let digits = text.strip_prefix('#')?;
    let number = u32::from_str_radix(digits, 16).ok()?;
    let [red, green, blue, alpha] =
        if digits.len() == 8 { number } else { number << 8 }.to_be_bytes();
    // Some exporters write an alpha of 0, and none means a part to be invisible.
    Some([red, green, blue, if alpha == 0 { 255 } else { alpha }])
}

impl TextureResource {
    fn of(tag: &XmlTag) -> Self {
        let wrap = ["tilestyleu", "tilestylev"].map(|name| match tag.text(name).as_deref() {
            Some("mirror") => Wrap::Mirror,
            Some("clamp" | "none") => Wrap::Clamp,
            _ => Wrap::Repeat,
        });
        let is_pixelated = tag.text("filter").is_some_and(|filter| filter == "nearest");
        Self { path: tag.text("path").unwrap_or_default().into(), wrap, is_pixelated }
    }
}
