//! Loads, decompresses and caches a world's files. Each is read once, however often it is inlined.

use super::{graph::VrmlGraph, parser};
use crate::resources::{ModelResources, confine_to_folder};
use madake_files::decode_text;
use madake_module::Result;
use std::{collections::HashMap, rc::Rc};

const WORLD_EXTENSIONS: &[&str] = &[".wrl", ".wrz", ".wrl.gz", ".vrml"];
const HEADER: &str = "#VRML V2.0";
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

pub(super) struct WorldFiles {
    /// The result of parsing each file, keyed by its path relative to the model's folder.
    graphs: HashMap<String, Result<Rc<VrmlGraph>>>,
}

impl WorldFiles {
    /// Parses the model's main file, and returns the cache together with that file's graph.
    pub(super) fn of(
        bytes: &[u8],
        resources: &mut ModelResources,
    ) -> Result<(Self, Rc<VrmlGraph>)> {
        let mut files = Self { graphs: HashMap::new() };
        let name = resources.model_name().to_owned();
        let graph = files.parse(&name, bytes, resources)?;
        files.graphs.insert(graph.path.clone(), Ok(graph.clone()));
        Ok((files, graph))
    }

    pub(super) fn inlined(
        &mut self,
        reference: &str,
        resources: &mut ModelResources,
    ) -> Result<Rc<VrmlGraph>> {
        let path = confine_to_folder(reference);
        if let Some(known) = self.graphs.get(&path) {
            return known.clone();
        }
        let graph = resources
            .read_with_extension(WORLD_EXTENSIONS, reference)
            .and_then(|bytes| self.parse(&path, &bytes, resources));
        self.graphs.entry(path).or_insert(graph).clone()
    }

    fn parse(
        &self,
        path: &str,
        bytes: &[u8],
        resources: &mut ModelResources,
    ) -> Result<Rc<VrmlGraph>> {
        let gunzip =
            || resources.decompression.read_to_end(flate2::read::MultiGzDecoder::new(bytes));
        let decompressed = bytes.starts_with(&GZIP_MAGIC).then(gunzip).transpose()?;
        let text = decode_text(decompressed.as_deref().unwrap_or(bytes));
        let start = text.trim_start();
        if start.starts_with("#VRML V1") || start.starts_with("#X3D") {
            return Err(
                format!("{path} is {:.9}; export it as VRML 2.0 (VRML97)", &start[1..]).into()
            );
        }
        // Only the main file needs a header. Fragments that are written to be inlined often have
        // none.
        if !start.starts_with(HEADER) && self.graphs.is_empty() {
            let advice = format!("if it is VRML97, make its first line \"{HEADER} utf8\"");
            return Err(format!("line 1 has no VRML header; {advice}").into());
        }
        parser::parse(path, &text).map(Rc::new)
    }
}

/// Resolves a URL that appears in the file `from` to a path relative to the model's folder. A
/// remote URL is returned unchanged.
pub(super) fn resolve(from: &str, url: &str) -> String {
    if is_remote(url) {
        return url.into();
    }
    let url = percent_encoding::percent_decode_str(url).decode_utf8_lossy();
    let mut steps = Vec::from_iter(from.split('/'));
    steps.pop();
    for step in url.trim_start_matches("file:").split(['/', '\\']).filter(|step| *step != ".") {
        if step != ".." || steps.pop_if(|last| *last != "..").is_none() {
            steps.push(step);
        }
    }
    steps.join("/")
}

pub(super) fn is_remote(url: &str) -> bool {
    url.contains("://") && !url.starts_with("file:")
}
