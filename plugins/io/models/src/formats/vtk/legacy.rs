//! Parses VTK's legacy format, in text or binary, up to version 5.1.

use super::dataset::{Cells, Dataset, to_colours, unsupported_dataset};
use crate::errors::{damaged, ends_early};
use crate::patient_space;
use crate::raw_mesh::RawModel;
use crate::resources::ModelResources;
use crate::scalar::{ByteOrder, Scalar};
use crate::text::ByteCursor;
use madake_module::{Error, Result};
use madake_world::Axes;

pub(super) fn parse(bytes: &[u8], resources: &mut ModelResources) -> Result<RawModel> {
    let mut cursor = ByteCursor { rest: bytes };
    if !cursor.line().is_some_and(|line| line.to_ascii_lowercase().starts_with(b"# vtk")) {
        return Err(damaged("it does not start with \"# vtk DataFile\""));
    }
    let _title = cursor.line();
    let mut parser = Parser {
        cursor,
        is_binary: false,
        dataset: Dataset::default(),
        axes: None,
        last_components: 0,
        tuples: 0,
        is_point_data: true,
        resources,
    };
    while let Some(line) = parser.line() {
        parser.section(&line)?;
    }
    let Parser { dataset, axes, .. } = parser;
    Ok(RawModel { meshes: vec![dataset.into_raw_mesh(resources)?], axes, ..RawModel::default() })
}

/// The words of a line that starts a section or an array.
struct Line(Vec<String>);

impl Line {
    fn word(&self, nth: usize) -> &str {
        self.0.get(nth).map_or("", String::as_str)
    }

    fn keyword(&self) -> String {
        self.word(0).to_ascii_uppercase()
    }

    fn count(&self, nth: usize) -> Result<usize> {
        self.word(nth).parse().map_err(|_| self.unexpected())
    }

    fn unexpected(&self) -> Error {
        damaged(format!("it has the line {:?}", self.0.join(" ")))
    }
}

struct Parser<'a, 'f> {
    cursor: ByteCursor<'a>,
    is_binary: bool,
    dataset: Dataset,
    axes: Option<Axes>,
    /// How many components each tuple of the last array has.
    last_components: usize,
    /// How many points or cells the attributes that follow describe.
    tuples: usize,
    is_point_data: bool,
    resources: &'a mut ModelResources<'f>,
}

impl<'a> Parser<'a, '_> {
    /// Reads the next line that is not blank, and skips any `METADATA` block before it.
    fn line(&mut self) -> Option<Line> {
        loop {
            let line = self.cursor.line()?.trim_ascii();
            if line.eq_ignore_ascii_case(b"METADATA") {
                self.skip_metadata()?;
            } else if line.iter().any(u8::is_ascii_graphic) && !line.starts_with(b"#") {
                let text = String::from_utf8_lossy(&line[..line.len().min(1024)]);
                return Some(Line(text.split_ascii_whitespace().map(String::from).collect()));
            }
        }
    }

    /// A blank line ends the block, but it may also stand for a component that has no name.
    fn skip_metadata(&mut self) -> Option<()> {
        loop {
            match self.cursor.line()?.trim_ascii() {
                b"" => return Some(()),
                b"COMPONENT_NAMES" => {
                    for _ in 0..self.last_components {
                        self.cursor.line()?;
                    }
                }
                _ => {}
            }
        }
    }

    /// Reads the next line if it starts with `keyword`.
    fn line_with(&mut self, keyword: &str) -> Option<Line> {
        let before = self.cursor;
        let line = self.line().filter(|line| line.keyword() == keyword);
        if line.is_none() {
            self.cursor = before;
        }
        line
    }

    fn section(&mut self, line: &Line) -> Result<()> {
        match line.keyword().as_str() {
            "ASCII" => self.is_binary = false,
            "BINARY" => self.is_binary = true,
            "DATASET" => {
                if !["POLYDATA", "UNSTRUCTURED_GRID"].contains(&&*line.word(1).to_ascii_uppercase())
                {
                    return Err(unsupported_dataset(line.word(1)));
                }
            }
            "POINTS" => self.dataset.points = self.numbers(line.word(2), line.count(1)?, 3)?,
            "VERTICES" => self.dataset.vertices = self.cells(line)?,
            "LINES" => self.dataset.lines = self.cells(line)?,
            "POLYGONS" => self.dataset.polygons = self.cells(line)?,
            "TRIANGLE_STRIPS" => self.dataset.strips = self.cells(line)?,
            "CELLS" => self.dataset.mixed = self.cells(line)?,
            "CELL_TYPES" => self.dataset.mixed.types = self.numbers("int", line.count(1)?, 1)?,
            keyword @ ("POINT_DATA" | "CELL_DATA") => {
                self.tuples = line.count(1)?;
                self.is_point_data = keyword == "POINT_DATA";
            }
            "FIELD" => {
                for _ in 0..line.count(2)? {
                    let array = self.line().ok_or_else(ends_early)?;
                    if array.word(0) != "NULL_ARRAY" {
                        self.skip_array(
                            array.word(0),
                            array.word(3),
                            array.count(2)?,
                            array.count(1)?,
                        )?;
                    }
                }
            }
            _ => self.attribute(line)?,
        }
        Ok(())
    }

    fn attribute(&mut self, line: &Line) -> Result<()> {
        let name = line.word(1);
        let colour_type = if self.is_binary { "unsigned_char" } else { "float" };
        let (scalar, components) = match line.keyword().as_str() {
            "NORMALS" => {
                let normals = self.numbers(line.word(2), self.tuples, 3)?;
                if self.is_point_data {
                    self.dataset.normals = normals;
                }
                return Ok(());
            }
            "COLOR_SCALARS" => return self.colours(colour_type, line.count(2)?),
            "SCALARS" => {
                let components = line.count(3).unwrap_or(1);
                self.line_with("LOOKUP_TABLE");
                if components >= 3 && line.word(2) == "unsigned_char" {
                    return self.colours(line.word(2), components);
                }
                (line.word(2), components)
            }
            "LOOKUP_TABLE" => return self.numbers(colour_type, line.count(2)?, 4).map(drop),
            "TEXTURE_COORDINATES" => {
                return self.numbers(line.word(3), self.tuples, line.count(2)?).map(drop);
            }
            "VECTORS" => (line.word(2), 3),
            "TENSORS" => (line.word(2), 9),
            "TENSORS6" => (line.word(2), 6),
            "GLOBAL_IDS" | "PEDIGREE_IDS" | "EDGE_FLAGS" => (line.word(2), 1),
            _ => return Err(line.unexpected()),
        };
        self.skip_array(name, scalar, self.tuples, components)
    }

    fn colours(&mut self, scalar: &str, components: usize) -> Result<()> {
        let full_scale = if scalar == "float" { 1.0 } else { 255.0 };
        let numbers = self.numbers(scalar, self.tuples, components)?;
        let colours =
            to_colours(&Vec::from_iter(numbers.iter().map(|x| x / full_scale)), components);
        if self.is_point_data {
            self.dataset.point_colours = colours;
        } else {
            self.dataset.cell_colours = colours;
        }
        Ok(())
    }

    fn skip_array(
        &mut self,
        name: &str,
        scalar: &str,
        tuples: usize,
        components: usize,
    ) -> Result<()> {
        // An array before `POINT_DATA` and `CELL_DATA` describes the file, and has nothing to show.
        if self.tuples > 0 {
            let name = percent_encoding::percent_decode_str(name).decode_utf8_lossy();
            self.resources.leave_out(&format!("the array {name:?}"));
        }
        let count = tuples.saturating_mul(components);
        self.last_components = components;
        match scalar {
            "string" if name == "SPACE" && count == 1 => {
                self.axes = patient_space::axes_named(self.string()?);
                Ok(())
            }
            "string" | "utf8_string" => (0..count).try_for_each(|_| self.string().map(drop)),
            "bit" if self.is_binary => self.cursor.take(count.div_ceil(8)).map(drop),
            "bit" => self.numbers("int", tuples, components).map(drop),
            _ => self.numbers(scalar, tuples, components).map(drop),
        }
    }

    /// In a binary file, the top two bits of a string's length say how many bytes that length has.
    fn string(&mut self) -> Result<&'a [u8]> {
        if !self.is_binary {
            return self.cursor.line().ok_or_else(ends_early);
        }
        let first = self.cursor.take(1)?[0];
        let others = self.cursor.take((8 >> (first >> 6)) - 1)?;
        let length =
            others.iter().fold(u64::from(first & 63), |high, low| high << 8 | u64::from(*low));
        self.cursor.take(usize::try_from(length).unwrap_or(usize::MAX))
    }

    fn numbers(&mut self, scalar: &str, tuples: usize, components: usize) -> Result<Vec<f64>> {
        let unknown = || damaged(format!("an array has the type {scalar:?}"));
        let scalar = Scalar::named(scalar).ok_or_else(unknown)?;
        let count = tuples.saturating_mul(components);
        self.last_components = components;
        if self.is_binary {
            let bytes = self.cursor.take(count.saturating_mul(scalar.size()))?;
            return Ok(scalar.decode_all(bytes, ByteOrder::Big));
        }
        (0..count).map(|_| self.cursor.number()).collect()
    }

    fn cells(&mut self, line: &Line) -> Result<Cells> {
        let mut cells = Cells::default();
        if let Some(offsets) = self.line_with("OFFSETS") {
            cells.ends =
                self.numbers(offsets.word(1), line.count(1)?, 1)?.into_iter().skip(1).collect();
            let connectivity = self.line_with("CONNECTIVITY").ok_or_else(ends_early)?;
            cells.connectivity = self.numbers(connectivity.word(1), line.count(2)?, 1)?;
            return Ok(cells);
        }
        // Before version 5, each cell's indices follow their number.
        let numbers = self.numbers("int", line.count(2)?, 1)?;
        let mut rest = numbers.as_slice();
        while let Some(size) = rest.split_off_first() {
            cells.connectivity.extend(rest.split_off(..*size as usize).ok_or_else(ends_early)?);
            cells.ends.push(cells.connectivity.len() as f64);
        }
        Ok(cells)
    }
}
