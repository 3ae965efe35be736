//! What a participant tells its user as it leaves: where their work is.

use crate::{messenger::Messenger, store::SessionStore};

/// `is_shared` says whether another participant has every change that was made here.
pub(crate) fn report(
    messenger: &Messenger,
    store: &SessionStore,
    is_shared: bool,
    is_viewer: bool,
) {
    if is_shared && store.is_host_without_link() {
        return;
    }
    match (store.problem(), store.name(), is_shared) {
        (Some(_), _, true) => {}
        (Some(why), _, false) => {
            messenger.warn(format!("nobody else has your last changes, and they could not be kept here: {why}"));
        }
        (None, Some(name), true) => messenger.info(format!("The session is kept; `madake resume {name}` brings it back.")),
        (None, Some(name), false) => messenger.info(format!(
            "Nobody else has your last changes yet. They are kept here; `madake resume {name}` brings them back."
        )),
        (None, None, true) => {}
        (None, None, false) if is_viewer => messenger.warn(
            "nobody else may have your last changes; they are kept here, and will reach the others if you become an editor again",
        ),
        (None, None, false) => messenger.warn(
            "nobody else has your last changes yet; they are kept here, and will reach the others when you open the link again",
        ),
    }
}
