//! How a download is getting on.

use crate::terminal::{Terminal, lock};
use madake_registry::Progress;
use madake_world::console::Word;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

/// A download that is over sooner says nothing.
const QUIET: Duration = Duration::from_millis(500);
const OFTEN: Duration = Duration::from_millis(100);

pub(crate) fn meter(terminal: Arc<Terminal>) -> Progress {
    // A log gets far fewer lines than a screen, which overwrites its one.
    let interval = if terminal.has_screen() { OFTEN } else { Duration::from_secs(5) };
    let last = Mutex::new([None::<Instant>; 2]);
    Arc::new(move |url, elapsed, done, total| {
        let ([in_terminal, in_window], is_over) = (&mut *lock(&last), total == Some(done));
        let is_due = |last: &mut Option<Instant>, interval| {
            let is_due =
                elapsed >= QUIET && (is_over || last.is_none_or(|it| it.elapsed() >= interval));
            is_due.then(|| *last = Some(Instant::now())).is_some()
        };
        let line = || {
            let of =
                total.map(|total| format!(" of {:.1}", total as f64 / 1e6)).unwrap_or_default();
            let host = url.host_str().unwrap_or_default();
            format!("Downloading from {host:.40}: {:.1}{of} MB", done as f64 / 1e6)
        };
        if is_due(in_terminal, interval) {
            terminal.show_status(line(), is_over);
        }
        if is_due(in_window, OFTEN) {
            let share = total.map(|total| done as f32 / total.max(1) as f32);
            terminal.show(Word::Progress(line().into(), share.into()));
        }
    })
}
