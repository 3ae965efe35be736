//! Reads the files that a model refers to, and collects the warnings about the model.

use crate::decompression::DecompressionBudget;
use crate::images::ImageDecoder;
use madake_module::abi::{RArc, RString, RVec};
use madake_module::{Error, Result};
use madake_world::{bundles::Files, models::Inhabitant, models::Texture};
use sha2::{Digest, Sha256};
use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap, HashSet};

/// The most names in the warning that lists what was left out.
const MAX_LEFT_OUT_NAMES: usize = 40;

/// Why a model is read.
#[derive(Clone, Copy, PartialEq, serde::Serialize, serde::Deserialize)]
pub(crate) enum Purpose {
    /// A user is bringing the file, and can export it again.
    Import,
    /// The file is in a session already, and must open as far as it can.
    Display,
}

pub(crate) struct ModelResources<'a> {
    purpose: Purpose,
    files: &'a Files,
    /// The path of the model's folder: empty, or ending in a slash.
    prefix: &'a str,
    textures: HashMap<String, Result<RArc<Texture>>>,
    images: ImageDecoder,
    lowercase_paths: HashSet<String>,
    left_out: BTreeSet<String>,
    warnings: BTreeSet<String>,
    pub(crate) decompression: DecompressionBudget,
    /// The paths of the files that the model consists of, the main file first.
    pub(crate) paths: RVec<RString>,
    /// The running hash of the contents of the files that have been read, for the model's digest.
    pub(crate) hasher: Sha256,
    pub(crate) inhabitants: RVec<Inhabitant>,
}

impl<'a> ModelResources<'a> {
    pub(crate) fn of(files: &'a Files, model: &'a str, purpose: Purpose) -> Self {
        let prefix = model.trim_end_matches(|c| c != '/');
        Self {
            purpose,
            files,
            prefix,
            textures: HashMap::new(),
            images: ImageDecoder::default(),
            lowercase_paths: HashSet::new(),
            left_out: BTreeSet::new(),
            warnings: BTreeSet::new(),
            decompression: DecompressionBudget::default(),
            paths: vec![model.into()].into(),
            hasher: Sha256::new(),
            inhabitants: RVec::new(),
        }
    }

    pub(crate) fn warn(&mut self, text: impl Into<String>) {
        self.warnings.insert(text.into());
    }

    /// Reports that the model's shape might be wrong: as an error for an import, or else as a warning.
    pub(crate) fn doubt_shape(&mut self, why: Error) -> Result<()> {
        if self.purpose == Purpose::Import {
            return Err(why);
        }
        self.warn(why.to_string());
        Ok(())
    }

    /// Notes a feature of the file that is not shown, for a warning that names them all.
    pub(crate) fn leave_out(&mut self, feature: &str) {
        self.left_out.insert(format!("{feature:.60}"));
    }

    pub(crate) fn warnings(&self) -> Vec<String> {
        let mut names = Vec::from_iter(self.left_out.iter().map(String::as_str));
        if names.len() > MAX_LEFT_OUT_NAMES {
            names.splice(MAX_LEFT_OUT_NAMES.., ["and more"]);
        }
        let left_out = (!names.is_empty()).then(|| format!("left out: {}", names.join(", ")));
        left_out.into_iter().chain(self.warnings.iter().cloned()).collect()
    }

    /// Reads a file whose name must end in one of `extensions`. This is for formats that accept any
    /// bytes, through which a model could otherwise have an unrelated file published with it.
    pub(crate) fn read_with_extension(
        &mut self,
        extensions: &[&str],
        reference: &str,
    ) -> Result<RVec<u8>> {
        if !madake_kit::has_extension(reference, extensions) {
            return Err(format!(
                "it refers to {reference:?}, whose name must end in {}",
                extensions[0]
            )
            .into());
        }
        self.read(reference)
    }

    /// The model's file name, without its folder.
    pub(crate) fn model_name(&self) -> &str {
        &self.paths[0][self.prefix.len()..]
    }

    /// The path of the file that `reference` resolves to. References to one file that are spelt
    /// differently get the same path.
    pub(crate) fn locate(&self, reference: &str) -> RString {
        format!("{}{}", self.prefix, confine_to_folder(reference)).into()
    }

    /// Reads the file that `reference` names or, failing that, one of that name beside the model.
    fn read(&mut self, reference: &str) -> Result<RVec<u8>> {
        let mut path = self.locate(reference);
        let mut bytes = self.files.read(&path);
        let beside = self.locate(path.rsplit('/').next().unwrap_or_default());
        if bytes.is_err()
            && beside != path
            && let Ok(found) = self.files.read(&beside)
        {
            self.warn(format!(
                "{reference:?} is missing, so the file of that name beside the model is used"
            ));
            bytes = Ok(found);
            path = beside;
        }
        let bytes = bytes.map_err(|why| {
            format!("it needs {reference:?} ({why}); put that file in the model's folder")
        })?;
        // Many spellings can lead to one file, and each reading of it takes memory.
        if self.lowercase_paths.insert(path.to_lowercase()) {
            self.decompression.allow_for(bytes.len());
        } else {
            self.decompression.spend(bytes.len())?;
        }
        if !self.paths.contains(&path) {
            self.hasher.update(&bytes);
            self.paths.push(path);
        }
        Ok(bytes)
    }

    /// Loads the texture in a file. A failure is only a warning, since the model is still worth
    /// showing.
    pub(crate) fn texture_file(&mut self, reference: &str) -> Option<RArc<Texture>> {
        self.first_texture_file([reference])
    }

    /// Loads the first of several alternative files that is a texture, and warns if none is.
    pub(crate) fn first_texture_file(
        &mut self,
        references: impl IntoIterator<Item: AsRef<str>>,
    ) -> Option<RArc<Texture>> {
        let mut first_failure = None;
        for reference in references {
            let reference = reference.as_ref();
            let read = |resources: &mut Self| Ok(Vec::from(resources.read(reference)?).into());
            match self.cached_texture(&self.locate(reference), read) {
                Ok(texture) => return Some(texture),
                Err(why) => first_failure = first_failure.or(Some(why)),
            }
        }
        self.warn_of_texture(&first_failure?);
        None
    }

    /// Loads a texture that is inside the model's file, and warns if that fails. `bytes` is called
    /// only for the first request of each `name`.
    pub(crate) fn texture<'b>(
        &mut self,
        name: &str,
        bytes: impl FnOnce(&mut Self) -> Result<Cow<'b, [u8]>>,
    ) -> Option<RArc<Texture>> {
        self.cached_texture(name, bytes).map_err(|why| self.warn_of_texture(&why)).ok()
    }

    fn warn_of_texture(&mut self, why: &Error) {
        self.warn(format!("a texture is left out: {why}"));
    }

    fn cached_texture<'b>(
        &mut self,
        name: &str,
        bytes: impl FnOnce(&mut Self) -> Result<Cow<'b, [u8]>>,
    ) -> Result<RArc<Texture>> {
        if let Some(known) = self.textures.get(name) {
            return known.clone();
        }
        let read_before = self.paths.len();
        let hasher_before = self.hasher.clone();
        let texture = bytes(self).and_then(|bytes| self.images.decode(name, &bytes));
        if texture.is_err() {
            // The file is not published with the model, so it must not count in its digest.
            self.paths.truncate(read_before);
            self.hasher = hasher_before;
        }
        self.textures.insert(name.to_owned(), texture.clone());
        texture
    }
}

/// Converts a reference to a path relative to the model's folder.
///
/// Every file that a model refers to is published with the model, so a reference must not leave
/// that folder or enter a hidden one. Exporters often write such paths, and they are reduced to
/// their file name, which means a file beside the model.
pub(crate) fn confine_to_folder(reference: &str) -> String {
    // Some exporters double their backslashes.
    let reference = reference.replace("\\\\", "/");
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
    fn a_texture_that_is_left_out_does_not_change_the_digest() {
        let files = Files::new(|_| Ok(b"no picture".into()));
        let mut resources = ModelResources::of(&files, "a.obj", Purpose::Import);
        assert!(resources.texture_file("a.png").is_none());
        assert_eq!(resources.hasher.finalize(), Sha256::new().finalize());
    }

    #[test]
    fn textures_share_a_budget_and_each_file_counts_once() {
        let files = Files::new(|_| Ok(crate::tests::red_png()));
        for (pixel_budget, has_room) in [(4, true), (3, false)] {
            let images = ImageDecoder { pixel_budget };
            let mut resources =
                ModelResources { images, ..ModelResources::of(&files, "a.obj", Purpose::Import) };
            let names = ["a.png", "./a.png", "C:/a.png", "b.png"];
            let found = names.map(|name| resources.texture_file(name).is_some());
            assert_eq!(found, [true, true, true, has_room]);
            assert_eq!(resources.warnings().concat().contains("make them smaller"), !has_room);
        }
    }
}
