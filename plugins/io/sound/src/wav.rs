//! Reads WAV files as mono sound.

use hound::SampleFormat;
use serde::{Deserialize, Serialize};
use std::io::{self, Chain, Cursor, Read};
use std::ops::RangeInclusive;
use std::time::Duration;

const RATES: RangeInclusive<u32> = 8_000..=192_000;
const MAX_CLIP_SECONDS: u32 = 30;
/// The size of the longest format chunk, `WAVEFORMATEXTENSIBLE`.
const MAX_FORMAT_BYTES: u64 = 40;
const REMEDY: &str = "save it as a WAV file of 16-bit PCM";

/// Reads a WAV file of any number of channels, and mixes them to one.
pub struct WavReader<R>(hound::WavReader<Chain<Cursor<Vec<u8>>, R>>);

impl<R: Read> WavReader<R> {
    /// Reads the header. The error is a message for the user.
    pub fn new(mut file: R) -> Result<Self, String> {
        let header = read_plain_header(&mut file).map_err(|why| describe(why.into()))?;
        let reader = hound::WavReader::new(Cursor::new(header).chain(file)).map_err(describe)?;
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
        // Channels are mixed as they are read, since a file may claim thousands.
        let mut mono = Vec::new();
        let mut sum = 0.0_f32;
        for (index, sample) in samples.take(count.saturating_mul(channels)).enumerate() {
            match sample {
                Ok(sample) if sample.is_nan() => {}
                Ok(sample) => sum += sample.clamp(-1.0, 1.0),
                Err(hound::Error::IoError(_)) => break,
                Err(error) => return Err(describe(error)),
            }
            if (index + 1).is_multiple_of(channels) {
                mono.push(sum / channels as f32);
                sum = 0.0;
            }
        }
        Ok(mono)
    }
}

/// Reads up to the first sample, and returns a header that has only the format and a length of whole
/// frames. hound misses the padding after a chunk of odd length, and refuses any other length of data.
fn read_plain_header(file: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut header = vec![0; 12];
    file.read_exact(&mut header)?;
    if !header.starts_with(b"RIFF") {
        // hound says what is wrong with it.
        return Ok(header);
    }
    let mut format = Vec::new();
    let data_bytes = loop {
        let mut name = [0; 4];
        let mut length = [0; 4];
        file.read_exact(&mut name)?;
        file.read_exact(&mut length)?;
        let length = u32::from_le_bytes(length);
        if &name == b"data" {
            break length;
        }
        let mut chunk = file.by_ref().take(u64::from(length).next_multiple_of(2));
        if &name == b"fmt " {
            format.clear();
            chunk.by_ref().take(MAX_FORMAT_BYTES).read_to_end(&mut format)?;
        }
        io::copy(&mut chunk, &mut io::sink())?;
    };
    let frame_bytes = match format.get(12..14) {
        Some(&[low, high]) => u32::from(u16::from_le_bytes([low, high])).max(1),
        _ => 1,
    };
    header.extend_from_slice(b"fmt ");
    header.extend_from_slice(&(format.len() as u32).to_le_bytes());
    header.extend_from_slice(&format);
    header.extend_from_slice(b"data");
    header.extend_from_slice(&(data_bytes - data_bytes % frame_bytes).to_le_bytes());
    Ok(header)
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
        let mut file = Cursor::new(Vec::new());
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
    }

    #[test]
    fn a_clip_may_last_thirty_seconds_and_no_more() {
        let read = |count| Clip::from_wav(&wav(SampleFormat::Int, 8, [0_i8; 2], count));
        assert_eq!(read(8000 * 30).unwrap().duration(), Duration::from_secs(30));
        assert!(read(8000 * 30 + 1).unwrap_err().contains("over 30 seconds; shorten it"));
    }

    #[test]
    fn a_chunk_of_odd_length_and_a_length_that_a_pipe_left_open_change_nothing() {
        for file in samples() {
            let data = file.windows(4).position(|name| name == b"data").unwrap();
            let mut annotated = file[..data].to_vec();
            annotated.extend_from_slice(b"iXML\x03\0\0\0abc\0");
            annotated.extend_from_slice(&file[data..]);
            let mut piped = file;
            piped[data + 4..data + 8].fill(0xff);
            for variant in [annotated, piped] {
                assert_eq!(Clip::from_wav(&variant).unwrap().samples, [0.25; 8]);
            }
        }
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
