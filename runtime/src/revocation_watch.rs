//! The thread that notices revocations while a participant runs.

use crate::shared::SharedState;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

/// How often to look whether the trust store, the policy or a copy of a revocation list has changed.
const TRUST_POLL_INTERVAL: Duration = Duration::from_secs(1);

/// Has revoked modules stopped, for as long as the participant lives. The followed revocation lists
/// are downloaded every `renewal_interval`.
pub(crate) fn start(shared: &Arc<SharedState>, renewal_interval: Duration) -> std::io::Result<()> {
    let shared = Arc::downgrade(shared);
    let thread = std::thread::Builder::new().name("revocations".into());
    thread.spawn(move || watch(&shared, renewal_interval))?;
    Ok(())
}

fn watch(shared: &Weak<SharedState>, renewal_interval: Duration) {
    let mut checked_times = None;
    let mut last_renewal = Instant::now();
    let mut last_warning = String::new();
    loop {
        std::thread::sleep(TRUST_POLL_INTERVAL);
        let Some(shared) = shared.upgrade() else { return };
        if shared.revocable.is_empty() {
            continue;
        }
        let home = &shared.loader.home;
        if last_renewal.elapsed() >= renewal_interval {
            // The next load reports a failure to renew, and the copies on disk count all the same.
            let _ = home.renew_lists(Duration::ZERO);
            last_renewal = Instant::now();
        }
        let times = Some(home.trust_modification_times());
        if !shared.revocable.take_has_new_load() && times == checked_times {
            continue;
        }
        checked_times = times;
        match home.trust().map(|trust| shared.revocable.find_revoked(&trust)) {
            Ok(revoked) if revoked.is_empty() => {}
            Ok(revoked) => shared.clone().between_turns(move |kernel| {
                shared.revocable.stop(&revoked, kernel, &shared.statuses);
            }),
            Err(error) => {
                let warning = format!("revocations cannot be checked: {error:#}");
                if warning != last_warning {
                    shared.messenger.warn(&warning);
                    last_warning = warning;
                }
            }
        }
    }
}
