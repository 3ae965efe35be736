//! Stops code that is revoked while it runs, on this machine or by a followed list.

use crate::ledger::Ledger;
use crate::terminal::lock;
use madake_kernel::Kernel;
use madake_module::ModuleId;
use madake_registry::Graph;
use madake_signing::{Contents, Digest, Refusal, Signed, TrustStore};
use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

/// Is given the reason when a load is revoked.
pub(crate) type Verdict = Arc<OnceLock<String>>;

/// Why each of some bundles is refused.
pub(crate) type Reasons = HashMap<Digest, String>;

struct Load {
    /// Its module and all that this depends on, but for the standard modules.
    bundles: Vec<Signed>,
    verdict: Verdict,
}

/// The loads that could be revoked, each by the kernel's module that stands for it.
#[derive(Default)]
pub(crate) struct Revocable {
    loads: Mutex<BTreeMap<ModuleId, Load>>,
    has_grown: AtomicBool,
}

impl Revocable {
    /// `module` is to stop if `root`, or anything that it depends on, is revoked.
    pub(crate) fn add(&self, module: ModuleId, graph: &Graph, root: Digest, verdict: Verdict) {
        let nodes = graph.closure(&[root]).into_iter().filter(|node| node.fetched.is_some());
        let bundles = Vec::from_iter(nodes.map(|node| node.signed.clone()));
        if !bundles.is_empty() {
            lock(&self.loads).insert(module, Load { bundles, verdict });
            self.has_grown.store(true, Ordering::SeqCst);
        }
    }

    pub(crate) fn remove(&self, module: ModuleId) {
        lock(&self.loads).remove(&module);
    }

    pub(crate) fn is_empty(&self) -> bool {
        lock(&self.loads).is_empty()
    }

    /// Whether there is a new load since the last call. It may have been revoked since its approval.
    pub(crate) fn take_growth(&self) -> bool {
        self.has_grown.swap(false, Ordering::SeqCst)
    }

    pub(crate) fn find_revoked(&self, trust: &TrustStore) -> Reasons {
        // Copied, so that the kernel's thread does not wait for the decisions.
        let bundles = Vec::from_iter(lock(&self.loads).values().flat_map(|it| it.bundles.clone()));
        let reason = |signed: &Signed| match trust.decide(signed) {
            Err(refusal @ Refusal::Revoked(_)) => Some((signed.digest(), refusal.to_string())),
            _ => None,
        };
        bundles.iter().filter_map(reason).collect()
    }

    /// Stops every load that has code and needs a revoked bundle. One that has only data stays,
    /// since the session, and the work done in it, would end with it.
    pub(crate) fn stop(&self, revoked: &Reasons, kernel: &mut Kernel, ledger: &Ledger) {
        let cause_of = |load: &Load| {
            let cause = |it: &Signed| Some((it.name().to_string(), revoked.get(&it.digest())?));
            load.bundles.iter().find_map(cause)
        };
        let loads =
            Vec::from_iter(lock(&self.loads).extract_if(.., |_, it| cause_of(it).is_some()));
        // Newest first, so that dependants go before what they depend on.
        for (module, load) in loads.into_iter().rev() {
            let Some((name, reason)) = cause_of(&load) else { continue };
            if load.bundles.iter().all(|it| it.manifest().contents() == Contents::Data) {
                ledger.note_revoked_data(&name, reason);
                continue;
            }
            let _ = load.verdict.set(format!("refused {name}: {reason}"));
            while kernel.is_running(module) {
                kernel.release(module);
            }
            ledger.note_revoked(&name, reason);
        }
    }
}
