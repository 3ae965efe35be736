//! The binary number types of PLY, glTF and VTK files.

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ByteOrder {
    Little,
    Big,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scalar {
    I8,
    U8,
    I16,
    U16,
    I32,
    U32,
    I64,
    U64,
    F32,
    F64,
}

impl Scalar {
    /// The type that PLY or VTK calls `name`, in any case.
    pub(crate) fn named(name: &str) -> Option<Self> {
        let name = name.to_ascii_lowercase();
        Some(match name.trim_start_matches("vtktype") {
            "int8" | "char" | "signed_char" => Self::I8,
            "uint8" | "uchar" | "unsigned_char" => Self::U8,
            "int16" | "short" => Self::I16,
            "uint16" | "ushort" | "unsigned_short" => Self::U16,
            "int32" | "int" | "vtkidtype" => Self::I32,
            "uint32" | "uint" | "unsigned_int" => Self::U32,
            "int64" | "long" => Self::I64,
            "uint64" | "unsigned_long" => Self::U64,
            "float32" | "float" => Self::F32,
            "float64" | "double" => Self::F64,
            _ => return None,
        })
    }

    /// The size in bytes.
    pub(crate) fn size(self) -> usize {
        match self {
            Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
        }
    }

    /// Decodes the number that `bytes` start with. There must be at least [`Self::size`] of them.
    pub(crate) fn decode(self, bytes: &[u8], order: ByteOrder) -> f64 {
        fn little_endian<const N: usize>(bytes: &[u8], order: ByteOrder) -> [u8; N] {
            let mut number: [u8; N] = std::array::from_fn(|nth| bytes[nth]);
            if order == ByteOrder::Big {
                number.reverse();
            }
            number
        }
        match self {
            Self::I8 => bytes[0].cast_signed().into(),
            Self::U8 => bytes[0].into(),
            Self::I16 => i16::from_le_bytes(little_endian(bytes, order)).into(),
            Self::U16 => u16::from_le_bytes(little_endian(bytes, order)).into(),
            Self::I32 => i32::from_le_bytes(little_endian(bytes, order)).into(),
            Self::U32 => u32::from_le_bytes(little_endian(bytes, order)).into(),
            Self::I64 => i64::from_le_bytes(little_endian(bytes, order)) as f64,
            Self::U64 => u64::from_le_bytes(little_endian(bytes, order)) as f64,
            Self::F32 => f32::from_le_bytes(little_endian(bytes, order)).into(),
            Self::F64 => f64::from_le_bytes(little_endian(bytes, order)),
        }
    }

    pub(crate) fn decode_all(self, bytes: &[u8], order: ByteOrder) -> Vec<f64> {
        bytes.chunks_exact(self.size()).map(|number| self.decode(number, order)).collect()
    }
}

/// Converts a number from a file to an index. A negative number or a NaN is out of every range.
pub(crate) fn to_index(number: f64) -> u32 {
    if number >= 0.0 { number as u32 } else { u32::MAX }
}
