//! Parses a PLY file's header.

use crate::errors::damaged;
use crate::scalar::{ByteOrder, Scalar};
use crate::text::ByteCursor;
use madake_module::Result;
use std::cell::Cell;

pub(super) struct Property {
    /// The name, in lowercase.
    pub(super) name: String,
    pub(super) scalar: Scalar,
    /// The type of the length that precedes the values, if the property is a list.
    pub(super) list_length: Option<Scalar>,
    /// Whether the property is shown, which [`Element::find`] assumes. The others are named as left out.
    pub(super) is_used: Cell<bool>,
}

pub(super) struct Element {
    pub(super) name: String,
    pub(super) count: usize,
    pub(super) properties: Vec<Property>,
}

impl Element {
    /// The index of the first property that has one of these names.
    pub(super) fn find(&self, names: &[&str]) -> Option<usize> {
        let found =
            self.properties.iter().position(|property| names.contains(&property.name.as_str()))?;
        self.properties[found].is_used.set(true);
        Some(found)
    }
}

#[derive(Default)]
pub(super) struct Header {
    /// None for a text file.
    pub(super) byte_order: Option<ByteOrder>,
    pub(super) elements: Vec<Element>,
    /// The files that `TextureFile` comments name, in order.
    pub(super) textures: Vec<String>,
}

impl Header {
    /// Reads the header, and leaves `cursor` at the data. A line with no known keyword is a comment.
    pub(super) fn parse(cursor: &mut ByteCursor) -> Result<Self> {
        if !cursor.word().is_some_and(|magic| magic.eq_ignore_ascii_case(b"ply")) {
            return Err(damaged("it does not start with \"ply\""));
        }
        let ends_lines_with_cr =
            cursor.rest.starts_with(b"\r") && !cursor.rest.starts_with(b"\r\n");
        let mut header = Self::default();
        loop {
            let before = cursor.rest;
            let bytes = cursor.line().ok_or_else(|| damaged("its header has no end"))?;
            let line = String::from_utf8_lossy(bytes);
            if line.trim() == "end_header" {
                // After a lone CR, a byte that looks like an LF is the first of the data.
                if ends_lines_with_cr {
                    cursor.rest = before.get(bytes.len() + 1..).unwrap_or_default();
                }
                return Ok(header);
            }
            header
                .add(&line)
                .ok_or_else(|| damaged(format!("its header has {:?}", line.trim())))?;
        }
    }

    fn add(&mut self, line: &str) -> Option<()> {
        let lowercase = line.to_ascii_lowercase();
        match Vec::from_iter(lowercase.split_ascii_whitespace())[..] {
            ["format", "ascii", ..] => self.byte_order = None,
            ["format", "binary_little_endian", ..] => self.byte_order = Some(ByteOrder::Little),
            ["format", "binary_big_endian", ..] => self.byte_order = Some(ByteOrder::Big),
            ["element", name, count, ..] => {
                let count = count.parse().ok()?;
                self.elements.push(Element { name: name.into(), count, properties: Vec::new() });
            }
            ["property", "list", length, scalar, name, ..] => {
                self.add_property(name, scalar, Some(Scalar::named(length)?))?;
            }
            ["property", scalar, name, ..] => self.add_property(name, scalar, None)?,
            ["format" | "element" | "property", ..] => return None,
            ["comment", "texturefile", _, ..] => {
                let name = &line[lowercase.find("texturefile")? + "texturefile".len()..];
                self.textures.push(name.trim().trim_matches('"').into());
            }
            _ => {}
        }
        Some(())
    }

    fn add_property(
        &mut self,
        name: &str,
        scalar: &str,
        list_length: Option<Scalar>,
    ) -> Option<()> {
        let property = Property {
            name: name.into(),
            scalar: Scalar::named(scalar)?,
            list_length,
            is_used: Cell::new(false),
        };
        self.elements.last_mut()?.properties.push(property);
        Some(())
    }
}
