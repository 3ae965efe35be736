//! How a download is getting on.

use crate::terminal::{Terminal, lock};
use madake_registry::Progress;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

/// A download that is over sooner says nothing.
const QUIET: Duration = Duration::from_millis(500);

pub(crate) fn meter(terminal: Arc<Terminal>) -> Progress {
    // A log gets far fewer lines than a screen, which overwrites its one.
    let interval = Duration::from_millis(if terminal.has_screen() { 100 } else { 5000 });
    let last = Mutex::new(None::<Instant>);
    Arc::new(move |url, elapsed, done, total| {
        let (mut last, is_over) = (lock(&last), total == Some(done));
        if elapsed >= QUIET && (is_over || last.is_none_or(|time| time.elapsed() >= interval)) {
            *last = Some(Instant::now());
            let of =
                total.map(|total| format!(" of {:.1}", total as f64 / 1e6)).unwrap_or_default();
            let host = url.host_str().unwrap_or_default();
            terminal.show_status(
                format!("Downloading from {host:.40}: {:.1}{of} MB", done as f64 / 1e6),
                is_over,
            );
        }
    })
}
