//! The `log` service, which brings the modules' `tracing` events to the program's subscriber.

use madake_kit::{LogProvider, LogSink};
use madake_module::Result;

pub(crate) struct LogService;

impl LogProvider for LogService {
    fn sink(&mut self) -> Result<LogSink> {
        Ok(LogSink::current())
    }
}
