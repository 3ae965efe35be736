//! The microphones and speakers of Windows and macOS. Each runs at its own rate, and is resampled here.

use super::device::{InputDevice, OutputDevice, UNPLUGGED};
use cpal::traits::{DeviceTrait, HostTrait, StreamTrait};
use cpal::{ErrorKind, Stream, StreamConfig};
use madake_kit::remedies;
use madake_module::{Error, Result};
use madake_sound::{BLOCK_SAMPLES, Block, INPUT_BLOCK_SAMPLES, InputBlock};
use madake_world::voice::{DEFAULT_DEVICE, Device, DeviceKind};
use sonora_common_audio::push_sinc_resampler::PushSincResampler;
use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

const BLOCKS_PER_SECOND: u32 = 100;
/// A device that neither takes nor gives samples for this long has hung.
const TIMEOUT: Duration = Duration::from_secs(5);
/// Recorded sound that is older than this many blocks is dropped.
const MAX_INPUT_BLOCKS: usize = 50;

pub(super) fn find_devices() -> Result<Vec<Device>> {
    let host = cpal::default_host();
    let inputs = host.input_devices().map_err(describe)?.map(|it| (DeviceKind::Input, it));
    let outputs = host.output_devices().map_err(describe)?.map(|it| (DeviceKind::Output, it));
    let listed = inputs.chain(outputs).filter_map(|(kind, device)| {
        let id = device.id().ok()?.to_string().into();
        Some(Device { kind, id, name: device.description().ok()?.name().into() })
    });
    Ok(listed.collect())
}

fn find_device(kind: DeviceKind, id: &str) -> Result<cpal::Device> {
    let host = cpal::default_host();
    Ok(match (id, kind) {
        (DEFAULT_DEVICE, DeviceKind::Input) => {
            host.default_input_device().ok_or("this computer has no microphone; plug one in")?
        }
        (DEFAULT_DEVICE, DeviceKind::Output) => {
            host.default_output_device().ok_or("this computer has no speakers; plug some in")?
        }
        _ => (id.parse().ok().and_then(|id| host.device_by_id(&id)))
            .ok_or("the device is not there; plug it in, or choose another")?,
    })
}

fn describe(error: cpal::Error) -> Error {
    match error.kind() {
        ErrorKind::DeviceNotAvailable => UNPLUGGED.into(),
        ErrorKind::PermissionDenied => {
            format!("the system refuses the device; {}", remedies::MICROPHONE_ACCESS).into()
        }
        _ => format!("the device has failed ({error}); check the system's sound settings").into(),
    }
}

/// How many frames the device takes or gives in the time of one block.
fn frames_per_block(config: &StreamConfig) -> Result<usize> {
    let rate = config.sample_rate;
    if config.channels == 0 || rate < 8000 || !rate.is_multiple_of(BLOCKS_PER_SECOND) {
        return Err(format!(
            "the device runs at {rate} Hz; set it to 48000 Hz in the system's sound settings"
        )
        .into());
    }
    Ok((rate / BLOCKS_PER_SECOND) as usize)
}

/// A device, with the format in which it runs by default.
struct DeviceSetup {
    device: cpal::Device,
    config: StreamConfig,
    /// The frames in the time of one block.
    frames: usize,
    channels: usize,
}

impl DeviceSetup {
    fn find(kind: DeviceKind, id: &str) -> Result<Self> {
        let device = find_device(kind, id)?;
        let default = match kind {
            DeviceKind::Input => device.default_input_config(),
            DeviceKind::Output => device.default_output_config(),
        };
        let config = default.map_err(describe)?.config();
        let frames = frames_per_block(&config)?;
        let channels = usize::from(config.channels);
        Ok(Self { device, config, frames, channels })
    }
}

fn start(built: Result<Stream, cpal::Error>) -> Result<Stream> {
    let stream = built.map_err(describe)?;
    stream.play().map_err(describe)?;
    Ok(stream)
}

#[derive(Default)]
struct QueueState {
    samples: VecDeque<f32>,
    /// How many samples the speakers took the last time.
    last_request: usize,
    failure: Option<cpal::Error>,
}

/// The samples between the system's callback and the thread that reads or writes blocks.
#[derive(Default)]
struct SampleQueue {
    state: Mutex<QueueState>,
    changed: Condvar,
}

impl SampleQueue {
    fn change(&self, change: impl FnOnce(&mut QueueState)) {
        change(&mut self.state.lock().unwrap_or_else(PoisonError::into_inner));
        self.changed.notify_one();
    }

    fn error_callback(self: &Arc<Self>) -> impl FnMut(cpal::Error) + use<> {
        let queue = self.clone();
        move |error| match error.kind() {
            // The stream goes on after these.
            ErrorKind::DeviceChanged | ErrorKind::RealtimeDenied | ErrorKind::Xrun => {}
            _ => queue.change(|state| state.failure = Some(error)),
        }
    }

    fn wait_until(
        &self,
        is_ready: impl Fn(&QueueState) -> bool,
    ) -> Result<MutexGuard<'_, QueueState>> {
        let state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let is_waiting = |state: &mut QueueState| state.failure.is_none() && !is_ready(state);
        let waited = self.changed.wait_timeout_while(state, TIMEOUT, is_waiting);
        let (mut state, wait) = waited.unwrap_or_else(PoisonError::into_inner);
        match state.failure.take() {
            Some(error) => Err(describe(error)),
            None if wait.timed_out() => {
                Err("the device has stopped; plug it in again, or choose another".into())
            }
            None => Ok(state),
        }
    }
}

pub(super) struct Microphone {
    id: String,
    _stream: Stream,
    /// Holds one channel, at the device's rate.
    queue: Arc<SampleQueue>,
    frames: usize,
    resampler: PushSincResampler,
}

impl Microphone {
    pub(super) fn open(id: &str) -> Result<Self> {
        let DeviceSetup { device, config, frames, channels } =
            DeviceSetup::find(DeviceKind::Input, id)?;
        let queue = Arc::<SampleQueue>::default();
        let recorded = queue.clone();
        let record = move |samples: &[f32], _: &_| {
            recorded.change(|state| {
                let mono = |frame: &[f32]| frame.iter().sum::<f32>() / channels as f32;
                state.samples.extend(samples.chunks(channels).map(mono));
                let excess = state.samples.len().saturating_sub(MAX_INPUT_BLOCKS * frames);
                state.samples.drain(..excess);
            })
        };
        let stream = start(device.build_input_stream(
            config,
            record,
            queue.error_callback(),
            Some(TIMEOUT),
        ))?;
        let resampler = PushSincResampler::new(frames, INPUT_BLOCK_SAMPLES);
        Ok(Self { id: id.into(), _stream: stream, queue, frames, resampler })
    }

    fn read_stream(&mut self) -> Result<InputBlock> {
        let mut state = self.queue.wait_until(|state| state.samples.len() >= self.frames)?;
        let recorded = Vec::from_iter(state.samples.drain(..self.frames));
        drop(state);
        let mut block = [0.0; INPUT_BLOCK_SAMPLES];
        self.resampler.resample(&recorded, &mut block);
        Ok(block)
    }
}

impl InputDevice for Microphone {
    /// Windows ends a stream when the user's default device changes, so that one is opened again.
    fn read(&mut self) -> Result<InputBlock> {
        let block = self.read_stream();
        if block.is_ok() || self.id != DEFAULT_DEVICE {
            return block;
        }
        *self = Self::open(DEFAULT_DEVICE)?;
        self.read_stream()
    }
}

pub(super) struct Loudspeakers {
    _stream: Stream,
    /// Holds the device's channels in turn, at its rate.
    queue: Arc<SampleQueue>,
    frames: usize,
    channels: usize,
    resamplers: [PushSincResampler; 2],
}

impl Loudspeakers {
    pub(super) fn open(id: &str) -> Result<Self> {
        let DeviceSetup { device, config, frames, channels } =
            DeviceSetup::find(DeviceKind::Output, id)?;
        let queue = Arc::<SampleQueue>::default();
        let waiting = queue.clone();
        let play = move |samples: &mut [f32], _: &_| {
            waiting.change(|state| {
                state.last_request = samples.len();
                samples.fill_with(|| state.samples.pop_front().unwrap_or_default());
            })
        };
        let stream =
            start(device.build_output_stream(config, play, queue.error_callback(), Some(TIMEOUT)))?;
        let resamplers = [(); 2].map(|()| PushSincResampler::new(BLOCK_SAMPLES, frames));
        Ok(Self { _stream: stream, queue, frames, channels, resamplers })
    }
}

impl OutputDevice for Loudspeakers {
    /// The queue holds the device's next request, and a block to spare.
    fn await_room(&mut self) -> Result<()> {
        let block = self.frames * self.channels;
        self.queue.wait_until(|state| state.samples.len() < state.last_request + block).map(drop)
    }

    fn write(&mut self, block: &Block) -> Result<()> {
        let [left, right] = [0, 1].map(|ear| {
            let mut resampled = vec![0.0; self.frames];
            self.resamplers[ear].resample(&block[ear], &mut resampled);
            resampled
        });
        self.queue.change(|state| {
            for (left, right) in left.into_iter().zip(right) {
                let ears =
                    if self.channels == 1 { [(left + right) / 2.0; 2] } else { [left, right] };
                let frame = ears.into_iter().chain(std::iter::repeat(0.0));
                state.samples.extend(frame.take(self.channels));
            }
        });
        Ok(())
    }
}
