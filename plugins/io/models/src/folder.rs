//! The files that a model refers to: buffers, materials, textures, other worlds and modules.

use madake_module::Result;
use madake_module::abi::{RArc, RString, RVec};
use madake_world::{bundles::Files, models::Inhabitant, models::Texture};
use std::collections::HashMap;

pub(crate) struct Folder<'a> {
    files: &'a Files,
    /// The model's own folder: empty, or ending in a slash.
    prefix: &'a str,
    textures: HashMap<String, Option<RArc<Texture>>>,
    /// What has been read, the model first.
    pub(crate) paths: RVec<RString>,
    pub(crate) warnings: Vec<String>,
    pub(crate) inhabitants: RVec<Inhabitant>,
}

impl<'a> Folder<'a> {
    pub(crate) fn of(files: &'a Files, model: &'a str) -> Self {
        let prefix = model.trim_end_matches(|c| c != '/');
        let (textures, warnings, inhabitants) = Default::default();
        Self { files, prefix, textures, paths: vec![model.into()].into(), warnings, inhabitants }
    }

    /// A file that may have one of `extensions` and no other, because any bytes would pass for it.
    pub(crate) fn read_as(&mut self, extensions: &[&str], reference: &str) -> Result<RVec<u8>> {
        if !extensions.iter().any(|it| reference.to_ascii_lowercase().ends_with(it)) {
            return Err(format!(
                "it refers to {reference:?}, whose name must end in {}",
                extensions[0]
            )
            .into());
        }
        self.read(reference)
    }

    /// The model's own name.
    pub(crate) fn model(&self) -> &str {
        &self.paths[0][self.prefix.len()..]
    }

    /// Whatever a model refers to gets published with it, so it may not reach out of its folder,
    /// or into a hidden one.
    /// A path that does, as exporters often write, is taken to mean a file beside the model.
    pub(crate) fn locate(&self, reference: &str) -> RString {
        let mut steps: Vec<_> = reference.split(['/', '\\']).filter(|step| *step != ".").collect();
        if steps.iter().any(|step| step.is_empty() || step.starts_with('.') || step.contains(':')) {
            steps.drain(..steps.len() - 1);
        }
        format!("{}{}", self.prefix, steps.join("/")).into()
    }

    fn read(&mut self, reference: &str) -> Result<RVec<u8>> {
        let path = self.locate(reference);
        let bytes = self.files.read(&path).map_err(|why| {
            format!("it needs {reference:?} ({why}); put that file in the model's folder")
        })?;
        if !self.paths.contains(&path) {
            self.paths.push(path);
        }
        Ok(bytes)
    }

    /// The picture in a file. A model is still worth seeing without it.
    pub(crate) fn texture_file(&mut self, reference: &str) -> Option<RArc<Texture>> {
        self.texture(reference, |folder| Ok(folder.read(reference)?.into()))
    }

    /// The picture called `name`, read by `bytes` the first time that it is asked for.
    pub(crate) fn texture(
        &mut self,
        name: &str,
        bytes: impl FnOnce(&mut Self) -> Result<Vec<u8>>,
    ) -> Option<RArc<Texture>> {
        if let Some(known) = self.textures.get(name) {
            return known.clone();
        }
        let read_before = self.paths.len();
        let texture = bytes(self).and_then(|bytes| decode(name, &bytes)).inspect_err(|why| {
            self.paths.truncate(read_before);
            self.warnings.push(format!("a texture is left out: {why}"));
        });
        self.textures.entry(name.to_owned()).or_insert(texture.ok()).clone()
    }
}

fn decode(name: &str, bytes: &[u8]) -> Result<RArc<Texture>> {
    // A TGA file has no mark to know it by.
    let format = image::guess_format(bytes).or_else(|_| image::ImageFormat::from_path(name));
    let image = format.and_then(|format| image::load_from_memory_with_format(bytes, format));
    let image = image.map_err(|why| format!("{name:?} does not decode ({why}); save it as PNG"))?;
    let (width, height) = (image.width(), image.height());
    Ok(RArc::new(Texture { width, height, pixels: image.into_rgba8().into_raw().into() }))
}
