//! The number types in which files have their voxels.

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum SampleType {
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

#[derive(Clone, Copy)]
pub(crate) struct SampleFormat {
    pub(crate) sample_type: SampleType,
    pub(crate) is_big_endian: bool,
}

/// A value is `stored * slope + intercept`.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Rescale {
    pub(crate) slope: f64,
    pub(crate) intercept: f64,
}

impl Rescale {
    pub(crate) const NONE: Self = Self { slope: 1.0, intercept: 0.0 };

    /// The finest rescale with which 16 bits span `lowest` to `highest`. Whole numbers stay exact if
    /// they can.
    pub(crate) fn spanning([lowest, highest]: [f64; 2], is_whole: bool) -> Self {
        let steps = f64::from(u16::MAX);
        if is_whole && lowest >= i16::MIN.into() && highest <= i16::MAX.into() {
            return Self::NONE;
        }
        let is_exact = is_whole && highest - lowest <= steps || highest == lowest;
        let slope = if is_exact { 1.0 } else { (highest - lowest) / steps };
        Self { slope, intercept: lowest - slope * f64::from(i16::MIN) }
    }

    pub(crate) fn value(self, stored: f64) -> f64 {
        stored * self.slope + self.intercept
    }

    pub(crate) fn stored(self, value: f64) -> i16 {
        let exact = (value - self.intercept) / self.slope;
        (exact + 0.5_f64.copysign(exact)) as i16
    }

    /// The rescale that applies this one, and then `outer`.
    pub(crate) fn then(self, outer: Self) -> Self {
        Self { slope: self.slope * outer.slope, intercept: outer.value(self.intercept) }
    }

    pub(crate) fn keeps_whole_numbers(self) -> bool {
        self.slope.fract() == 0.0 && self.intercept.fract() == 0.0
    }
}

impl SampleFormat {
    pub(crate) fn bytes(self) -> usize {
        match self.sample_type {
            SampleType::I8 | SampleType::U8 => 1,
            SampleType::I16 | SampleType::U16 => 2,
            SampleType::I32 | SampleType::U32 | SampleType::F32 => 4,
            SampleType::I64 | SampleType::U64 | SampleType::F64 => 8,
        }
    }

    /// Fills `voxels` from as many samples, and returns what takes them back to the samples' values.
    pub(crate) fn decode(self, bytes: &[u8], voxels: &mut [i16]) -> Rescale {
        match self.sample_type {
            SampleType::I8 => self.copy(bytes, voxels, |sample| i8::from_le_bytes(sample).into()),
            SampleType::U8 => self.copy(bytes, voxels, |sample| u8::from_le_bytes(sample).into()),
            SampleType::I16 => self.copy(bytes, voxels, i16::from_le_bytes),
            SampleType::U16 => {
                self.copy(bytes, voxels, |sample| i16::from_le_bytes(sample) ^ i16::MIN);
                Rescale { slope: 1.0, intercept: -f64::from(i16::MIN) }
            }
            SampleType::I32 => {
                self.quantise(bytes, voxels, |sample| i32::from_le_bytes(sample).into())
            }
            SampleType::U32 => {
                self.quantise(bytes, voxels, |sample| u32::from_le_bytes(sample).into())
            }
            SampleType::I64 => {
                self.quantise(bytes, voxels, |sample| i64::from_le_bytes(sample) as f64)
            }
            SampleType::U64 => {
                self.quantise(bytes, voxels, |sample| u64::from_le_bytes(sample) as f64)
            }
            SampleType::F32 => {
                self.quantise(bytes, voxels, |sample| f32::from_le_bytes(sample).into())
            }
            SampleType::F64 => self.quantise(bytes, voxels, f64::from_le_bytes),
        }
    }

    fn little_endian<const N: usize>(self, bytes: &[u8]) -> impl Iterator<Item = [u8; N]> {
        bytes.as_chunks().0.iter().map(move |sample: &[u8; N]| {
            let mut sample = *sample;
            if self.is_big_endian {
                sample.reverse();
            }
            sample
        })
    }

    fn copy<const N: usize>(
        self,
        bytes: &[u8],
        voxels: &mut [i16],
        read: impl Fn([u8; N]) -> i16,
    ) -> Rescale {
        for (voxel, sample) in voxels.iter_mut().zip(self.little_endian(bytes)) {
            *voxel = read(sample);
        }
        Rescale::NONE
    }

    /// A sample that is no finite number, as outside a mask, gets the lowest value.
    fn quantise<const N: usize>(
        self,
        bytes: &[u8],
        voxels: &mut [i16],
        read: impl Fn([u8; N]) -> f64,
    ) -> Rescale {
        let values = || self.little_endian(bytes).map(&read);
        let mut range: Option<[f64; 2]> = None;
        let mut is_whole = true;
        for value in values().filter(|value| value.is_finite()) {
            let [lowest, highest] = range.unwrap_or([value; 2]);
            range = Some([lowest.min(value), highest.max(value)]);
            is_whole &= value as i64 as f64 == value;
        }
        let range = range.unwrap_or_default();
        let rescale = Rescale::spanning(range, is_whole);
        for (voxel, value) in voxels.iter_mut().zip(values()) {
            *voxel = rescale.stored(if value.is_finite() { value } else { range[0] });
        }
        rescale
    }
}
