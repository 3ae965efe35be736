//! Loads, decompresses and caches a world's files. Each is read once, however often it is inlined.

use super::{graph::VrmlGraph, parser};
use crate::encoding::decode_text;
use crate::errors::damaged;
use crate::resources::{ModelResources, confine_to_folder};
use madake_module::Result;
use std::{collections::HashMap, io::Read, rc::Rc};

const WORLD_EXTENSIONS: &[&str] = &[".wrl", ".wrz", ".wrl.gz", ".vrml"];
const HEADER: &str = "#VRML V2.0";
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
/// A world's gzipped files may expand to this many times their size, plus
/// [`EXTRA_DECOMPRESSED_BYTES`] in total. This stops decompression bombs.
const MAX_COMPRESSION_RATIO: usize = 100;
const EXTRA_DECOMPRESSED_BYTES: usize = 64 << 20;

pub(super) struct WorldFiles {
    /// The result of parsing each file, keyed by its path relative to the model's folder.
    graphs: HashMap<String, Result<Rc<VrmlGraph>>>,
    byte_budget: usize,
}

impl WorldFiles {
    /// Parses the model's main file, and returns the cache together with that file's graph.
    pub(super) fn of(bytes: &[u8], resources: &ModelResources) -> Result<(Self, Rc<VrmlGraph>)> {
        let mut files = Self { graphs: HashMap::new(), byte_budget: EXTRA_DECOMPRESSED_BYTES };
        let graph = files.parse(resources.model_name(), bytes)?;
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
            .and_then(|bytes| self.parse(&path, &bytes));
        self.graphs.entry(path).or_insert(graph).clone()
    }

    fn parse(&mut self, path: &str, bytes: &[u8]) -> Result<Rc<VrmlGraph>> {
        let decompressed =
            bytes.starts_with(&GZIP_MAGIC).then(|| self.decompress(path, bytes)).transpose()?;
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

    fn decompress(&mut self, path: &str, bytes: &[u8]) -> Result<Vec<u8>> {
        let limit = self.byte_budget + MAX_COMPRESSION_RATIO * bytes.len();
        let mut decompressed = Vec::new();
        let mut stream = flate2::read::MultiGzDecoder::new(bytes).take(limit as u64 + 1);
        let outcome = stream.read_to_end(&mut decompressed);
        // A file that fails spends the budget too. Otherwise each of many bad files could use all
        // of it.
        self.byte_budget = limit.saturating_sub(decompressed.len());
        if outcome.map_err(damaged)? > limit {
            let advice = "unpack it with gunzip";
            return Err(format!(
                "{path} unpacks to over {MAX_COMPRESSION_RATIO} times its size; {advice}"
            )
            .into());
        }
        Ok(decompressed)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decompression_is_limited_by_the_ratio_and_the_budget() {
        let packed = crate::tests::gzip(&vec![b' '; 1 << 20]);
        let needed = (1 << 20) - MAX_COMPRESSION_RATIO * packed.len();
        for (byte_budget, fits) in [(needed, true), (needed - 1, false)] {
            let mut files = WorldFiles { graphs: HashMap::new(), byte_budget };
            assert_eq!((files.decompress("a.wrz", &packed).is_ok(), files.byte_budget), (fits, 0));
        }
    }
}
