//! Tells the user how a slow download is getting on.

use crate::{frontend::Notice, locking::lock, messenger::Messenger};
use madake_registry::Progress;
use madake_world::console::Word;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

/// A download that ends sooner than this is not reported.
const FIRST_REPORT_DELAY: Duration = Duration::from_millis(500);
const REPORT_INTERVAL: Duration = Duration::from_millis(100);

pub(crate) fn reporter(messenger: Messenger) -> Progress {
    let last_report = Mutex::new(None::<Instant>);
    Arc::new(move |url, elapsed, done, total| {
        let mut last_report = lock(&last_report);
        let is_complete = total == Some(done);
        let is_due =
            is_complete || last_report.is_none_or(|last| last.elapsed() >= REPORT_INTERVAL);
        if elapsed < FIRST_REPORT_DELAY || !is_due {
            return;
        }
        *last_report = Some(Instant::now());
        let of_total =
            total.map(|total| format!(" of {:.1}", total as f64 / 1e6)).unwrap_or_default();
        let host = url.host_str().unwrap_or_default();
        let text = format!("Downloading from {host:.40}: {:.1}{of_total} MB", done as f64 / 1e6);
        messenger.frontend.notify(Notice::Download { text: &text, is_complete });
        let share = total.map(|total| done as f32 / total.max(1) as f32);
        messenger.show_in_window(Word::Progress(text.into(), share.into()));
    })
}
