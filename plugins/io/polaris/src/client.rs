//! One command and its reply at a time, over any line.

use crate::codes::{self, WRONG_CRC, WRONG_MODE};
use crate::line::{self, Baud, DeviceLine};
use crate::wire::{self, NdiReply};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

/// How long a device may be silent after a command that sets it up, a poll, a greeting and a reset.
const COMMAND_TIMEOUT: Duration = Duration::from_secs(5);
pub(crate) const POLL_TIMEOUT: Duration = Duration::from_millis(500);
const PROBE_TIMEOUT: Duration = Duration::from_secs(1);
const RESET_TIMEOUT: Duration = Duration::from_secs(7);
/// What a device needs after `INIT` and `COMM`.
const SETTLING_TIME: Duration = Duration::from_millis(150);
const MAX_ATTEMPTS: usize = 3;

/// Each continues "the tracker at such a place".
#[derive(Debug, thiserror::Error)]
pub(crate) enum DeviceError {
    #[error("is cut off: {0}")]
    Io(#[from] std::io::Error),
    #[error("does not answer; check its cable and power")]
    Timeout,
    #[error("sends what cannot be read; check its cable, or try a lower baud rate")]
    Corrupt,
    #[error("answers, but has stopped measuring")]
    Frozen,
    #[error("has been reset")]
    Reset,
    #[error("refuses {command}: {}", codes::describe_error(*code))]
    Rejected { command: String, code: u8 },
    #[error("is no longer wanted")]
    Stopped,
}

pub(crate) type DeviceResult<T> = Result<T, DeviceError>;

pub(crate) struct NdiClient<'a> {
    line: Box<dyn DeviceLine>,
    input: Vec<u8>,
    is_stopped: &'a AtomicBool,
}

impl<'a> NdiClient<'a> {
    /// Brings a device from any state to its set-up mode, at `baud` if the line is serial.
    pub(crate) fn initialise(
        line: Box<dyn DeviceLine>,
        baud: Baud,
        is_stopped: &'a AtomicBool,
    ) -> DeviceResult<Self> {
        let mut client = Self { line, input: Vec::new(), is_stopped };
        if client.line.serial().is_some() {
            client.find_baud_rate(baud)?;
            client.change_baud_rate(baud, COMMAND_TIMEOUT)?;
        }
        match client.send_with_retries("INIT:") {
            Err(DeviceError::Rejected { code: WRONG_MODE, .. }) => {
                client.send_with_retries("TSTOP:").and_then(|_| client.send_with_retries("INIT:"))
            }
            outcome => outcome,
        }?;
        std::thread::sleep(SETTLING_TIME);
        Ok(client)
    }

    /// Leaves the device as the next program expects it, as far as it still answers.
    pub(crate) fn shut_down(mut self) {
        static NEVER: AtomicBool = AtomicBool::new(false);
        self.is_stopped = &NEVER;
        // A poll may have been cut short.
        let stopped = self.drain().and_then(|()| self.send_once("TSTOP:", POLL_TIMEOUT));
        if matches!(stopped, Ok(_) | Err(DeviceError::Rejected { .. }))
            && self.line.serial().is_some()
        {
            let _ = self.change_baud_rate(Baud::AFTER_RESET, POLL_TIMEOUT);
        }
    }

    /// A reset takes seconds, so it is kept for a device that answers neither at the speed that it
    /// starts with, nor at the one that a pulled cable or a crash has left it at.
    fn find_baud_rate(&mut self, configured: Baud) -> DeviceResult<()> {
        for baud in [Baud::AFTER_RESET, configured] {
            self.set_baud(baud)?;
            match self.send_once("INIT:", PROBE_TIMEOUT) {
                Ok(_) | Err(DeviceError::Rejected { .. } | DeviceError::Reset) => {
                    std::thread::sleep(SETTLING_TIME);
                    return Ok(());
                }
                Err(DeviceError::Timeout | DeviceError::Corrupt) => {}
                Err(error) => return Err(error),
            }
        }
        self.set_baud(Baud::AFTER_RESET)?;
        self.line.serial().map(|it| it.send_break()).transpose()?;
        let is_banner = (0..MAX_ATTEMPTS).find_map(|_| match self.read_reply(RESET_TIMEOUT) {
            Ok(reply) => (reply == NdiReply::Reset).then_some(Ok(())),
            Err(error) => Some(Err(error)),
        });
        is_banner.unwrap_or(Err(DeviceError::Corrupt))
    }

    fn change_baud_rate(&mut self, baud: Baud, timeout: Duration) -> DeviceResult<()> {
        self.send_once(&format!("COMM:{}0000", baud.code), timeout)?;
        std::thread::sleep(SETTLING_TIME);
        self.set_baud(baud)
    }

    fn set_baud(&mut self, baud: Baud) -> DeviceResult<()> {
        self.input.clear();
        Ok(self.line.serial().map_or(Ok(()), |it| it.set_baud(baud))?)
    }

    /// Repeats a command that was damaged on its way, or whose reply was.
    pub(crate) fn send_with_retries(&mut self, command: &str) -> DeviceResult<NdiReply> {
        for _ in 1..MAX_ATTEMPTS {
            match self.send_once(command, COMMAND_TIMEOUT) {
                Err(DeviceError::Corrupt | DeviceError::Rejected { code: WRONG_CRC, .. }) => {}
                outcome => return outcome,
            }
        }
        self.send_once(command, COMMAND_TIMEOUT)
    }

    /// Asks, and makes something of the text that comes back.
    pub(crate) fn query<T>(
        &mut self,
        command: &str,
        read: impl FnOnce(&str) -> Option<T>,
    ) -> DeviceResult<T> {
        let NdiReply::Text(text) = self.send_with_retries(command)? else {
            return Err(DeviceError::Corrupt);
        };
        read(&text).ok_or(DeviceError::Corrupt)
    }

    pub(crate) fn send_once(&mut self, command: &str, timeout: Duration) -> DeviceResult<NdiReply> {
        self.check_stopped()?;
        self.line.write_all(&wire::encode_text(command))?;
        match self.read_reply(timeout)? {
            NdiReply::Reset => Err(DeviceError::Reset),
            NdiReply::Corrupt => self.drain().and(Err(DeviceError::Corrupt)),
            NdiReply::Error(code) => {
                let command = command.split(':').next().unwrap_or_default().into();
                Err(DeviceError::Rejected { command, code })
            }
            reply => Ok(reply),
        }
    }

    /// A reply may take longer than `patience`, as long as it keeps coming.
    fn read_reply(&mut self, timeout: Duration) -> DeviceResult<NdiReply> {
        let (began, mut last_input) = (Instant::now(), Instant::now());
        loop {
            if let Some(reply) = NdiReply::take(&mut self.input) {
                return Ok(reply);
            }
            if self.receive()? {
                last_input = Instant::now();
            } else if last_input.elapsed() > timeout && self.input.is_empty() {
                return Err(DeviceError::Timeout);
            }
            if !self.input.is_empty()
                && (last_input.elapsed() > POLL_TIMEOUT
                    || began.elapsed() > timeout + COMMAND_TIMEOUT)
            {
                self.input.clear();
                return Ok(NdiReply::Corrupt);
            }
        }
    }

    /// Lets the rest of a damaged reply pass, so that it is not taken for the next.
    fn drain(&mut self) -> DeviceResult<()> {
        let began = Instant::now();
        while self.receive()? && began.elapsed() < POLL_TIMEOUT {}
        self.input.clear();
        Ok(())
    }

    fn receive(&mut self) -> DeviceResult<bool> {
        self.check_stopped()?;
        Ok(line::receive(&mut *self.line, &mut self.input)?)
    }

    fn check_stopped(&self) -> DeviceResult<()> {
        if self.is_stopped.load(Ordering::Relaxed) { Err(DeviceError::Stopped) } else { Ok(()) }
    }
}
