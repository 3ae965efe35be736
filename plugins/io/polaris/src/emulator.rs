//! `madake polaris emulate`: serves an emulated tracker on TCP or a pseudo-terminal, and injects
//! the faults that the user types.

pub(crate) mod device;
pub(crate) mod motions;
mod replies;

use crate::line::{self, Baud, READ_TIMEOUT, Serial};
use crate::record_format::format_record;
use crate::report::PortHandle;
use crate::worker::{WorkerContext, WorkerEvent};
use crate::{alerts, driver, platform, wire};
use clap::{Args, Parser};
use device::{EmulatedDevice, Visibility};
use madake_module::Result;
use motions::{ToolMotion, ToolMotions};
use serde_json::json;
use serial2::{KeepSettings, SerialPort};
use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener};
use std::num::NonZeroU16;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

/// Input of more than this many bytes is discarded. The limit is far above the longest command.
const MAX_COMMAND_SIZE: usize = 4096;

#[derive(Args)]
#[command(group = clap::ArgGroup::new("line").required(true).args(["tcp", "pty"]))]
pub(crate) struct EmulateArguments {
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
    motion: motions::DefaultMotion,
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
enum ConsoleCommand {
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
        #[arg(value_parser = |text: &str| wire::parse_hex::<u8>(text).ok_or("give two hexadecimal digits"))]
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

struct EmulatorServer<'a> {
    device: EmulatedDevice,
    options: &'a EmulateArguments,
    json: bool,
    context: &'a WorkerContext,
    typed: Receiver<String>,
    began: Instant,
    output: Vec<u8>,
    is_unplugged: bool,
    corrupts_next_reply: bool,
    splits_next_reply: bool,
}

impl EmulateArguments {
    pub(crate) fn run(
        &self,
        json: bool,
        context: &WorkerContext,
        typed: Receiver<String>,
    ) -> Result<()> {
        let motions = ToolMotions::new(self.motion, self.noise / 1e3);
        let device = EmulatedDevice::new(motions, self.wired, driver::frame_interval(self.rate));

        let mut emulator = EmulatorServer {
            device,
            options: self,
            json,
            context,
            typed,
            began: Instant::now(),
            output: Vec::new(),
            is_unplugged: false,
            corrupts_next_reply: false,
            splits_next_reply: false,
        };
        match self.tcp {
            Some(address) => emulator
                .listen(address)
                .map_err(|why| format!("cannot listen at {address}: {why}").into()),
            None => emulator
                .serve_pseudo_terminal()
                .map_err(|why| format!("the pseudo-terminal has failed: {why}").into()),
        }
    }
}

impl EmulatorServer<'_> {
    fn listen(&mut self, address: SocketAddr) -> io::Result<()> {
        let listener = TcpListener::bind(address)?;
        listener.set_nonblocking(true)?;
        self.announce(&listener.local_addr()?.to_string());
        while self.context.sleep_unless_stopped(READ_TIMEOUT) {
            self.read_console();
            self.output.clear();
            if let Ok((stream, _)) = listener.accept() {
                // Ignore how this connection ends, and accept the next host.
                let _ = stream
                    .set_nonblocking(false)
                    .and_then(|()| self.serve(line::configure_tcp(stream)?));
            }
        }
        Ok(())
    }

    fn serve_pseudo_terminal(&mut self) -> io::Result<()> {
        let (mut master, path) = platform::pseudo_terminal()?;
        master.set_read_timeout(READ_TIMEOUT)?;
        // The slave side is held open, so that the pseudo-terminal outlasts each host that opens
        // and closes it.
        let mut slave = SerialPort::open(&path, KeepSettings)?;
        slave.set_baud(Baud::AFTER_RESET)?;
        self.announce(&path);
        self.serve(master)
    }

    fn announce(&self, device: &str) {
        self.context.send(WorkerEvent::Output(match self.json {
            true => json!({ "event": "listening", "device": device }).to_string(),
            false => device.into(),
        }));
        self.context.send(WorkerEvent::Info(format!(
            "Try `madake polaris track {device}`. Type help to see what can go wrong."
        )));
    }

    fn serve(&mut self, mut line: impl Read + Write) -> io::Result<()> {
        let mut input = Vec::new();
        while self.context.sleep_unless_stopped(Duration::ZERO) {
            line::receive(&mut line, &mut input)?;
            self.read_console();
            if self.is_unplugged || input.len() > MAX_COMMAND_SIZE {
                input.clear();
            }
            while let Some(end) = input.iter().position(|byte| *byte == b'\r') {
                self.output.extend(self.device.answer(&input[..end], self.began.elapsed()));
                input.drain(..=end);
            }
            for record in self.device.served.drain(..).filter(|_| self.options.verbose) {
                let name = record.handle.0.to_string();
                self.context.send(WorkerEvent::Output(format_record(&name, &record, self.json)));
            }
            self.send(&mut line)?;
        }
        Ok(())
    }

    fn send(&mut self, line: &mut impl Write) -> io::Result<()> {
        let mut output = std::mem::take(&mut self.output);
        let [.., crc, _] = &mut output[..] else { return Ok(()) };
        if std::mem::take(&mut self.corrupts_next_reply) {
            *crc ^= 1;
        }
        if !std::mem::take(&mut self.splits_next_reply) {
            return line.write_all(&output);
        }
        for byte in output.chunks(1) {
            std::thread::sleep(Duration::from_millis(1));
            line.write_all(byte)?;
        }
        Ok(())
    }

    fn read_console(&mut self) {
        for line in Vec::from_iter(self.typed.try_iter().filter(|line| !line.trim().is_empty())) {
            match ConsoleCommand::try_parse_from(line.split_whitespace()) {
                Ok(command) => self.execute(command),
                Err(usage) => _ = usage.print(),
            }
            if self.json {
                self.context
                    .send(WorkerEvent::Output(json!({ "event": "cue", "text": line }).to_string()));
            }
        }
    }

    fn execute(&mut self, command: ConsoleCommand) {
        let device = &mut self.device;
        match command {
            ConsoleCommand::Wander { tool } => {
                device.motions.set(PortHandle(tool), ToolMotion::Wander)
            }
            ConsoleCommand::Pivot { tool } => {
                device.motions.set(PortHandle(tool), ToolMotion::Pivot)
            }
            ConsoleCommand::Touch { tool, x, y, z } => device.motions.set(
                PortHandle(tool),
                ToolMotion::Touch([x, y, z].map(|millimetres| millimetres / 1e3)),
            ),
            ConsoleCommand::Hide { tool } => {
                device.visibilities.insert(PortHandle(tool), Visibility::Hidden);
            }
            ConsoleCommand::Stray { tool } => {
                device.visibilities.insert(PortHandle(tool), Visibility::OutOfVolume);
            }
            ConsoleCommand::Disable { tool } => {
                device.visibilities.insert(PortHandle(tool), Visibility::Disabled);
            }
            ConsoleCommand::Show { tool } => {
                device.visibilities.remove(&PortHandle(tool));
            }
            ConsoleCommand::Attach => device.attach(),
            ConsoleCommand::Detach { tool } => device.detach(PortHandle(tool)),
            ConsoleCommand::Bump => device.raise_alert(alerts::BUMP_DETECTED),
            ConsoleCommand::Chill => device.raise_alert(alerts::TOO_COLD),
            ConsoleCommand::Recover => device.clear_alerts(),
            ConsoleCommand::Corrupt => self.corrupts_next_reply = true,
            ConsoleCommand::Split => self.splits_next_reply = true,
            ConsoleCommand::Warn => device.warns_on_next_pinit = true,
            ConsoleCommand::Error { code, command } => {
                device.injected_error = Some((code, command))
            }
            ConsoleCommand::Reset => self.output = device.reset(),
            ConsoleCommand::Unplug => self.is_unplugged = true,
            ConsoleCommand::Plug => self.is_unplugged = false,
        }
    }
}
