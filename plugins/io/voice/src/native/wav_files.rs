//! WAV files in place of a microphone and of speakers. They are read and written in real time.

use super::device::{InputDevice, OutputDevice, interleaved};
use hound::{SampleFormat, WavSpec, WavWriter};
use madake_files::{FileError, FileKind, keep_under_numbered_name, open_private_file};
use madake_module::{Error, Result};
use madake_sound::{Block, INPUT_BLOCK_SAMPLES, INPUT_RATE, InputBlock, OUTPUT_RATE, WavReader};
use sonora_common_audio::push_sinc_resampler::PushSincResampler;
use std::collections::VecDeque;
use std::fs::File;
use std::io::{BufReader, BufWriter};
use std::path::Path;
use std::time::{Duration, Instant};

const BLOCK_DURATION: Duration = Duration::from_millis(10);
/// A WAV file holds 4 GiB at most, which is a little more than this.
const MAX_HOURS: u32 = 6;
const WAV: FileKind =
    FileKind { name: "WAV file", matches: |path| FileKind::starts_with(path, b"RIFF") };

pub(super) fn is_file(id: &str) -> bool {
    madake_kit::has_extension(id, &[".wav"])
}

/// Stands in for a sound card's clock. It holds when the last block was due.
struct Pacer(Instant);

impl Pacer {
    fn await_block(&mut self) {
        self.0 += BLOCK_DURATION;
        std::thread::sleep(self.0.saturating_duration_since(Instant::now()));
    }
}

/// Gives a file's sound once, and then silence.
pub(super) struct FileInput {
    path: String,
    reader: WavReader<BufReader<File>>,
    /// It takes a second at a time, since any rate has a whole number of samples in that.
    resampler: PushSincResampler,
    resampled: VecDeque<f32>,
    pacer: Pacer,
}

impl FileInput {
    pub(super) fn open(path: &str) -> Result<Self> {
        let file =
            File::open(path).map_err(FileError::of("read", Path::new(path))).map_err(Error::new)?;
        let reader =
            WavReader::new(BufReader::new(file)).map_err(|why| format!("{path}: {why}"))?;
        Ok(Self {
            path: path.into(),
            resampler: PushSincResampler::new(reader.rate() as usize, INPUT_RATE as usize),
            reader,
            resampled: VecDeque::new(),
            pacer: Pacer(Instant::now()),
        })
    }

    fn read_second(&mut self) -> Result<Vec<f32>> {
        let rate = self.reader.rate();
        let mut samples =
            self.reader.read(rate as usize).map_err(|why| format!("{}: {why}", self.path))?;
        samples.resize(rate as usize, 0.0);
        if rate == INPUT_RATE {
            return Ok(samples);
        }
        let mut resampled = vec![0.0; INPUT_RATE as usize];
        self.resampler.resample(&samples, &mut resampled);
        Ok(resampled)
    }
}

impl InputDevice for FileInput {
    fn read(&mut self) -> Result<InputBlock> {
        if self.resampled.len() < INPUT_BLOCK_SAMPLES {
            self.resampled = self.read_second()?.into();
        }
        self.pacer.await_block();
        Ok(std::array::from_fn(|_| self.resampled.pop_front().unwrap_or_default()))
    }
}

/// The file is whole after each block, however the process ends.
pub(super) struct FileOutput {
    path: String,
    writer: WavWriter<BufWriter<File>>,
    pacer: Pacer,
}

impl FileOutput {
    /// An earlier file at `path` gets a number in its name.
    pub(super) fn create(path: &str) -> Result<Self> {
        WAV.check(Path::new(path)).map_err(Error::new)?;
        keep_under_numbered_name(Path::new(path)).map_err(Error::new)?;
        let file = open_private_file(Path::new(path)).map_err(Error::new)?;
        let spec = WavSpec {
            channels: 2,
            sample_rate: OUTPUT_RATE,
            bits_per_sample: 16,
            sample_format: SampleFormat::Int,
        };
        let writer =
            WavWriter::new(BufWriter::new(file), spec).map_err(|why| cannot_write(path, &why))?;
        Ok(Self { path: path.into(), writer, pacer: Pacer(Instant::now()) })
    }
}

impl OutputDevice for FileOutput {
    fn await_room(&mut self) -> Result<()> {
        if self.writer.duration() >= MAX_HOURS * 3600 * OUTPUT_RATE {
            return Err(format!(
                "{} is full after {MAX_HOURS} hours; choose another file",
                self.path
            )
            .into());
        }
        self.pacer.await_block();
        Ok(())
    }

    fn write(&mut self, block: &Block) -> Result<()> {
        let written = interleaved(block).try_for_each(|sample| self.writer.write_sample(sample));
        written.and_then(|()| self.writer.flush()).map_err(|why| cannot_write(&self.path, &why))
    }
}

fn cannot_write(path: &str, why: &hound::Error) -> Error {
    format!("cannot write {path}: {why}; choose another file").into()
}
