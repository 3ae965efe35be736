//! Parses VTK's XML files of polygonal data (`.vtp`) and of unstructured grids (`.vtu`).

use super::dataset::{Dataset, to_colours, unsupported_dataset};
use super::xml_arrays::{BinaryFormat, BinarySource};
use crate::errors::{damaged, ends_early};
use crate::patient_space;
use crate::raw_mesh::{MAX_ELEMENTS, RawModel, too_many_elements};
use crate::resources::ModelResources;
use crate::scalar::Scalar;
use crate::text::ByteCursor;
use crate::xml::{XmlEvent, XmlReader, XmlTag};
use madake_module::Result;
use std::rc::Rc;

/// A `DataArray` element. Its data may be at the end of the file, so it is decoded after parsing.
struct DataArray<'a> {
    tag: XmlTag<'a>,
    /// The element that contains the array, such as `Points` or `PointData`.
    parent: Rc<XmlTag<'a>>,
    text: Vec<u8>,
}

#[derive(Default)]
struct XmlFile<'a> {
    format: Option<BinaryFormat>,
    field_data: Vec<DataArray<'a>>,
    /// The arrays of each `Piece`.
    pieces: Vec<Vec<DataArray<'a>>>,
    appended: &'a [u8],
    is_appended_base64: bool,
}

pub(super) fn parse(bytes: &[u8], resources: &mut ModelResources) -> Result<RawModel> {
    let file = XmlFile::parse(bytes)?;
    let mut model = RawModel::default();
    for array in file.field_data.iter().filter(|array| array.is("Name", "SPACE")) {
        let letters = file.numbers(array, resources)?.into_iter().map(|code| code as u8);
        model.axes = patient_space::axes_named(&Vec::from_iter(letters.take(3)));
    }
    let mut elements = 0;
    for arrays in &file.pieces {
        let mut dataset = Dataset::default();
        for array in arrays {
            file.add_array(array, &mut dataset, resources)?;
        }
        let raw_mesh = dataset.into_raw_mesh(resources)?;
        elements += raw_mesh.element_count();
        if elements > MAX_ELEMENTS {
            return Err(too_many_elements());
        }
        model.meshes.push(raw_mesh);
    }
    Ok(model)
}

impl DataArray<'_> {
    fn is(&self, attribute: &str, value: &str) -> bool {
        self.tag.text(attribute).is_some_and(|found| found == value)
    }
}

impl<'a> XmlFile<'a> {
    fn parse(bytes: &'a [u8]) -> Result<Self> {
        let mut file = Self::default();
        let mut reader = XmlReader::new(bytes);
        let mut parent = None;
        let mut open_array: Option<DataArray> = None;
        let mut is_in_child = false;
        while let Some(event) = reader.next()? {
            match (event, &mut open_array) {
                (XmlEvent::Text(text), Some(array)) if !is_in_child => array.text.extend(&*text),
                (XmlEvent::Start(_), Some(_)) => is_in_child = true,
                (XmlEvent::End(name), Some(_)) if name == "InformationKey" => is_in_child = false,
                (XmlEvent::End(name), Some(array)) if name == array.tag.name() => {
                    let is_field_data = array.parent.name() == "FieldData";
                    let list = file.pieces.last_mut().filter(|_| !is_field_data);
                    list.unwrap_or(&mut file.field_data).extend(open_array.take());
                    is_in_child = false;
                }
                (XmlEvent::Start(tag), None) => match tag.name() {
                    "VTKFile" => {
                        let kind = tag.text("type").unwrap_or_default();
                        if kind != "PolyData" && kind != "UnstructuredGrid" {
                            return Err(unsupported_dataset(&kind));
                        }
                        file.format = Some(BinaryFormat::of(&tag)?);
                    }
                    "Piece" => file.pieces.push(Vec::new()),
                    "DataArray" | "Array" => {
                        open_array = parent.clone().map(|parent| DataArray {
                            tag,
                            parent,
                            text: Vec::new(),
                        });
                    }
                    "AppendedData" => {
                        let rest = reader.rest().trim_ascii_start().strip_prefix(b"_");
                        file.appended = rest.unwrap_or_default();
                        file.is_appended_base64 =
                            tag.text("encoding").is_some_and(|name| name == "base64");
                        break;
                    }
                    _ => parent = Some(Rc::new(tag)),
                },
                _ => {}
            }
        }
        Ok(file)
    }

    fn add_array(
        &self,
        array: &DataArray,
        dataset: &mut Dataset,
        resources: &mut ModelResources,
    ) -> Result<()> {
        let name = array.tag.text("Name").unwrap_or_default();
        let cells = match array.parent.name() {
            "Points" => {
                dataset.points = self.numbers(array, resources)?;
                return Ok(());
            }
            "PointData" | "CellData" => {
                return self.add_attribute(array, &name, dataset, resources);
            }
            "Verts" => &mut dataset.vertices,
            "Lines" => &mut dataset.lines,
            "Polys" => &mut dataset.polygons,
            "Strips" => &mut dataset.strips,
            "Cells" => &mut dataset.mixed,
            _ => return Ok(()),
        };
        match &*name {
            "connectivity" => cells.connectivity = self.numbers(array, resources)?,
            "offsets" => cells.ends = self.numbers(array, resources)?,
            "types" => cells.types = self.numbers(array, resources)?,
            _ => {}
        }
        Ok(())
    }

    fn add_attribute(
        &self,
        array: &DataArray,
        name: &str,
        dataset: &mut Dataset,
        resources: &mut ModelResources,
    ) -> Result<()> {
        let is_point_data = array.parent.name() == "PointData";
        let is_active = |role| array.parent.text(role).is_some_and(|active| active == name);
        let components = array.tag.optional_number("NumberOfComponents")?.unwrap_or(1.0) as usize;
        let colours =
            if is_point_data { &mut dataset.point_colours } else { &mut dataset.cell_colours };
        if is_active("Normals") {
            if is_point_data {
                dataset.normals = self.numbers(array, resources)?;
            }
        } else if array.is("type", "UInt8")
            && (3..=4).contains(&components)
            && (colours.is_empty() || is_active("Scalars"))
        {
            let channels = self.numbers(array, resources)?.into_iter().map(|byte| byte / 255.0);
            *colours = to_colours(&Vec::from_iter(channels), components);
        } else if !is_active("TCoords") {
            resources.leave_out(&format!("the array {name:?}"));
        }
        Ok(())
    }

    fn numbers(&self, array: &DataArray, resources: &mut ModelResources) -> Result<Vec<f64>> {
        let source = match array.tag.text("format").as_deref() {
            Some("binary") => BinarySource::new(&array.text, true),
            Some("appended") => {
                let bytes = self.appended.get(array.tag.number("offset")? as usize..);
                BinarySource::new(bytes.ok_or_else(ends_early)?, self.is_appended_base64)
            }
            _ => {
                let mut cursor = ByteCursor { rest: array.text.trim_ascii() };
                return std::iter::from_fn(|| (!cursor.rest.is_empty()).then(|| cursor.number()))
                    .collect();
            }
        };
        let type_name = array.tag.text("type").unwrap_or_default();
        let scalar =
            if type_name == "String" { Some(Scalar::U8) } else { Scalar::named(&type_name) };
        let scalar =
            scalar.ok_or_else(|| damaged(format!("an array has the type {type_name:?}")))?;
        let format = self.format.ok_or_else(|| damaged("it has no <VTKFile>"))?;
        let bytes = format.read(source, &mut resources.decompression)?;
        madake_kit::check_room((bytes.len() / scalar.size()).saturating_mul(size_of::<f64>()))?;
        Ok(scalar.decode_all(&bytes, format.byte_order))
    }
}
