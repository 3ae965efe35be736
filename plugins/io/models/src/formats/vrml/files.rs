//! The files of a world. Each is read once, however often it is inlined.

use super::{graph::Graph, syntax};
use crate::folder::{Folder, confine};
use crate::formats::{damaged, text};
use madake_module::Result;
use std::{collections::HashMap, io::Read, rc::Rc};

const WORLDS: &[&str] = &[".wrl", ".wrz", ".wrl.gz", ".vrml"];
const HEADER: &str = "#VRML V2.0";
const GZIP: [u8; 2] = [0x1f, 0x8b];
/// Compressed files may unpack to so many times their size, and to so many bytes more in all.
const MAX_RATIO: usize = 100;
const SPARE: usize = 64 << 20;

pub(super) struct Files {
    /// By their paths from the model's folder.
    graphs: HashMap<String, Result<Rc<Graph>>>,
    spare: usize,
}

impl Files {
    /// Also returns the model's own graph.
    pub(super) fn of(bytes: &[u8], folder: &Folder) -> Result<(Self, Rc<Graph>)> {
        let mut files = Self { graphs: HashMap::new(), spare: SPARE };
        let graph = files.parse(folder.model(), bytes)?;
        files.graphs.insert(graph.path.clone(), Ok(graph.clone()));
        Ok((files, graph))
    }

    pub(super) fn inlined(&mut self, reference: &str, folder: &mut Folder) -> Result<Rc<Graph>> {
        let path = confine(reference);
        if let Some(known) = self.graphs.get(&path) {
            return known.clone();
        }
        let graph = folder.read_as(WORLDS, reference).and_then(|bytes| self.parse(&path, &bytes));
        self.graphs.entry(path).or_insert(graph).clone()
    }

    fn parse(&mut self, path: &str, bytes: &[u8]) -> Result<Rc<Graph>> {
        let unpacked = bytes.starts_with(&GZIP).then(|| self.unpack(path, bytes)).transpose()?;
        let text = text(unpacked.as_deref().unwrap_or(bytes));
        let start = text.trim_start();
        if start.starts_with("#VRML V1") || start.starts_with("#X3D") {
            return Err(
                format!("{path} is {:.9}; export it as VRML 2.0 (VRML97)", &start[1..]).into()
            );
        }
        // Fragments that are made to be inlined often have none.
        if !start.starts_with(HEADER) && self.graphs.is_empty() {
            let advice = format!("if it is VRML97, make its first line \"{HEADER} utf8\"");
            return Err(format!("line 1 has no VRML header; {advice}").into());
        }
        syntax::parse(path, &text).map(Rc::new)
    }

    fn unpack(&mut self, path: &str, bytes: &[u8]) -> Result<Vec<u8>> {
        let (room, mut unpacked) = (self.spare + MAX_RATIO * bytes.len(), Vec::new());
        let mut stream = flate2::read::MultiGzDecoder::new(bytes).take(room as u64 + 1);
        let outcome = stream.read_to_end(&mut unpacked);
        // One that fails has spent it too, or each of many could.
        self.spare = room.saturating_sub(unpacked.len());
        if outcome.map_err(damaged)? > room {
            let advice = "unpack it with gunzip";
            return Err(
                format!("{path} unpacks to over {MAX_RATIO} times its size; {advice}").into()
            );
        }
        Ok(unpacked)
    }
}

/// What a URL in the file `from` means: a path from the model's folder, unless it is on the web.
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
    fn a_file_unpacks_to_a_hundred_times_its_size_and_what_is_spare() {
        let packed = crate::tests::gzip(&vec![b' '; 1 << 20]);
        let needed = (1 << 20) - MAX_RATIO * packed.len();
        for (spare, fits) in [(needed, true), (needed - 1, false)] {
            let mut files = Files { graphs: HashMap::new(), spare };
            assert_eq!((files.unpack("a.wrz", &packed).is_ok(), files.spare), (fits, 0));
        }
    }
}
