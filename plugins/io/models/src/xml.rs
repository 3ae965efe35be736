//! Reads the tags and text of an XML document in order, without building a tree.

use crate::errors::{damaged, ends_early, not_a_number};
use crate::text::parse_number;
use madake_module::Result;
use quick_xml::events::{BytesStart, Event};
use std::borrow::Cow;

pub(crate) enum XmlEvent<'a> {
    Start(XmlTag<'a>),
    /// An end tag, which an empty element has too, with its name without a prefix.
    End(String),
    Text(Cow<'a, [u8]>),
}

pub(crate) struct XmlTag<'a>(BytesStart<'a>);

impl XmlTag<'_> {
    /// The element's name, without a namespace prefix.
    pub(crate) fn name(&self) -> &str {
        std::str::from_utf8(self.0.local_name().into_inner()).unwrap_or_default()
    }

    /// The value of an attribute, whose `name` is given without a namespace prefix.
    pub(crate) fn text(&self, name: &str) -> Option<Cow<'_, str>> {
        let mut attributes = self.0.attributes();
        let mut attributes = attributes.with_checks(false).flatten();
        let found =
            attributes.find(|attribute| attribute.key.local_name().as_ref() == name.as_bytes());
        found?.normalized_value(quick_xml::XmlVersion::default()).ok()
    }

    pub(crate) fn optional_number(&self, name: &str) -> Result<Option<f64>> {
        let parse = |text: Cow<str>| parse_number(text.trim()).ok_or_else(|| not_a_number(&text));
        self.text(name).map(parse).transpose()
    }

    pub(crate) fn number(&self, name: &str) -> Result<f64> {
        self.optional_number(name)?
            .ok_or_else(|| damaged(format!("a <{}> has no {name}", self.name())))
    }
}

pub(crate) struct XmlReader<'a> {
    bytes: &'a [u8],
    reader: quick_xml::Reader<&'a [u8]>,
    depth: usize,
}

impl<'a> XmlReader<'a> {
    /// Reads UTF-8 without a byte order mark.
    pub(crate) fn new(bytes: &'a [u8]) -> Self {
        let mut reader = quick_xml::Reader::from_reader(bytes);
        reader.config_mut().expand_empty_elements = true;
        Self { bytes, reader, depth: 0 }
    }

    /// The next event, or None at the end of a whole document.
    pub(crate) fn next(&mut self) -> Result<Option<XmlEvent<'a>>> {
        loop {
            return Ok(Some(match self.reader.read_event().map_err(damaged)? {
                Event::Start(tag) => {
                    self.depth += 1;
                    XmlEvent::Start(XmlTag(tag))
                }
                Event::End(tag) => {
                    self.depth = self.depth.saturating_sub(1);
                    XmlEvent::End(String::from_utf8_lossy(tag.local_name().as_ref()).into())
                }
                Event::Text(text) => XmlEvent::Text(text.into_inner()),
                Event::Eof if self.depth > 0 => return Err(ends_early()),
                Event::Eof => return Ok(None),
                _ => continue,
            }));
        }
    }

    /// The bytes after the last event, which need not be XML.
    pub(crate) fn rest(&self) -> &'a [u8] {
        self.bytes.get(self.reader.buffer_position() as usize..).unwrap_or_default()
    }
}
