//! Turns Ctrl-C, SIGTERM and the closing of the terminal into a request to leave the session.

use crate::platform::process;
use madake_runtime::Interrupt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

#[derive(Default)]
pub(crate) struct Signals {
    /// Is requested by a signal, by `quit`, and when standard output is closed.
    pub(crate) interrupt: Interrupt,
    is_handling: AtomicBool,
    was_signalled: AtomicBool,
}

impl Signals {
    /// From now on a signal requests the interrupt, and does not end the process at once.
    pub(crate) fn start_handling(self: &Arc<Self>) -> anyhow::Result<()> {
        if self.is_handling.swap(true, Ordering::SeqCst) {
            return Ok(());
        }
        let signals = self.clone();
        ctrlc::set_handler(move || {
            // A second signal does not wait for a module that is slow to stop.
            if signals.was_signalled.swap(true, Ordering::SeqCst) {
                std::process::exit(1);
            }
            signals.interrupt.request();
        })?;
        let interrupt = self.interrupt.clone();
        Ok(process::on_console_closed(move || interrupt.request())?)
    }

    /// Whether a signal has ever come.
    pub(crate) fn was_signalled(&self) -> bool {
        self.was_signalled.load(Ordering::SeqCst)
    }
}
