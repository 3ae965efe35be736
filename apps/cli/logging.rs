//! `MADAKE_LOG`: writes the `tracing` events of the program and its modules to standard error.

use crate::terminal::Terminal;
use anyhow::{Result, anyhow};
use std::{io, sync::Arc};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::{Layer, filter::Targets, fmt, layer::SubscriberExt};

/// Starts the log at the level that `MADAKE_LOG` names, if it is set.
pub(crate) fn start(terminal: &Arc<Terminal>) -> Result<()> {
    let Some(text) = std::env::var_os("MADAKE_LOG").filter(|text| !text.is_empty()) else {
        return Ok(());
    };
    let level: LevelFilter = text.to_string_lossy().parse().map_err(|_| {
        anyhow!("MADAKE_LOG is {text:?}; set it to error, warn, info, debug or trace, or unset it")
    })?;
    let terminal = terminal.clone();
    let lines = fmt::layer().with_target(false).with_writer(move || LogWriter(terminal.clone()));
    // The details of other crates, such as the HTTP client, would bury Madake's own.
    let filter = Targets::new().with_target("madake", level);
    let subscriber = tracing_subscriber::registry().with(lines.with_filter(filter));
    Ok(tracing::subscriber::set_global_default(subscriber)?)
}

/// Passes each event, which comes in one write, to the terminal: that escapes it, and never blocks.
struct LogWriter(Arc<Terminal>);

impl io::Write for LogWriter {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        self.0.say(String::from_utf8_lossy(event).trim_end());
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
