//! Reads the MTL files that hold an OBJ file's materials.

use super::statements::{Statement, statements};
use crate::colour::roughness_of_phong;
use crate::patient_space::declared_axes;
use crate::raw_mesh::transform_from_bottom_left;
use crate::resources::ModelResources;
use crate::text::parse_number;
use madake_files::decode_text;
use madake_kit::to_linear;
use madake_module::abi::RString;
use madake_world::models::{AlphaMode, MapRole, Material, Texture, TextureMap, Wrap};
use nalgebra::Matrix3;
use std::collections::{BTreeMap, HashMap, HashSet};

/// A `newmtl` block.
#[derive(Default)]
struct MtlMaterial {
    /// The folder of the MTL file: empty, or ending in a slash.
    folder: String,
    /// The statements that hold numbers, by their keywords in lowercase. A single number is repeated.
    values: HashMap<String, [f64; 3]>,
    /// The text of each statement that names a texture, by its keyword in lowercase.
    maps: BTreeMap<String, String>,
}

#[derive(Default)]
pub(super) struct MaterialLibrary {
    is_tagged_by_slicer: bool,
    loaded: HashSet<RString>,
    definitions: HashMap<String, MtlMaterial>,
}

impl MaterialLibrary {
    /// Starts the library of the OBJ file that has these bytes.
    pub(super) fn of(obj: &[u8]) -> Self {
        Self { is_tagged_by_slicer: declared_axes(obj).is_some(), ..Self::default() }
    }

    /// Reads the files that an `mtllib` statement names. Their names may contain spaces.
    pub(super) fn load(&mut self, names: &str, resources: &mut ModelResources) {
        let names = without_comment(names).replace('"', "");
        for name in names.split_inclusive(".mtl ").map(str::trim) {
            if !self.loaded.insert(resources.locate(name)) {
                continue;
            }
            match resources.read_with_extension(&[".mtl"], name) {
                Ok(bytes) => {
                    self.parse(
                        &decode_text(&bytes),
                        name.trim_end_matches(|c| c != '/' && c != '\\'),
                    );
                }
                Err(why) => resources.warn(format!("its materials are left out: {why}")),
            }
        }
    }

    fn parse(&mut self, text: &str, folder: &str) {
        let mut current = None;
        for statement in statements(text) {
            if statement.keyword().eq_ignore_ascii_case("newmtl") {
                let definition = MtlMaterial { folder: folder.into(), ..MtlMaterial::default() };
                let entry = self.definitions.entry(without_comment(statement.text()).into());
                current = Some(entry.insert_entry(definition).into_mut());
            } else if let Some(definition) = &mut current {
                definition.add(&statement);
            }
        }
    }

    /// The material with this name, or the default one. Its textures are read only if `has_uvs`.
    pub(super) fn material(
        &self,
        name: &str,
        has_uvs: bool,
        resources: &mut ModelResources,
    ) -> Material {
        match self.definitions.get(without_comment(name)) {
            Some(definition) => {
                definition.to_material(has_uvs, self.is_tagged_by_slicer, resources)
            }
            None => {
                if !self.definitions.is_empty()
                    && !["", "(null)", "None", "default"].contains(&name)
                {
                    resources.leave_out(&format!("the undefined material {name:?}"));
                }
                Material::default()
            }
        }
    }
}

/// Removes a comment from a name. A `#` starts one only before a space or after a file's extension,
/// because of names such as 3ds Max's `Material #25`.
fn without_comment(text: &str) -> &str {
    let is_comment = |at: &usize| {
        let extension = text[..*at].trim_end().rsplit_once('.').map_or("", |(_, last)| last);
        text[*at..].starts_with(" # ")
            || !extension.is_empty()
                && !extension.contains(|c: char| c.is_ascii_digit() || c == ' ')
    };
    let mut candidates = text.match_indices(" #").take(8).map(|(at, _)| at);
    text[..candidates.find(is_comment).unwrap_or(text.len())].trim()
}

impl MtlMaterial {
    fn add(&mut self, statement: &Statement) {
        let keyword = statement.keyword().to_ascii_lowercase();
        if keyword.starts_with("map_")
            || ["bump", "norm", "disp", "decal", "refl"].contains(&&*keyword)
        {
            if !statement.text().is_empty() {
                self.maps.insert(keyword, statement.text().into());
            }
        } else if let Ok((numbers, count @ 1..)) = statement.numbers::<3>() {
            self.values.insert(keyword, if count == 3 { numbers } else { [numbers[0]; 3] });
        }
    }

    fn number(&self, keyword: &str) -> Option<f64> {
        self.values.get(keyword).map(|[first, ..]| *first)
    }

    /// 3D Slicer writes a third of the colour in each of `Ka`, `Kd` and `Ks`, with `illum 3` or in a
    /// file that it has tagged.
    fn diffuse(&self, is_tagged: bool) -> Option<[f64; 3]> {
        let diffuse = self.values.get("kd")?;
        let is_from_slicer =
            ["ka", "ks"].iter().all(|other| self.values.get(*other) == Some(diffuse))
                && diffuse.iter().all(|channel| *channel < 0.334)
                && (is_tagged || self.number("illum") == Some(3.0));
        let is_in_bytes = diffuse.iter().any(|channel| *channel > 10.0);
        Some(diffuse.map(|channel| match channel {
            _ if is_from_slicer => channel * 3.0,
            _ if is_in_bytes => channel / 255.0,
            _ => channel,
        }))
    }

    fn to_material(
        &self,
        has_uvs: bool,
        is_tagged: bool,
        resources: &mut ModelResources,
    ) -> Material {
        let mut material = Material::default();
        if has_uvs {
            self.add_maps(&mut material, resources);
        } else if !self.maps.is_empty() {
            resources.leave_out("textures on faces that have no texture coordinates");
        }
        // Exporters write a black or grey colour beside a texture that is meant to replace it.
        let or_white = |role, colour: Option<[f64; 3]>| {
            let colour = if material.map(role).is_some() { Some([1.0; 3]) } else { colour };
            colour.map(|rgb| rgb.map(|channel| to_linear(channel as f32)))
        };
        let diffuse = or_white(MapRole::BaseColour, self.diffuse(is_tagged));
        let emission = or_white(MapRole::Emission, self.values.get("ke").copied());
        // Exporters disagree on the sense of `d` and `Tr`, and none means a material to be invisible.
        let opacity = self.number("d").or(self.number("tr").map(|transparency| 1.0 - transparency));
        let opacity = opacity.filter(|opacity| *opacity > 0.0).unwrap_or(1.0) as f32;
        let diffuse = diffuse.or((opacity < 1.0).then_some([0.6; 3]));
        material.colour = diffuse.map(|[red, green, blue]| [red, green, blue, opacity]).into();
        material.emission = emission.unwrap_or_default();
        if opacity < 1.0 || material.map(MapRole::Opacity).is_some() {
            material.alpha_mode = AlphaMode::Blend;
        }
        let is_glossy = self.values.get("ks").is_some_and(|specular| *specular != [0.0; 3]);
        let phong = self.number("ns").filter(|_| is_glossy).map(roughness_of_phong);
        let roughness = self.number("pr").map(|roughness| roughness as f32).or(phong);
        material.roughness = roughness.unwrap_or(material.roughness);
        material.metallic = self.number("pm").unwrap_or(0.0) as f32;
        material
    }

    fn add_maps(&self, material: &mut Material, resources: &mut ModelResources) {
        for (keyword, text) in &self.maps {
            let role = match keyword.as_str() {
                "map_kd" => MapRole::BaseColour,
                "map_ke" => MapRole::Emission,
                "map_d" => MapRole::Opacity,
                "norm" | "bump" | "map_bump" | "map_kn" => MapRole::Normal,
                "map_ka" if self.maps.get("map_kd") == Some(text) => continue,
                _ => {
                    resources.leave_out(&format!("the textures of {keyword}"));
                    continue;
                }
            };
            let MapStatement { file, transform, wrap } = MapStatement::parse(text);
            let Some(texture) = resources.texture_file(&format!("{}{file}", self.folder)) else {
                continue;
            };
            // Blender names the colour's image for the sake of its alpha, even if that is all opaque.
            let is_colour_as_opacity =
                role == MapRole::Opacity && self.maps.get("map_kd") == Some(text);
            if role == MapRole::Normal && !is_normal_map(&texture) {
                resources.leave_out("height maps");
            } else if material.map(role).is_none() && (texture.has_alpha || !is_colour_as_opacity) {
                material.maps.push(TextureMap {
                    transform,
                    wrap,
                    ..TextureMap::new(role, texture)
                });
            }
        }
    }
}

/// `bump` names a height map by the specification, but Blender and others put normal maps there.
/// Those are mostly blue.
fn is_normal_map(texture: &Texture) -> bool {
    let sample = texture.pixels.as_chunks::<4>().0.iter().step_by(texture.pixels.len() / 4096 + 1);
    let bluish =
        sample.clone().filter(|[red, green, blue, _]| *blue > 160 && blue > red.max(green));
    2 * bluish.count() > sample.count()
}

/// A texture's file name and options, as in `-s 2 2 1 -clamp on "my skin.png"`.
struct MapStatement<'a> {
    file: &'a str,
    transform: [[f32; 3]; 2],
    wrap: [Wrap; 2],
}

impl<'a> MapStatement<'a> {
    fn parse(text: &'a str) -> Self {
        let next_word = |rest: &'a str| {
            rest.split_once(char::is_whitespace).map(|(word, rest)| (word, rest.trim_start()))
        };
        let mut rest = without_comment(text);
        let mut transform = Matrix3::identity();
        let mut wrap = Wrap::Repeat;
        while let Some((option, after)) = next_word(rest).filter(|(word, _)| word.starts_with('-'))
        {
            rest = after;
            let mut numbers = Vec::new();
            while let Some((word, after)) = next_word(rest)
                && let Some(number) = parse_number(word)
            {
                numbers.push(number);
                rest = after;
            }
            if numbers.is_empty()
                && let Some((word, after)) = next_word(rest)
            {
                rest = after;
                if (option, word) == ("-clamp", "on") {
                    wrap = Wrap::Clamp;
                }
            }
            for (axis, number) in numbers.into_iter().take(2).enumerate() {
                match option {
                    "-s" => transform[(axis, axis)] = number,
                    "-o" => transform[(axis, 2)] = number,
                    _ => {}
                }
            }
        }
        Self {
            file: rest.trim_matches(['"', '\'']),
            transform: transform_from_bottom_left(transform),
            wrap: [wrap; 2],
        }
    }
}
