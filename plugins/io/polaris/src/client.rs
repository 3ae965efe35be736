//! The host's side of NDI's Combined API: sends one command at a time and reads its reply, with
//! time-outs, retries and negotiation of the baud rate.

use crate::codes::{self, WRONG_CRC, WRONG_MODE};
use crate::line::{self, Baud, DeviceLine};
use crate::wire::{self, NdiReply};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

/// How long the device may stay silent after a set-up command.
const COMMAND_TIMEOUT: Duration = Duration::from_secs(5);
/// How long the device may stay silent after BX or TX, or in the middle of any reply.
pub(crate) const POLL_TIMEOUT: Duration = Duration::from_millis(500);
/// How long to wait for the reply to an INIT that tests a baud rate.
const PROBE_TIMEOUT: Duration = Duration::from_secs(1);
/// How long to wait for the RESET reply after a serial break.
const RESET_TIMEOUT: Duration = Duration::from_secs(7);
/// How long the device needs after INIT or COMM before it takes the next command.
const SETTLING_TIME: Duration = Duration::from_millis(150);
const MAX_ATTEMPTS: usize = 3;

/// Why a command or a poll has failed. Each message completes "the tracker at ADDRESS …".
#[derive(Debug, thiserror::Error)]
pub(crate) enum DeviceError {
    #[error("is cut off: {0}")]
    Io(#[from] std::io::Error),
    #[error("does not answer; check its cable and power")]
    Timeout,
    #[error("sends what cannot be read; check its cable, or try a lower baud rate")]
    Corrupt,
    /// The device answers polls, but its frame numbers no longer advance.
    #[error("answers, but has stopped measuring")]
    Frozen,
    #[error("has been reset")]
    Reset,
    #[error("refuses {command}: {}", codes::describe_error(*code))]
    Rejected { command: String, code: u8 },
    /// The driver has been asked to stop.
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
    /// Brings the device from any state into Setup mode. A serial line is switched to `baud`.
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

    /// Stops tracking and restores 9600 baud, as the next program expects. Errors are ignored,
    /// because the device may no longer answer.
    pub(crate) fn shut_down(mut self) {
        static NEVER: AtomicBool = AtomicBool::new(false);
        self.is_stopped = &NEVER;
        // Stopping may have interrupted a poll, so discard the rest of its reply first.
        let stopped = self.drain().and_then(|()| self.send_once("TSTOP:", POLL_TIMEOUT));
        if matches!(stopped, Ok(_) | Err(DeviceError::Rejected { .. }))
            && self.line.serial().is_some()
        {
            let _ = self.change_baud_rate(Baud::AFTER_RESET, POLL_TIMEOUT);
        }
    }

    /// Finds the baud rate that the device is using. It tries 9600, which a device starts with, and
    /// then `configured`, where a pulled cable or a crash would have left the device. A reset takes
    /// seconds, so a serial break is sent only if both fail.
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
        if let Some(serial) = self.line.serial() {
            serial.send_break()?;
        }
        for _ in 0..MAX_ATTEMPTS {
            if self.read_reply(RESET_TIMEOUT)? == NdiReply::Reset {
                return Ok(());
            }
        }
        Err(DeviceError::Corrupt)
    }

    fn change_baud_rate(&mut self, baud: Baud, timeout: Duration) -> DeviceResult<()> {
        self.send_once(&format!("COMM:{}0000", baud.code), timeout)?;
        std::thread::sleep(SETTLING_TIME);
        self.set_baud(baud)
    }

    fn set_baud(&mut self, baud: Baud) -> DeviceResult<()> {
        self.input.clear();
        if let Some(serial) = self.line.serial() {
            serial.set_baud(baud)?;
        }
        Ok(())
    }

    /// Sends `command` and returns the reply. If the command or the reply is damaged on the line,
    /// tries up to [`MAX_ATTEMPTS`] times.
    pub(crate) fn send_with_retries(&mut self, command: &str) -> DeviceResult<NdiReply> {
        for _ in 1..MAX_ATTEMPTS {
            match self.send_once(command, COMMAND_TIMEOUT) {
                Err(DeviceError::Corrupt | DeviceError::Rejected { code: WRONG_CRC, .. }) => {}
                outcome => return outcome,
            }
        }
        self.send_once(command, COMMAND_TIMEOUT)
    }

    /// Sends `command`, and parses its text reply with `read`.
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

    /// Sends `command` once and returns the reply. An ERROR, a RESET and a damaged reply become
    /// errors.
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

    /// Reads one reply. `timeout` limits the silence before the reply starts; a reply whose bytes
    /// keep arriving may take longer.
    fn read_reply(&mut self, timeout: Duration) -> DeviceResult<NdiReply> {
        let began = Instant::now();
        let mut last_input = Instant::now();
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

    /// Discards the rest of a damaged reply, so that it is not mistaken for the next reply.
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
