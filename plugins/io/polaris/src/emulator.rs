//! A tracker for those who have none, on TCP or a pseudo-terminal.

pub(crate) mod device;
pub(crate) mod hand;
mod replies;

use crate::line::{self, Baud, MOMENT, Serial};
use crate::report::Handle;
use crate::worker::{Bench, News};
use crate::{alerts, command, platform, wire};
use clap::{Args, Parser};
use device::{Device, View};
use hand::{Hand, Movement};
use madake_module::Result;
use serde_json::json;
use serial2::{KeepSettings, SerialPort};
use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener};
use std::num::NonZeroU16;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

/// Far above the longest command.
const MAX_COMMAND: usize = 4096;

#[derive(Args)]
#[command(group = clap::ArgGroup::new("line").required(true).args(["tcp", "pty"]))]
pub(crate) struct Emulate {
    /// Listen like a Vega, such as at 127.0.0.1:8765
    #[arg(long, value_name = "ADDR")]
    tcp: Option<SocketAddr>,
    /// Make a pseudo-terminal that stands for a serial port
    #[arg(long)]
    pty: bool,
    /// How many wired tools are plugged in [default: one, unless the host loads passive ones]
    #[arg(long, value_name = "N")]
    wired: Option<u8>,
    /// How the tools move
    #[arg(long, value_enum, default_value = "wander")]
    motion: hand::Habit,
    /// The RMS error of their positions, in millimetres
    #[arg(long, value_name = "MM", default_value_t = 0.05)]
    noise: f64,
    /// Frames a second [default: 60]
    #[arg(long, value_name = "N")]
    rate: Option<NonZeroU16>,
    /// Print each frame that is served, as `track` would
    #[arg(long)]
    verbose: bool,
}

/// Type one of these on a line. TOOL is a tool's number, from 1.
#[derive(Parser)]
#[command(multicall = true)]
enum Cue {
    /// Move a tool about
    Wander { tool: u8 },
    /// Swivel a tool about its tip
    Pivot { tool: u8 },
    /// Hold a tool's tip at a point, in millimetres in the tracker's axes
    #[command(allow_negative_numbers = true)]
    Touch { tool: u8, x: f64, y: f64, z: f64 },
    /// Cover a tool's markers
    Hide { tool: u8 },
    /// Report a tool as out of the volume
    Stray { tool: u8 },
    /// Report a tool as disabled
    Disable { tool: u8 },
    /// Undo those three
    Show { tool: u8 },
    /// Plug in a wired tool
    Attach,
    /// Unplug a wired tool
    Detach { tool: u8 },
    /// Report a bump
    Bump,
    /// Report that the tracker is too cold
    Chill,
    /// End the bump and the chill
    Recover,
    /// Give the next reply a wrong CRC
    Corrupt,
    /// Send the next reply a byte at a time
    Split,
    /// Warn about the next tool that is initialised
    Warn,
    /// Answer the next command, or the next of this name, with a hexadecimal error code
    Error {
        #[arg(value_parser = |text: &str| wire::number::<u8>(text).ok_or("give two hexadecimal digits"))]
        code: u8,
        command: Option<String>,
    },
    /// Restart, and forget the tools
    Reset,
    /// Pull the cable
    Unplug,
    /// Put it back
    Plug,
}

struct Emulator<'a> {
    device: Device,
    options: &'a Emulate,
    json: bool,
    bench: &'a Bench,
    typed: Receiver<String>,
    began: Instant,
    output: Vec<u8>,
    is_unplugged: bool,
    corrupts: bool,
    splits: bool,
}

impl Emulate {
    pub(crate) fn run(&self, json: bool, bench: &Bench, typed: Receiver<String>) -> Result<()> {
        let hand = Hand::new(self.motion, self.noise / 1e3);
        let device = Device::new(hand, self.wired, command::interval(self.rate));
        let (output, is_unplugged, corrupts, splits) = Default::default();
        let mut emulator = Emulator {
            device,
            options: self,
            json,
            bench,
            typed,
            began: Instant::now(),
            output,
            is_unplugged,
            corrupts,
            splits,
        };
        match self.tcp {
            Some(address) => emulator
                .listen(address)
                .map_err(|why| format!("cannot listen at {address}: {why}").into()),
            None => emulator
                .attend_terminal()
                .map_err(|why| format!("the pseudo-terminal has failed: {why}").into()),
        }
    }
}

impl Emulator<'_> {
    fn listen(&mut self, address: SocketAddr) -> io::Result<()> {
        let listener = TcpListener::bind(address)?;
        listener.set_nonblocking(true)?;
        self.announce(&listener.local_addr()?.to_string());
        while self.bench.rest(MOMENT) {
            self.take_cues();
            self.output.clear();
            if let Ok((stream, _)) = listener.accept() {
                // However one host leaves, the next is welcome.
                let _ =
                    stream.set_nonblocking(false).and_then(|()| self.serve(line::prepare(stream)?));
            }
        }
        Ok(())
    }

    fn attend_terminal(&mut self) -> io::Result<()> {
        let (mut ours, path) = platform::pseudo_terminal()?;
        ours.set_read_timeout(MOMENT)?;
        // Held open, so that hosts can come and go.
        let mut theirs = SerialPort::open(&path, KeepSettings)?;
        theirs.set_baud(Baud::AFTER_RESET)?;
        self.announce(&path);
        self.serve(ours)
    }

    fn announce(&self, device: &str) {
        self.bench.tell(News::Result(match self.json {
            true => json!({ "event": "listening", "device": device }).to_string(),
            false => device.into(),
        }));
        self.bench.tell(News::Note(format!(
            "Try `madake polaris track {device}`. Type help to see what can go wrong."
        )));
    }

    fn serve(&mut self, mut line: impl Read + Write) -> io::Result<()> {
        let mut input = Vec::new();
        while self.bench.rest(Duration::ZERO) {
            line::receive(&mut line, &mut input)?;
            self.take_cues();
            if self.is_unplugged || input.len() > MAX_COMMAND {
                input.clear();
            }
            while let Some(end) = input.iter().position(|byte| *byte == b'\r') {
                self.output.extend(self.device.answer(&input[..end], self.began.elapsed()));
                input.drain(..=end);
            }
            for record in self.device.served.drain(..).filter(|_| self.options.verbose) {
                self.bench.tell(News::Result(command::describe(
                    &(record.handle.0.to_string(), record),
                    self.json,
                )));
            }
            self.send(&mut line)?;
        }
        Ok(())
    }

    fn send(&mut self, line: &mut impl Write) -> io::Result<()> {
        let mut output = std::mem::take(&mut self.output);
        let [.., crc, _] = &mut output[..] else { return Ok(()) };
        *crc ^= u8::from(std::mem::take(&mut self.corrupts));
        if !std::mem::take(&mut self.splits) {
            return line.write_all(&output);
        }
        output.chunks(1).try_for_each(|byte| {
            std::thread::sleep(Duration::from_millis(1));
            line.write_all(byte)
        })
    }

    fn take_cues(&mut self) {
        for line in Vec::from_iter(self.typed.try_iter().filter(|it| !it.trim().is_empty())) {
            match Cue::try_parse_from(line.split_whitespace()) {
                Ok(cue) => self.obey(cue),
                Err(usage) => _ = usage.print(),
            }
            if self.json {
                self.bench.tell(News::Result(json!({ "event": "cue", "text": line }).to_string()));
            }
        }
    }

    fn obey(&mut self, cue: Cue) {
        let device = &mut self.device;
        match cue {
            Cue::Wander { tool } => device.hand.direct(Handle(tool), Movement::Wander),
            Cue::Pivot { tool } => device.hand.direct(Handle(tool), Movement::Pivot),
            Cue::Touch { tool, x, y, z } => {
                device.hand.direct(Handle(tool), Movement::Touch([x, y, z].map(|it| it / 1e3)))
            }
            Cue::Hide { tool } => _ = device.views.insert(Handle(tool), View::Hidden),
            Cue::Stray { tool } => _ = device.views.insert(Handle(tool), View::OutOfVolume),
            Cue::Disable { tool } => _ = device.views.insert(Handle(tool), View::Disabled),
            Cue::Show { tool } => _ = device.views.remove(&Handle(tool)),
            Cue::Attach => device.attach(),
            Cue::Detach { tool } => device.detach(Handle(tool)),
            Cue::Bump => device.raise_alert(alerts::BUMP_DETECTED),
            Cue::Chill => device.raise_alert(alerts::TOO_COLD),
            Cue::Recover => device.clear_alerts(),
            Cue::Corrupt => self.corrupts = true,
            Cue::Split => self.splits = true,
            Cue::Warn => device.warns = true,
            Cue::Error { code, command } => device.refusal = Some((code, command)),
            Cue::Reset => self.output = device.reset(),
            Cue::Unplug => self.is_unplugged = true,
            Cue::Plug => self.is_unplugged = false,
        }
    }
}
