//! Gives the bytes of a glTF file's buffer views, reading and decompressing each on first use.

use super::document::{Document, Meshopt, get};
use super::meshopt;
use crate::errors::damaged;
use crate::resources::ModelResources;
use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use madake_module::abi::{RString, RVec};
use madake_module::{Error, Result};
use std::borrow::Cow;
use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

const BUFFER_EXTENSIONS: &[&str] = &[".bin", ".glbin", ".glbuf"];
const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

pub(super) enum Uri<'a> {
    /// The base64 payload of a `data:` URI.
    Data(&'a str),
    Path(Cow<'a, str>),
}

impl<'a> Uri<'a> {
    pub(super) fn parse(uri: &'a str) -> Self {
        match uri.strip_prefix("data:").and_then(|rest| rest.split_once(";base64,")) {
            Some((_, payload)) => Self::Data(payload),
            None => Self::Path(percent_encoding::percent_decode_str(uri).decode_utf8_lossy()),
        }
    }
}

pub(super) fn decode_base64(payload: &str) -> Result<Vec<u8>> {
    BASE64.decode(payload).map_err(damaged)
}

pub(super) fn outside_buffer() -> Error {
    damaged("some data lies outside its buffer")
}

pub(super) struct Buffers<'a> {
    pub(super) document: &'a Document,
    binary_chunk: Option<&'a [u8]>,
    buffers: Vec<OnceCell<Rc<RVec<u8>>>>,
    /// The files that have been read, since several buffers may name the same.
    files: RefCell<HashMap<RString, Rc<RVec<u8>>>>,
    decompressed_views: Vec<OnceCell<Vec<u8>>>,
}

impl<'a> Buffers<'a> {
    pub(super) fn new(document: &'a Document, binary_chunk: Option<&'a [u8]>) -> Self {
        Self {
            document,
            binary_chunk,
            buffers: vec![OnceCell::new(); document.buffers.len()],
            files: RefCell::default(),
            decompressed_views: vec![OnceCell::new(); document.buffer_views.len()],
        }
    }

    pub(super) fn view(&self, index: usize, resources: &mut ModelResources) -> Result<&[u8]> {
        let view = get(&self.document.buffer_views, index, "buffer view")?;
        let Some(compressed) = &view.extensions.meshopt else {
            return self.slice(view.buffer, view.byte_offset, view.byte_length, resources);
        };
        if let Some(known) = self.decompressed_views[index].get() {
            return Ok(known);
        }
        let Meshopt { buffer, byte_offset, byte_length, count, byte_stride, .. } = *compressed;
        let source = self.slice(buffer, byte_offset, byte_length, resources)?;
        resources.decompression.spend(count.saturating_mul(byte_stride))?;
        let bytes = meshopt::decode(compressed, source)?;
        Ok(self.decompressed_views[index].get_or_init(|| bytes))
    }

    fn slice(
        &self,
        buffer: usize,
        offset: usize,
        length: usize,
        resources: &mut ModelResources,
    ) -> Result<&[u8]> {
        let rest = self.buffer(buffer, resources)?.get(offset..);
        rest.and_then(|rest| rest.get(..length)).ok_or_else(outside_buffer)
    }

    fn buffer(&self, index: usize, resources: &mut ModelResources) -> Result<&[u8]> {
        let Some(uri) = &get(&self.document.buffers, index, "buffer")?.uri else {
            return self.binary_chunk.ok_or_else(|| damaged("a buffer has no data"));
        };
        if let Some(known) = self.buffers[index].get() {
            return Ok(known);
        }
        let bytes = match Uri::parse(uri) {
            Uri::Data(payload) => Rc::new(decode_base64(payload)?.into()),
            Uri::Path(path) => self.file(&path, resources)?,
        };
        Ok(self.buffers[index].get_or_init(|| bytes))
    }

    fn file(&self, reference: &str, resources: &mut ModelResources) -> Result<Rc<RVec<u8>>> {
        let path = resources.locate(reference);
        if let Some(known) = self.files.borrow().get(&path) {
            return Ok(known.clone());
        }
        let bytes = Rc::new(resources.read_with_extension(BUFFER_EXTENSIONS, reference)?);
        self.files.borrow_mut().insert(path, bytes.clone());
        Ok(bytes)
    }
}
