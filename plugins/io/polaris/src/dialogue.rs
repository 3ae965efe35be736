//! One command and its reply at a time, over any line.

use crate::codes::{self, WRONG_CRC, WRONG_MODE};
use crate::line::{self, Baud, Line};
use crate::wire::{self, Reply};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

/// How long a device may be silent after a command that sets it up, a poll, a greeting and a reset.
const SLOW: Duration = Duration::from_secs(5);
pub(crate) const PROMPT: Duration = Duration::from_millis(500);
const GREETING: Duration = Duration::from_secs(1);
const REBOOT: Duration = Duration::from_secs(7);
/// What a device needs after `INIT` and `COMM`.
const SETTLING: Duration = Duration::from_millis(150);
const ATTEMPTS: usize = 3;

/// Each continues "the tracker at such a place".
#[derive(Debug, thiserror::Error)]
pub(crate) enum Trouble {
    #[error("is cut off: {0}")]
    Cut(#[from] std::io::Error),
    #[error("does not answer; check its cable and power")]
    Silent,
    #[error("sends what cannot be read; check its cable, or try a lower baud rate")]
    Garbled,
    #[error("answers, but has stopped measuring")]
    Frozen,
    #[error("has been reset")]
    Reset,
    #[error("refuses {command}: {}", codes::error(*code))]
    Refused { command: String, code: u8 },
    #[error("is no longer wanted")]
    Stopped,
}

pub(crate) type Outcome<T> = Result<T, Trouble>;

pub(crate) struct Dialogue<'a> {
    line: Box<dyn Line>,
    input: Vec<u8>,
    is_stopped: &'a AtomicBool,
}

impl<'a> Dialogue<'a> {
    /// Brings a device from any state to its set-up mode, at `baud` if the line is serial.
    pub(crate) fn begin(
        line: Box<dyn Line>,
        baud: Baud,
        is_stopped: &'a AtomicBool,
    ) -> Outcome<Self> {
        let mut this = Self { line, input: Vec::new(), is_stopped };
        if this.line.serial().is_some() {
            this.find_speed(baud)?;
            this.change_speed(baud, SLOW)?;
        }
        match this.ask("INIT:") {
            Err(Trouble::Refused { code: WRONG_MODE, .. }) => {
                this.ask("TSTOP:").and_then(|_| this.ask("INIT:"))
            }
            outcome => outcome,
        }?;
        std::thread::sleep(SETTLING);
        Ok(this)
    }

    /// Leaves the device as the next program expects it, as far as it still answers.
    pub(crate) fn end(mut self) {
        static NEVER: AtomicBool = AtomicBool::new(false);
        self.is_stopped = &NEVER;
        // A poll may have been cut short.
        let stopped = self.drain().and_then(|()| self.exchange("TSTOP:", PROMPT));
        if matches!(stopped, Ok(_) | Err(Trouble::Refused { .. })) && self.line.serial().is_some() {
            let _ = self.change_speed(Baud::AFTER_RESET, PROMPT);
        }
    }

    /// A reset takes seconds, so it is kept for a device that answers neither at the speed that it
    /// starts with, nor at the one that a pulled cable or a crash has left it at.
    fn find_speed(&mut self, ours: Baud) -> Outcome<()> {
        for baud in [Baud::AFTER_RESET, ours] {
            self.set_baud(baud)?;
            match self.exchange("INIT:", GREETING) {
                Ok(_) | Err(Trouble::Refused { .. } | Trouble::Reset) => {
                    std::thread::sleep(SETTLING);
                    return Ok(());
                }
                Err(Trouble::Silent | Trouble::Garbled) => {}
                Err(trouble) => return Err(trouble),
            }
        }
        self.set_baud(Baud::AFTER_RESET)?;
        self.line.serial().map(|it| it.send_break()).transpose()?;
        let is_banner = (0..ATTEMPTS).find_map(|_| match self.listen(REBOOT) {
            Ok(reply) => (reply == Reply::Reset).then_some(Ok(())),
            Err(trouble) => Some(Err(trouble)),
        });
        is_banner.unwrap_or(Err(Trouble::Garbled))
    }

    fn change_speed(&mut self, baud: Baud, patience: Duration) -> Outcome<()> {
        self.exchange(&format!("COMM:{}0000", baud.code), patience)?;
        std::thread::sleep(SETTLING);
        self.set_baud(baud)
    }

    fn set_baud(&mut self, baud: Baud) -> Outcome<()> {
        self.input.clear();
        Ok(self.line.serial().map_or(Ok(()), |it| it.set_baud(baud))?)
    }

    /// Repeats a command that was damaged on its way, or whose reply was.
    pub(crate) fn ask(&mut self, command: &str) -> Outcome<Reply> {
        for _ in 1..ATTEMPTS {
            match self.exchange(command, SLOW) {
                Err(Trouble::Garbled | Trouble::Refused { code: WRONG_CRC, .. }) => {}
                outcome => return outcome,
            }
        }
        self.exchange(command, SLOW)
    }

    /// Asks, and makes something of the text that comes back.
    pub(crate) fn query<T>(
        &mut self,
        command: &str,
        read: impl FnOnce(&str) -> Option<T>,
    ) -> Outcome<T> {
        let Reply::Text(text) = self.ask(command)? else { return Err(Trouble::Garbled) };
        read(&text).ok_or(Trouble::Garbled)
    }

    pub(crate) fn exchange(&mut self, command: &str, patience: Duration) -> Outcome<Reply> {
        self.go_on()?;
        self.line.write_all(&wire::seal(command))?;
        match self.listen(patience)? {
            Reply::Reset => Err(Trouble::Reset),
            Reply::Garbled => self.drain().and(Err(Trouble::Garbled)),
            Reply::Error(code) => {
                let command = command.split(':').next().unwrap_or_default().into();
                Err(Trouble::Refused { command, code })
            }
            reply => Ok(reply),
        }
    }

    /// A reply may take longer than `patience`, as long as it keeps coming.
    fn listen(&mut self, patience: Duration) -> Outcome<Reply> {
        let (began, mut heard) = (Instant::now(), Instant::now());
        loop {
            if let Some(reply) = Reply::take(&mut self.input) {
                return Ok(reply);
            }
            if self.receive()? {
                heard = Instant::now();
            } else if heard.elapsed() > patience && self.input.is_empty() {
                return Err(Trouble::Silent);
            }
            if !self.input.is_empty()
                && (heard.elapsed() > PROMPT || began.elapsed() > patience + SLOW)
            {
                self.input.clear();
                return Ok(Reply::Garbled);
            }
        }
    }

    /// Lets the rest of a damaged reply pass, so that it is not taken for the next.
    fn drain(&mut self) -> Outcome<()> {
        let began = Instant::now();
        while self.receive()? && began.elapsed() < PROMPT {}
        self.input.clear();
        Ok(())
    }

    fn receive(&mut self) -> Outcome<bool> {
        self.go_on()?;
        Ok(line::receive(&mut *self.line, &mut self.input)?)
    }

    fn go_on(&self) -> Outcome<()> {
        if self.is_stopped.load(Ordering::Relaxed) { Err(Trouble::Stopped) } else { Ok(()) }
    }
}
