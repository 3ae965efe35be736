//! The header of an NRRD file, with the segments that 3D Slicer lists in it.

use crate::label_map::{LabelHints, NamedSegment};
use crate::samples::{Rescale, SampleFormat, SampleType};
use crate::volume_header::{COLOUR_IMAGE, NO_ORIENTATION, VolumeHeader, describe_read_error};
use madake_module::Result;
use madake_voxels::{Geometry, check_size};
use nalgebra::Vector3;
use std::collections::HashMap;
use std::io::{BufRead, Read};

const MAX_HEADER_BYTES: u64 = 4 << 20;
const MAX_LAYERS: u64 = 64;
const DAMAGED: &str = "its NRRD header is damaged; save it again";

/// A header's fields and key-value pairs, by their names in lower case with no spaces.
struct Fields(HashMap<String, String>);

/// Reads up to the first voxel. Also returns whether gzip has compressed the voxels.
pub(crate) fn read_header(file: &mut impl BufRead) -> Result<(VolumeHeader, bool)> {
    let fields = Fields::read(file)?;
    if !fields.get("datafile").is_empty() {
        return Err("its voxels are in another file; save it as one .nrrd file".into());
    }
    let is_compressed = match fields.get("encoding") {
        _ if ["byteskip", "lineskip"].iter().any(|name| !matches!(fields.get(name), "" | "0")) => {
            None
        }
        "raw" => Some(false),
        "gz" | "gzip" => Some(true),
        _ => None,
    };
    let is_compressed =
        is_compressed.ok_or("Madake lacks its encoding; save it raw or with gzip")?;
    let segments = fields.segments();
    let sizes = fields.get("sizes").split_whitespace().map(str::parse);
    let (layers, size) = match sizes.collect::<Result<Vec<u64>, _>>().or(Err(DAMAGED))?[..] {
        [columns, rows] => (1, [columns, rows, 1]),
        [columns, rows, slices] => (1, [columns, rows, slices]),
        [layers @ 1..=MAX_LAYERS, columns, rows, slices] if layers == 1 || !segments.is_empty() => {
            (layers as usize, [columns, rows, slices])
        }
        [layers, _, _, _] if layers > MAX_LAYERS && !segments.is_empty() => {
            return Err(format!(
                "it has over {MAX_LAYERS} layers; save the segments that you need"
            )
            .into());
        }
        _ => return Err(COLOUR_IMAGE.into()),
    };
    if fields.get("spacedirections").starts_with("none") && fields.get("dimension") == "3" {
        return Err(COLOUR_IMAGE.into());
    }
    let header = VolumeHeader {
        geometry: fields.geometry(check_size(size)?)?,
        format: SampleFormat {
            sample_type: fields.sample_type()?,
            is_big_endian: fields.get("endian") == "big",
        },
        rescale: Rescale::NONE,
        layers,
        labels: LabelHints { is_declared: !segments.is_empty(), segments, ..LabelHints::default() },
    };
    Ok((header, is_compressed))
}

/// The vectors in a text such as `none (1,0,0) (0,1,0)`.
fn vectors(text: &str) -> Option<Vec<Vector3<f64>>> {
    let vector = |text: &str| {
        let numbers = text.split_once(')')?.0.split(',').map(|number| number.trim().parse().ok());
        <[f64; 3]>::try_from(numbers.collect::<Option<Vec<_>>>()?).ok().map(Vector3::from)
    };
    text.split('(').skip(1).map(vector).collect()
}

impl Fields {
    fn read(file: &mut impl BufRead) -> Result<Self> {
        let mut lines = file.take(MAX_HEADER_BYTES).split(b'\n');
        if !lines.next().transpose()?.is_some_and(|line| line.starts_with(b"NRRD")) {
            return Err("it is no NRRD file; export it again".into());
        }
        let mut fields = HashMap::new();
        for line in lines {
            let line = line.map_err(describe_read_error)?;
            let line = String::from_utf8_lossy(&line);
            if line.trim().is_empty() {
                break;
            } else if let Some((name, value)) = line.split_once(':') {
                let value = value.strip_prefix('=').unwrap_or(value).trim();
                fields.insert(name.to_lowercase().replace(' ', ""), value.to_owned());
            }
        }
        Ok(Self(fields))
    }

    /// A missing field is empty.
    fn get(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    fn sample_type(&self) -> Result<SampleType> {
        Ok(match self.get("type").trim_end_matches("_t").trim_end_matches(" int") {
            "signed char" | "int8" => SampleType::I8,
            "uchar" | "unsigned char" | "uint8" => SampleType::U8,
            "short" | "signed short" | "int16" => SampleType::I16,
            "ushort" | "unsigned short" | "uint16" => SampleType::U16,
            "int" | "signed" | "int32" => SampleType::I32,
            "uint" | "unsigned" | "uint32" => SampleType::U32,
            "longlong" | "long long" | "signed long long" | "int64" => SampleType::I64,
            "ulonglong" | "unsigned long long" | "uint64" => SampleType::U64,
            "float" => SampleType::F32,
            "double" => SampleType::F64,
            _ => return Err(DAMAGED.into()),
        })
    }

    fn geometry(&self, size: [usize; 3]) -> Result<Geometry> {
        let signs = match self.get("space").to_lowercase().as_str() {
            "left-posterior-superior" | "lps" => Vector3::new(1.0, 1.0, 1.0),
            "left-anterior-superior" | "las" => Vector3::new(1.0, -1.0, 1.0),
            "right-anterior-superior" | "ras" => Vector3::new(-1.0, -1.0, 1.0),
            _ => return Err(NO_ORIENTATION.into()),
        };
        let millimetres = match self.get("spaceunits").split('"').nth(1) {
            None | Some("" | "mm") => 1.0,
            Some("m") => 1e3,
            Some("cm") => 10.0,
            Some("um" | "µm" | "micron" | "microns") => 1e-3,
            Some(_) => return Err("Madake does not know its unit; save it in millimetres".into()),
        };
        let to_lps = |vector: Vector3<f64>| vector.component_mul(&signs) * millimetres;
        let steps = vectors(self.get("spacedirections")).ok_or(DAMAGED)?;
        let steps = <[_; 3]>::try_from(steps).or(Err(NO_ORIENTATION))?;
        let origin = vectors(self.get("spaceorigin")).ok_or(DAMAGED)?.pop().unwrap_or_default();
        Geometry::regular(size, steps.map(to_lps), to_lps(origin).into())
    }

    fn segments(&self) -> Vec<NamedSegment> {
        let segment = |nth: usize| {
            let field = |name: &str| self.get(&format!("segment{nth}_{name}"));
            let colour = field("color").split_whitespace().filter_map(|number| number.parse().ok());
            // Before Slicer 4.11, each segment had a layer to itself.
            let is_old = field("labelvalue").is_empty();
            (!field("name").is_empty() || !field("id").is_empty()).then(|| NamedSegment {
                layer: field("layer").parse().unwrap_or(if is_old { nth } else { 0 }),
                label: field("labelvalue").parse().unwrap_or(1),
                name: field("name").into(),
                colour: Vec::from_iter(colour).try_into().ok(),
            })
        };
        (0..).map_while(segment).collect()
    }
}
