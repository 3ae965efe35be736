//! Reads WAV files as mono sound.

use hound::SampleFormat;
use serde::{Deserialize, Serialize};
use std::io::Read;
use std::ops::RangeInclusive;
use std::time::Duration;

const RATES: RangeInclusive<u32> = 8_000..=192_000;
const MAX_CLIP_SECONDS: u32 = 30;
const REMEDY: &str = "save it as a WAV file of 16-bit PCM";

/// Reads a WAV file of any number of channels, and mixes them to one.
pub struct WavReader<R>(hound::WavReader<R>);

impl<R: Read> WavReader<R> {
    /// Reads the header. The error is a message for the user.
    pub fn new(file: R) -> Result<Self, String> {
        let reader = hound::WavReader::new(file).map_err(describe)?;
        let rate = reader.spec().sample_rate;
        if !RATES.contains(&rate) {
            return Err(format!("its sample rate is {rate} Hz; resample it to 48,000 Hz"));
        }
        Ok(Self(reader))
    }

    /// In hertz.
    pub fn rate(&self) -> u32 {
        self.0.spec().sample_rate
    }

    /// Returns the next `count` samples, or fewer at the end. A recorder that was stopped or wrote to
    /// a pipe leaves a length in the header that is too great, so the end may come at any point.
    pub fn read(&mut self, count: usize) -> Result<Vec<f32>, String> {
        let spec = self.0.spec();
        let channels = usize::from(spec.channels);
        let full_scale = 2_f32.powi(i32::from(spec.bits_per_sample) - 1);
        let samples: Box<dyn Iterator<Item = hound::Result<f32>>> = match spec.sample_format {
            SampleFormat::Float => Box::new(self.0.samples()),
            SampleFormat::Int => {
                Box::new(self.0.samples::<i32>().map(|sample| Ok(sample? as f32 / full_scale)))
            }
        };
        let mut interleaved = Vec::new();
        for sample in samples.take(count.saturating_mul(channels)) {
            match sample {
                Ok(sample) if sample.is_nan() => interleaved.push(0.0),
                Ok(sample) => interleaved.push(sample.clamp(-1.0, 1.0)),
                Err(hound::Error::IoError(_)) => break,
                Err(error) => return Err(describe(error)),
            }
        }
        let mean = |samples: &[f32]| samples.iter().sum::<f32>() / channels as f32;
        Ok(interleaved.chunks_exact(channels).map(mean).collect())
    }
}

fn describe(error: hound::Error) -> String {
    format!("it cannot be read as sound ({error}); {REMEDY}")
}

/// A short sound, whole in memory.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Clip {
    pub(crate) rate: u32,
    pub(crate) samples: Vec<f32>,
}

impl Clip {
    /// Reads a WAV file. The error is a message for the user.
    pub fn from_wav(file: &[u8]) -> Result<Self, String> {
        let mut reader = WavReader::new(file)?;
        let max_samples = (MAX_CLIP_SECONDS * reader.rate()) as usize;
        let samples = reader.read(max_samples + 1)?;
        if samples.len() > max_samples {
            return Err(format!("it lasts over {MAX_CLIP_SECONDS} seconds; shorten it"));
        }
        Ok(Self { rate: reader.rate(), samples })
    }

    /// How long it takes to play.
    pub fn duration(&self) -> Duration {
        Duration::from_secs(self.samples.len() as u64) / self.rate
    }

    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        size_of_val(self.samples.as_slice())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wav<S: hound::Sample + Copy>(
        format: SampleFormat,
        bits: u16,
        frame: [S; 2],
        count: usize,
    ) -> Vec<u8> {
        let spec = hound::WavSpec {
            channels: 2,
            sample_rate: 8000,
            bits_per_sample: bits,
            sample_format: format,
        };
        let mut file = std::io::Cursor::new(Vec::new());
        let mut writer = hound::WavWriter::new(&mut file, spec).unwrap();
        for sample in vec![frame; count].concat() {
            writer.write_sample(sample).unwrap();
        }
        writer.finalize().unwrap();
        file.into_inner()
    }

    fn samples() -> [Vec<u8>; 4] {
        [
            wav(SampleFormat::Int, 8, [64_i8, 0], 8),
            wav(SampleFormat::Int, 16, [1_i16 << 14, 0], 8),
            wav(SampleFormat::Int, 24, [1_i32 << 22, 0], 8),
            wav(SampleFormat::Float, 32, [0.5, f32::NAN], 8),
        ]
    }

    #[test]
    fn every_sample_format_reads_alike_even_if_the_file_is_cut_short() {
        for file in samples() {
            assert_eq!(Clip::from_wav(&file).unwrap().samples, [0.25; 8]);
            assert_eq!(Clip::from_wav(&file[..file.len() - 1]).unwrap().samples, [0.25; 7]);
        }
        let long = wav(SampleFormat::Int, 8, [0_i8; 2], 8000 * 31);
        assert!(Clip::from_wav(&long).unwrap_err().contains("shorten it"));
    }

    #[test]
    fn a_damaged_file_is_refused_or_has_samples_in_range() {
        madake_fuzz::bytes(&samples(), 20_000, |file| {
            let Ok(clip) = Clip::from_wav(file) else { return false };
            assert!(clip.samples.iter().all(|sample| sample.abs() <= 1.0));
            true
        });
    }
}
