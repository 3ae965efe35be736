//! Brings the `tracing` events of a module to the program that loaded it.
//!
//! Every shared library has its own copy of `tracing`, with its own global subscriber. So a module
//! installs a subscriber that hands each event to a function of the program, which emits it again.

use abi_stable::StableAbi;
use madake_module::{Host, abi::RStr, interface};
use std::fmt::{Debug, Write};
use tracing::level_filters::LevelFilter;
use tracing::{Event, Level, Metadata, Subscriber, field::Field, span};

/// The levels of `tracing`, by the number that crosses the boundary between libraries.
const LEVELS: [Level; 5] = [Level::ERROR, Level::WARN, Level::INFO, Level::DEBUG, Level::TRACE];

/// The destination of a module's `tracing` events. It may be called from any thread.
#[repr(C)]
#[derive(Clone, Copy, StableAbi)]
pub struct LogSink {
    /// How many of `LEVELS` are enabled, counting from `ERROR`.
    level_count: usize,
    emit: extern "C" fn(level: usize, target: RStr<'_>, text: RStr<'_>),
}

impl LogSink {
    /// A sink that emits events through the subscriber of the calling library or program.
    pub fn current() -> Self {
        extern "C" fn emit(level: usize, target: RStr<'_>, text: RStr<'_>) {
            match LEVELS.get(level) {
                Some(&Level::ERROR) => tracing::error!(target: "madake", "{target}: {text}"),
                Some(&Level::WARN) => tracing::warn!(target: "madake", "{target}: {text}"),
                Some(&Level::INFO) => tracing::info!(target: "madake", "{target}: {text}"),
                Some(&Level::DEBUG) => tracing::debug!(target: "madake", "{target}: {text}"),
                _ => tracing::trace!(target: "madake", "{target}: {text}"),
            }
        }
        let level_count = LEVELS.iter().filter(|level| **level <= LevelFilter::current()).count();
        Self { level_count, emit }
    }
}

interface! {
    /// The diagnostic log, which the runtime offers.
    pub struct Log = "log/1";
    pub trait LogProvider {
        /// The sink to which the calling module should forward its `tracing` events.
        fn sink(&mut self) -> Result<LogSink>;
    }
}

/// Forwards this library's `tracing` events to the program. A module that logs calls this as it
/// starts.
pub fn forward_tracing<M: 'static>(host: &Host<M>) {
    if let Some(sink) = host.find::<Log>().and_then(|log| log.sink().ok()) {
        // Setting the subscriber fails if the module has been started before, and then it is
        // already set.
        let _ = tracing::subscriber::set_global_default(sink);
    }
}

impl Subscriber for LogSink {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        // Other crates, such as Zenoh, pass only warnings and errors. Their details would bury
        // Madake's.
        let is_relevant =
            metadata.target().starts_with("madake") || *metadata.level() <= Level::WARN;
        metadata.is_event() && is_relevant && LEVELS[..self.level_count].contains(metadata.level())
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(LEVELS[..self.level_count].last().copied().into())
    }

    fn event(&self, event: &Event<'_>) {
        let mut text = String::new();
        event.record(&mut |field: &Field, value: &dyn Debug| {
            let _ = match field.name() {
                "message" => write!(text, "{value:?}"),
                name => write!(text, " {name}={value:?}"),
            };
        });
        let metadata = event.metadata();
        let level = LEVELS.iter().take_while(|level| *level != metadata.level()).count();
        let crate_name = metadata.target().split("::").next().unwrap_or_default();
        let target = crate_name.trim_start_matches("madake_");
        (self.emit)(level, target.into(), text.as_str().into());
    }

    // Spans are never enabled.
    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }
    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}
