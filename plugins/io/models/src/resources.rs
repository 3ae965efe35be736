//! The files that a model refers to: buffers, materials, textures, other worlds and modules.

use image::{ImageError, ImageFormat, ImageReader};
use madake_module::Result;
use madake_module::abi::{RArc, RString, RVec};
use madake_world::{bundles::Files, models::Inhabitant, models::Texture};
use sha2::{Digest, Sha256};
use std::{borrow::Cow, collections::HashMap, io::Cursor};

/// Of all a model's textures: as many as eight of 8,192 by 8,192 have.
const MAX_TEXTURE_PIXELS: u64 = 1 << 29;

pub(crate) struct ModelResources<'a> {
    files: &'a Files,
    /// The model's own folder: empty, or ending in a slash.
    prefix: &'a str,
    textures: HashMap<String, Option<RArc<Texture>>>,
    pixel_budget: u64,
    /// What has been read, the model first.
    pub(crate) paths: RVec<RString>,
    /// Has been given the bytes of each of `paths`.
    pub(crate) hasher: Sha256,
    pub(crate) warnings: Vec<String>,
    pub(crate) inhabitants: RVec<Inhabitant>,
}

impl<'a> ModelResources<'a> {
    pub(crate) fn of(files: &'a Files, model: &'a str) -> Self {
        let prefix = model.trim_end_matches(|c| c != '/');
        Self {
            files,
            prefix,
            textures: HashMap::new(),
            pixel_budget: MAX_TEXTURE_PIXELS,
            paths: vec![model.into()].into(),
            hasher: Sha256::new(),
            warnings: Vec::new(),
            inhabitants: RVec::new(),
        }
    }

    /// A file that may have one of `extensions` and no other, because any bytes would pass for it.
    pub(crate) fn read_with_extension(
        &mut self,
        extensions: &[&str],
        reference: &str,
    ) -> Result<RVec<u8>> {
        if !extensions.iter().any(|extension| reference.to_ascii_lowercase().ends_with(extension)) {
            return Err(format!(
                "it refers to {reference:?}, whose name must end in {}",
                extensions[0]
            )
            .into());
        }
        self.read(reference)
    }

    /// The model's own name.
    pub(crate) fn model_name(&self) -> &str {
        &self.paths[0][self.prefix.len()..]
    }

    /// The path of what a reference means. It tells files apart, however they are spelt.
    pub(crate) fn locate(&self, reference: &str) -> RString {
        format!("{}{}", self.prefix, confine_to_folder(reference)).into()
    }

    fn read(&mut self, reference: &str) -> Result<RVec<u8>> {
        let path = self.locate(reference);
        let bytes = self.files.read(&path).map_err(|why| {
            format!("it needs {reference:?} ({why}); put that file in the model's folder")
        })?;
        if !self.paths.contains(&path) {
            self.hasher.update(&bytes);
            self.paths.push(path);
        }
        Ok(bytes)
    }

    /// The picture in a file. A model is still worth seeing without it.
    pub(crate) fn texture_file(&mut self, reference: &str) -> Option<RArc<Texture>> {
        self.texture(&self.locate(reference), |resources| {
            Ok(Vec::from(resources.read(reference)?).into())
        })
    }

    /// The picture called `name`, read by `bytes` the first time that it is asked for.
    pub(crate) fn texture<'b>(
        &mut self,
        name: &str,
        bytes: impl FnOnce(&mut Self) -> Result<Cow<'b, [u8]>>,
    ) -> Option<RArc<Texture>> {
        if let Some(known) = self.textures.get(name) {
            return known.clone();
        }
        let read_before = self.paths.len();
        let texture = match bytes(self).and_then(|bytes| self.decode(name, &bytes)) {
            Ok(texture) => Some(texture),
            Err(why) => {
                self.paths.truncate(read_before);
                self.warnings.push(format!("a texture is left out: {why}"));
                None
            }
        };
        self.textures.insert(name.to_owned(), texture.clone());
        texture
    }

    fn decode(&mut self, name: &str, bytes: &[u8]) -> Result<RArc<Texture>> {
        let broken = |why: ImageError| format!("{name:?} does not decode ({why}); save it as PNG");
        // A TGA file has no mark to know it by.
        let format =
            image::guess_format(bytes).or_else(|_| ImageFormat::from_path(name)).map_err(broken)?;
        let reader = || ImageReader::with_format(Cursor::new(bytes), format);
        let (width, height) = reader().into_dimensions().map_err(broken)?;
        let spare = self.pixel_budget.checked_sub(u64::from(width) * u64::from(height));
        self.pixel_budget = spare.ok_or_else(|| {
            format!("with {name:?}, the textures have over {MAX_TEXTURE_PIXELS} pixels; make them smaller")
        })?;
        let pixels = reader().decode().map_err(broken)?.into_rgba8().into_raw().into();
        Ok(RArc::new(Texture { width, height, pixels }))
    }
}

/// A reference as a path from the model's folder. Whatever a model refers to gets published with it,
/// so it may not reach out of that folder, or into a hidden one. A path that does, as exporters
/// often write, is taken to mean a file beside the model.
pub(crate) fn confine_to_folder(reference: &str) -> String {
    let mut steps: Vec<_> = reference.split(['/', '\\']).filter(|step| *step != ".").collect();
    if steps.iter().any(|step| step.is_empty() || step.starts_with('.') || step.contains(':')) {
        steps.drain(..steps.len() - 1);
    }
    steps.join("/")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn textures_share_a_budget_and_each_file_counts_once() {
        let files = Files::new(|_| Ok(crate::tests::red_png()));
        for (pixel_budget, has_room) in [(4, true), (3, false)] {
            let mut resources =
                ModelResources { pixel_budget, ..ModelResources::of(&files, "a.obj") };
            let names = ["a.png", "./a.png", "C:/a.png", "b.png"];
            let found = names.map(|name| resources.texture_file(name).is_some());
            assert_eq!(found, [true, true, true, has_room]);
            assert_eq!(resources.warnings.concat().contains("make them smaller"), !has_room);
        }
    }
}
