//! What has become of each module, for the user to look up and for the frontend to hear.

use crate::frontend::{ModuleState, Notice};
use crate::{locking::lock, messenger::Messenger};
use madake_kernel::Report;
use madake_module::Level;
use madake_module::abi::{RSome, RVec};
use madake_registry::Node;
use madake_world::bundles::Standing;
use std::collections::BTreeMap;
use std::sync::Mutex;

/// No more statuses than this are kept, since other participants can name modules without end.
/// A module that is not running then makes room for a new one.
const MAX_NAMES: usize = 4096;

pub(crate) struct ModuleStatuses {
    messenger: Messenger,
    statuses: Mutex<BTreeMap<String, Standing>>,
    /// How many loads hold each module that is in the sandbox. The kernel knows nothing of these.
    sandboxed_loads: Mutex<BTreeMap<String, usize>>,
}

impl ModuleStatuses {
    pub(crate) fn new(messenger: Messenger) -> Self {
        Self { messenger, statuses: Mutex::default(), sandboxed_loads: Mutex::default() }
    }

    pub(crate) fn note_approval(&self, node: &Node) {
        let signers = node.signed.signers().iter().map(|key| key.fingerprint().to_string().into());
        self.change(node.signed.name().as_str(), |status| {
            status.signers = RSome(signers.collect());
            status.is_standard = node.fetched.is_none();
        });
    }

    pub(crate) fn note_state(&self, name: &str, state: ModuleState, reason: &str) {
        self.change(name, |status| {
            status.state = state.as_str().into();
            status.reason = reason.into();
        });
        self.messenger.frontend.notify(Notice::Module { name, state, reason });
    }

    /// Counts a load of a module into the sandbox. The first makes the module loaded.
    pub(crate) fn note_sandboxed_load(&self, name: &str) {
        let mut loads = lock(&self.sandboxed_loads);
        let count = loads.entry(name.into()).or_default();
        *count += 1;
        if *count == 1 {
            self.change(name, |status| status.is_sandboxed = true);
            self.note_state(name, ModuleState::Loaded, "");
        }
    }

    /// Counts the end of a load into the sandbox. The last makes the module unloaded.
    pub(crate) fn note_sandboxed_release(&self, name: &str) {
        let mut loads = lock(&self.sandboxed_loads);
        let Some(count) = loads.get_mut(name) else { return };
        *count -= 1;
        if *count == 0 {
            loads.remove(name);
            self.change(name, |status| status.is_sandboxed = false);
            self.note_state(name, ModuleState::Unloaded, "");
        }
    }

    pub(crate) fn note_revoked(&self, name: &str, reason: &str) {
        self.messenger.warn(format!("{name} has been stopped: {reason}"));
        self.note_state(name, ModuleState::Refused, &format!("refused {name}: {reason}"));
    }

    pub(crate) fn note_revoked_data(&self, name: &str, reason: &str) {
        self.messenger
            .warn(format!("{name} is only data and stays, but will not load again: {reason}"));
    }

    pub(crate) fn handle_report(&self, name: &str, report: Report<'_>) {
        match report {
            Report::Log(Level::Info, text) => self.messenger.info(text),
            Report::Log(Level::Warning, text) => self.messenger.warn(text),
            Report::Loaded => self.note_state(name, ModuleState::Loaded, ""),
            Report::Unloaded => self.note_state(name, ModuleState::Unloaded, ""),
            Report::DependencyFailed(reason) => self.note_state(name, ModuleState::Failed, reason),
            Report::Failed(reason) => {
                self.messenger
                    .warn(format!("{name} has been stopped: {reason}; report that to its author"));
                self.note_state(name, ModuleState::Failed, reason);
            }
        }
    }

    /// The status of every module that has been loaded or turned down, by name.
    pub(crate) fn list(&self) -> RVec<Standing> {
        lock(&self.statuses).values().filter(|status| !status.state.is_empty()).cloned().collect()
    }

    fn change(&self, name: &str, change: impl FnOnce(&mut Standing)) {
        let mut statuses = lock(&self.statuses);
        if statuses.len() >= MAX_NAMES && !statuses.contains_key(name) {
            let Some((ended, _)) = statuses.iter().find(|(_, status)| has_ended(status)) else {
                return;
            };
            let ended = ended.clone();
            statuses.remove(&ended);
        }
        let blank = Standing { name: name.into(), ..Standing::default() };
        change(statuses.entry(name.into()).or_insert(blank));
    }
}

/// Whether a module is neither running nor about to start.
fn has_ended(status: &Standing) -> bool {
    !status.state.is_empty() && status.state.as_str() != ModuleState::Loaded.as_str()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::frontend::Silent;
    use std::sync::Arc;

    #[test]
    fn a_running_module_is_listed_however_many_have_been_refused() {
        let statuses = ModuleStatuses::new(Messenger::new(Arc::new(Silent)));
        statuses.note_state("acme/early", ModuleState::Loaded, "");
        for number in 0..MAX_NAMES {
            statuses.note_state(&format!("stranger/{number}"), ModuleState::Refused, "untrusted");
        }
        statuses.note_state("acme/late", ModuleState::Loaded, "");
        let listed = statuses.list();
        assert_eq!(listed.len(), MAX_NAMES);
        let running = listed.iter().filter(|status| !has_ended(status));
        let names = Vec::from_iter(running.map(|status| status.name.as_str()));
        assert_eq!(names, ["acme/early", "acme/late"]);
    }
}
