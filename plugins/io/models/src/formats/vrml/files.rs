//! The files of a world. Each is read once, however often it is inlined.

use super::{graph::Graph, syntax};
use crate::folder::Folder;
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
    graphs: HashMap<String, Rc<Graph>>,
    spare: usize,
}

impl Files {
    /// Also returns the model's own graph.
    pub(super) fn of(bytes: &[u8], folder: &Folder) -> Result<(Self, Rc<Graph>)> {
        let mut files = Self { graphs: HashMap::new(), spare: SPARE };
        files.parse(folder.model(), bytes).map(|graph| (files, graph))
    }

    pub(super) fn inlined(&mut self, path: &str, folder: &mut Folder) -> Result<Rc<Graph>> {
        match self.graphs.get(path) {
            Some(graph) => Ok(graph.clone()),
            None => self.parse(path, &folder.read_as(WORLDS, path)?),
        }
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
        let graph = Rc::new(syntax::parse(path, &text)?);
        self.graphs.insert(path.into(), graph.clone());
        Ok(graph)
    }

    fn unpack(&mut self, path: &str, bytes: &[u8]) -> Result<Vec<u8>> {
        let (room, mut unpacked) = (self.spare + MAX_RATIO * bytes.len(), Vec::new());
        let mut stream = flate2::read::MultiGzDecoder::new(bytes).take(room as u64 + 1);
        stream.read_to_end(&mut unpacked).map_err(damaged)?;
        self.spare = room.checked_sub(unpacked.len()).ok_or_else(|| {
            format!("{path} unpacks to over {MAX_RATIO} times its size; unpack it with gunzip")
        })?;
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
