//! The header of a NIfTI-1 or NIfTI-2 file.

use crate::label_map::LabelHints;
use crate::samples::{Rescale, SampleFormat, SampleType};
use crate::volume_header::{COLOUR_IMAGE, NO_ORIENTATION, VolumeHeader, describe_read_error};
use madake_module::Result;
use madake_voxels::{Geometry, check_size};
use nalgebra::{Matrix3, Matrix3x4, Quaternion, UnitQuaternion, Vector3};
use std::io::{self, Read};

const INTENT_LABEL: i64 = 1002;

/// A field's offset, and the width of each of its numbers, in bytes.
#[derive(Clone, Copy)]
struct Field(usize, usize);

/// Where one version of the format has its fields.
struct Layout {
    size: usize,
    dim: Field,
    intent_code: Field,
    datatype: Field,
    pixdim: Field,
    vox_offset: Field,
    /// `scl_slope` and `scl_inter`.
    scaling: Field,
    xyzt_units: Field,
    /// `qform_code` and `sform_code`.
    form_codes: Field,
    /// The quaternion's b, c and d, its offset, and then the three rows of the sform.
    forms: Field,
}

const NIFTI_1: Layout = Layout {
    size: 348,
    dim: Field(40, 2),
    intent_code: Field(68, 2),
    datatype: Field(70, 2),
    pixdim: Field(76, 4),
    vox_offset: Field(108, 4),
    scaling: Field(112, 4),
    xyzt_units: Field(123, 1),
    form_codes: Field(252, 2),
    forms: Field(256, 4),
};
const NIFTI_2: Layout = Layout {
    size: 540,
    dim: Field(16, 8),
    intent_code: Field(504, 4),
    datatype: Field(12, 2),
    pixdim: Field(104, 8),
    vox_offset: Field(168, 8),
    scaling: Field(176, 8),
    xyzt_units: Field(500, 4),
    form_codes: Field(344, 4),
    forms: Field(352, 8),
};

struct Header {
    bytes: Vec<u8>,
    layout: &'static Layout,
    is_big_endian: bool,
}

/// Reads up to the first voxel.
pub(crate) fn read_header(file: &mut impl Read) -> Result<VolumeHeader> {
    let header = Header::read(file)?;
    let layout = header.layout;
    let dimensions = header.integer(layout.dim, 0);
    let side =
        |nth: usize| if nth as i64 <= dimensions { header.integer(layout.dim, nth) } else { 1 };
    if (5..8).any(|nth| side(nth) > 1) {
        return Err(COLOUR_IMAGE.into());
    } else if side(4) > 1 {
        return Err(format!("it is a series of {} volumes; save one by itself", side(4)).into());
    }
    let size = check_size([1, 2, 3].map(|nth| side(nth).max(0) as u64))?;
    let format =
        SampleFormat { sample_type: header.sample_type()?, is_big_endian: header.is_big_endian };
    let affine = header.lps_affine()?;
    let steps = [0, 1, 2].map(|axis| affine.column(axis).into());
    let geometry = Geometry::regular(size, steps, Vector3::from(affine.column(3)).into())?;
    let [slope, intercept] = [0, 1].map(|nth| header.real(layout.scaling, nth));
    let rescale = if slope.is_normal() { Rescale { slope, intercept } } else { Rescale::NONE };

    let voxel_offset = if layout.size == NIFTI_1.size {
        header.real(layout.vox_offset, 0) as u64
    } else {
        header.integer(layout.vox_offset, 0) as u64
    };
    // Four bytes that announce extensions come between the header and the voxels.
    let extensions = voxel_offset.saturating_sub(layout.size as u64).max(4);
    io::copy(&mut file.take(extensions), &mut io::sink()).map_err(describe_read_error)?;
    let is_declared = header.integer(layout.intent_code, 0) == INTENT_LABEL;
    let labels = LabelHints { is_declared, ..LabelHints::default() };
    Ok(VolumeHeader { geometry, format, rescale, layers: 1, labels })
}

impl Header {
    fn read(file: &mut impl Read) -> Result<Self> {
        let mut size = [0; 4];
        file.read_exact(&mut size).map_err(describe_read_error)?;
        let has_size = |layout: &&Layout| {
            [u32::from_le_bytes(size), u32::from_be_bytes(size)].contains(&(layout.size as u32))
        };
        let layout = [&NIFTI_1, &NIFTI_2].into_iter().find(has_size);
        let layout = layout.ok_or("it is no NIfTI file; export it again")?;
        let mut bytes = vec![0; layout.size];
        file.read_exact(&mut bytes[size.len()..]).map_err(describe_read_error)?;
        Ok(Self { bytes, layout, is_big_endian: size[0] == 0 })
    }

    fn bits(&self, Field(offset, width): Field, nth: usize) -> u64 {
        let bytes = self.bytes[offset + nth * width..][..width].iter();
        let append = |bits: u64, byte: &u8| bits << 8 | u64::from(*byte);
        if self.is_big_endian { bytes.fold(0, append) } else { bytes.rev().fold(0, append) }
    }

    fn integer(&self, field: Field, nth: usize) -> i64 {
        let unused = 64 - 8 * field.1;
        (self.bits(field, nth) << unused) as i64 >> unused
    }

    fn real(&self, field: Field, nth: usize) -> f64 {
        let bits = self.bits(field, nth);
        if field.1 == 4 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits) }
    }

    fn sample_type(&self) -> Result<SampleType> {
        Ok(match self.integer(self.layout.datatype, 0) {
            2 => SampleType::U8,
            4 => SampleType::I16,
            8 => SampleType::I32,
            16 => SampleType::F32,
            64 => SampleType::F64,
            256 => SampleType::I8,
            512 => SampleType::U16,
            768 => SampleType::U32,
            1024 => SampleType::I64,
            1280 => SampleType::U64,
            _ => return Err(COLOUR_IMAGE.into()),
        })
    }

    /// From a voxel's indices to LPS millimetres. The sform comes first, since only it can hold a tilt.
    fn lps_affine(&self) -> Result<Matrix3x4<f64>> {
        let layout = self.layout;
        let form = |nth| self.real(layout.forms, nth);
        let to_ras = if self.integer(layout.form_codes, 1) > 0 {
            Matrix3x4::from_fn(|row, column| form(6 + 4 * row + column))
        } else if self.integer(layout.form_codes, 0) > 0 {
            let imaginary = Vector3::from_fn(|nth, _| form(nth));
            let real = (1.0 - imaginary.norm_squared()).max(0.0).sqrt();
            let rotation = UnitQuaternion::new_normalize(Quaternion::from_parts(real, imaginary));
            let mut spacing = Vector3::from_fn(|nth, _| self.real(layout.pixdim, nth + 1));
            if self.real(layout.pixdim, 0) < 0.0 {
                spacing.z = -spacing.z;
            }
            let linear = rotation.to_rotation_matrix() * Matrix3::from_diagonal(&spacing);
            Matrix3x4::from_fn(
                |row, column| if column < 3 { linear[(row, column)] } else { form(3 + row) },
            )
        } else {
            return Err(NO_ORIENTATION.into());
        };
        let millimetres = match self.integer(layout.xyzt_units, 0) & 7 {
            1 => 1e3,
            3 => 1e-3,
            _ => 1.0,
        };
        Ok(Matrix3::from_diagonal(&Vector3::new(-1.0, -1.0, 1.0)) * to_ras * millimetres)
    }
}
