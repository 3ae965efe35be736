//! The microphones and speakers of Linux. The sound server converts their rates and channels.

use super::device::{InputDevice, OutputDevice, UNPLUGGED, interleaved};
use super::pulse_connection::{PulseConnection, ServerMessage};
use madake_module::Result;
use madake_sound::{
    BLOCK_SAMPLES, Block, INPUT_BLOCK_SAMPLES, INPUT_RATE, InputBlock, OUTPUT_RATE,
};
use madake_world::voice::{DEFAULT_DEVICE, Device, DeviceKind};
use pulseaudio::protocol::stream::{BufferAttr, StreamFlags};
use pulseaudio::protocol::{
    ChannelMap, Command, CreatePlaybackStreamReply, CreateRecordStreamReply, PlaybackStreamParams,
    Prop, Props, RecordStreamParams, SampleFormat, SampleSpec, ServerInfo,
    SetPlaybackStreamBufferAttrParams, SinkInfoList, SourceInfoList,
};
use std::ffi::{CStr, CString};

const INPUT_BLOCK_BYTES: usize = 2 * INPUT_BLOCK_SAMPLES;
const OUTPUT_BLOCK_BYTES: u32 = 4 * BLOCK_SAMPLES as u32;
/// The output's latency begins at the first number of blocks, and grows by one for each underrun.
const MIN_LATENCY_BLOCKS: u32 = 3;
const MAX_LATENCY_BLOCKS: u32 = 12;
/// It shrinks by one again after this many blocks without an underrun.
const CALM_BLOCKS: u32 = 3000;
/// The server drops recorded sound that is older than this many blocks.
const MAX_INPUT_BLOCKS: usize = 50;
/// A source whose name ends so records what a sink plays.
const MONITOR_SUFFIX: &[u8] = b".monitor";

pub(super) fn find_devices() -> Result<Vec<Device>> {
    let mut connection = PulseConnection::open()?;
    let device = |kind, id: &CStr, name: Option<&CStr>| Device {
        kind,
        id: id.to_string_lossy().into(),
        name: name.unwrap_or(id).to_string_lossy().into(),
    };
    let mut devices = Vec::new();
    for source in connection.request::<SourceInfoList>(&Command::GetSourceInfoList)? {
        if source.monitor_of_sink_index.is_none() {
            devices.push(device(DeviceKind::Input, &source.name, source.description.as_deref()));
        }
    }
    for sink in connection.request::<SinkInfoList>(&Command::GetSinkInfoList)? {
        devices.push(device(DeviceKind::Output, &sink.name, sink.description.as_deref()));
    }
    Ok(devices)
}

/// `None` leaves the choice to the server.
fn device_name(id: &str) -> Result<Option<CString>> {
    let name = CString::new(id).or(Err("no device has such a name"))?;
    Ok((id != DEFAULT_DEVICE).then_some(name))
}

fn stream_props(name: &CStr) -> Props {
    let mut props = Props::new();
    props.set(Prop::MediaName, name);
    props
}

pub(super) struct Microphone {
    connection: PulseConnection,
    unread: Vec<u8>,
}

impl Microphone {
    pub(super) fn open(id: &str) -> Result<Self> {
        let mut connection = PulseConnection::open()?;
        let source_name = device_name(id)?;
        let is_chosen = source_name.is_some();
        let server: ServerInfo = connection.request(&Command::GetServerInfo)?;
        let stream: CreateRecordStreamReply =
            connection.request(&Command::CreateRecordStream(RecordStreamParams {
                sample_spec: SampleSpec {
                    format: SampleFormat::S16Le,
                    channels: 1,
                    sample_rate: INPUT_RATE,
                },
                channel_map: ChannelMap::mono(),
                source_name,
                buffer_attr: BufferAttr {
                    max_length: (MAX_INPUT_BLOCKS * INPUT_BLOCK_BYTES) as u32,
                    fragment_size: INPUT_BLOCK_BYTES as u32,
                    ..BufferAttr::default()
                },
                // No other microphone may take the place of one that the user has chosen.
                flags: StreamFlags {
                    adjust_latency: true,
                    no_move: is_chosen,
                    ..StreamFlags::default()
                },
                props: stream_props(c"Microphone"),
                ..RecordStreamParams::default()
            }))?;
        // With no microphone, the server's default is to record all that the speakers play.
        let monitored =
            stream.sink_name.as_ref().and_then(|name| name.as_bytes().strip_suffix(MONITOR_SUFFIX));
        if !is_chosen
            && monitored.is_some()
            && monitored == server.default_sink_name.as_ref().map(CString::as_bytes)
        {
            return Err("this computer has no microphone; plug one in".into());
        }
        Ok(Self { connection, unread: Vec::new() })
    }
}

impl InputDevice for Microphone {
    fn read(&mut self) -> Result<InputBlock> {
        while self.unread.len() < INPUT_BLOCK_BYTES {
            match self.connection.receive()? {
                ServerMessage::Samples(bytes) => self.unread.extend(bytes),
                ServerMessage::Command(command) => match *command {
                    Command::RecordStreamKilled(_) => return Err(UNPLUGGED.into()),
                    Command::RecordStreamMoved(moved)
                        if moved.device_name.as_bytes().ends_with(MONITOR_SUFFIX) =>
                    {
                        return Err(UNPLUGGED.into());
                    }
                    _ => {}
                },
            }
        }
        let (samples, _) = self.unread.as_chunks();
        let block =
            std::array::from_fn(|index| f32::from(i16::from_le_bytes(samples[index])) / 32_768.0);
        self.unread.drain(..INPUT_BLOCK_BYTES);
        Ok(block)
    }
}

pub(super) struct Loudspeakers {
    connection: PulseConnection,
    channel: u32,
    /// How many bytes the server has asked for and not been given.
    requested: i64,
    latency_blocks: u32,
    blocks_since_underrun: u32,
}

fn output_buffer(latency_blocks: u32) -> BufferAttr {
    BufferAttr {
        target_length: latency_blocks * OUTPUT_BLOCK_BYTES,
        minimum_request_length: OUTPUT_BLOCK_BYTES / 2,
        pre_buffering: OUTPUT_BLOCK_BYTES,
        ..BufferAttr::default()
    }
}

impl Loudspeakers {
    pub(super) fn open(id: &str) -> Result<Self> {
        let mut connection = PulseConnection::open()?;
        let stream: CreatePlaybackStreamReply =
            connection.request(&Command::CreatePlaybackStream(PlaybackStreamParams {
                sample_spec: SampleSpec {
                    format: SampleFormat::S16Le,
                    channels: 2,
                    sample_rate: OUTPUT_RATE,
                },
                channel_map: ChannelMap::stereo(),
                sink_name: device_name(id)?,
                buffer_attr: output_buffer(MIN_LATENCY_BLOCKS),
                flags: StreamFlags { adjust_latency: true, ..StreamFlags::default() },
                props: stream_props(c"Voices and sounds"),
                ..PlaybackStreamParams::default()
            }))?;
        let mut output = Self {
            connection,
            channel: stream.channel,
            requested: stream.requested_bytes.into(),
            latency_blocks: MIN_LATENCY_BLOCKS,
            blocks_since_underrun: 0,
        };
        // The buffer is filled with silence, so that the mixer's blocks are taken evenly from the first.
        while output.requested > 0 {
            output.write(&[[0.0; BLOCK_SAMPLES]; 2])?;
        }
        Ok(output)
    }

    fn set_latency(&mut self, blocks: u32) -> Result<()> {
        self.blocks_since_underrun = 0;
        let blocks = blocks.clamp(MIN_LATENCY_BLOCKS, MAX_LATENCY_BLOCKS);
        if std::mem::replace(&mut self.latency_blocks, blocks) == blocks {
            return Ok(());
        }
        self.connection.send(&Command::SetPlaybackStreamBufferAttr(
            SetPlaybackStreamBufferAttrParams {
                index: self.channel,
                buffer_attr: output_buffer(blocks),
                adjust_latency: true,
                early_requests: false,
            },
        ))
    }
}

impl OutputDevice for Loudspeakers {
    fn await_room(&mut self) -> Result<()> {
        while self.requested <= 0 {
            let ServerMessage::Command(command) = self.connection.receive()? else { continue };
            match *command {
                Command::Request(request) => self.requested += i64::from(request.length),
                Command::Underflow(_) => self.set_latency(self.latency_blocks + 1)?,
                Command::PlaybackStreamKilled(_) => return Err(UNPLUGGED.into()),
                _ => {}
            }
        }
        Ok(())
    }

    fn write(&mut self, block: &Block) -> Result<()> {
        self.requested -= i64::from(OUTPUT_BLOCK_BYTES);
        self.blocks_since_underrun += 1;
        if self.blocks_since_underrun >= CALM_BLOCKS {
            self.set_latency(self.latency_blocks - 1)?;
        }
        let bytes = Vec::from_iter(interleaved(block).flat_map(i16::to_le_bytes));
        self.connection.send_samples(self.channel, &bytes)
    }
}
