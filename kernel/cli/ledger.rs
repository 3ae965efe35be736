//! What has become of each module, for the user to look up.

use crate::services::gate;
use crate::terminal::{Terminal, lock};
use madake_kernel::Report;
use madake_module::Level;
use madake_module::abi::{RSome, RVec};
use madake_registry::Node;
use madake_world::bundles::Standing;
use serde_json::json;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex};

/// Others can name modules without end.
const MAX_NAMES: usize = 4096;

pub(crate) struct Ledger {
    terminal: Arc<Terminal>,
    /// Whether standard output is the control stream, which tells of modules.
    reports_modules: bool,
    standings: Mutex<BTreeMap<String, Standing>>,
    /// How many hold each module that is in the sandbox. The kernel knows nothing of these.
    guests: Mutex<BTreeMap<String, usize>>,
}

impl Ledger {
    pub(crate) fn new(terminal: Arc<Terminal>, reports_modules: bool) -> Self {
        Self { terminal, reports_modules, standings: Mutex::default(), guests: Mutex::default() }
    }

    pub(crate) fn note_approval(&self, node: &Node) {
        let signers = node.signed.signers().iter().map(|key| key.fingerprint().to_string().into());
        self.change(node.signed.name().as_str(), |standing| {
            (standing.signers, standing.is_standard) =
                (RSome(signers.collect()), node.fetched.is_none())
        });
    }

    pub(crate) fn note_state(&self, name: &str, state: &str, reason: &str) {
        self.change(name, |it| (it.state, it.reason) = (state.into(), reason.into()));
        if self.reports_modules {
            self.terminal.module_event(name, state, reason);
        }
    }

    pub(crate) fn note_guest(&self, name: &str, is_held: bool) {
        let mut guests = lock(&self.guests);
        let count = guests.entry(name.into()).or_default();
        *count = if is_held { *count + 1 } else { count.saturating_sub(1) };
        if *count == usize::from(is_held) {
            self.change(name, |standing| standing.is_sandboxed = is_held);
            self.note_state(name, if is_held { "loaded" } else { "unloaded" }, "");
        }
        if *count == 0 {
            guests.remove(name);
        }
    }

    pub(crate) fn note_revoked(&self, name: &str, reason: &str) {
        self.terminal.warn(format!("{name} has been stopped: {reason}"));
        self.note_state(name, "refused", &format!("refused {name}: {reason}"));
    }

    pub(crate) fn note_revoked_data(&self, name: &str, reason: &str) {
        self.terminal
            .warn(format!("{name} is only data and stays, but will not load again: {reason}"));
    }

    /// Tells a script that the session saved at `path` lacks a module.
    pub(crate) fn note_omission(&self, path: &Path, name: &str, url: &str) {
        if self.reports_modules {
            let path = path.to_string_lossy();
            self.terminal
                .print(json!({ "event": "not-enclosed", "path": path, "name": name, "url": url }));
        }
    }

    pub(crate) fn handle_report(&self, name: &str, report: Report<'_>) {
        match report {
            _ if name == gate::NAME => {}
            Report::Log(Level::Info, text) => self.terminal.note(text),
            Report::Log(Level::Warning, text) => self.terminal.warn(text),
            Report::Loaded => self.note_state(name, "loaded", ""),
            Report::Unloaded => self.note_state(name, "unloaded", ""),
            Report::Stranded(reason) => self.note_state(name, "failed", reason),
            Report::Failed(reason) => {
                self.terminal
                    .warn(format!("{name} has been stopped: {reason}; report that to its author"));
                self.note_state(name, "failed", reason);
            }
        }
    }

    pub(crate) fn standings(&self) -> RVec<Standing> {
        lock(&self.standings).values().filter(|it| !it.state.is_empty()).cloned().collect()
    }

    fn change(&self, name: &str, change: impl FnOnce(&mut Standing)) {
        let mut standings = lock(&self.standings);
        if standings.len() < MAX_NAMES || standings.contains_key(name) {
            let blank = Standing { name: name.into(), ..Standing::default() };
            change(standings.entry(name.into()).or_insert(blank));
        }
    }
}
