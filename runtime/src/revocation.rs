//! Stops code that is revoked while it runs, on this machine or by a followed list.

use crate::{locking::lock, module_statuses::ModuleStatuses};
use madake_kernel::Kernel;
use madake_module::ModuleId;
use madake_registry::Graph;
use madake_signing::{Contents, Digest, Refusal, SignedManifest, TrustStore};
use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

/// Empty until a load is revoked, and then the reason.
pub(crate) type RevocationReason = Arc<OnceLock<String>>;

/// The bundles that have been revoked, each with the reason.
pub(crate) type RevokedBundles = HashMap<Digest, String>;

struct RevocableLoad {
    /// The module's bundle and all that it depends on, except standard modules.
    bundles: Vec<SignedManifest>,
    reason: RevocationReason,
}

/// The loads that could be revoked, each by the kernel's module that stands for it.
#[derive(Default)]
pub(crate) struct RevocableModules {
    loads: Mutex<BTreeMap<ModuleId, RevocableLoad>>,
    has_new_load: AtomicBool,
}

impl RevocableModules {
    /// Has `module` stopped if `root`, or anything that it depends on, is revoked.
    pub(crate) fn add(
        &self,
        module: ModuleId,
        graph: &Graph,
        root: Digest,
        reason: RevocationReason,
    ) {
        let nodes = graph.closure(&[root]).into_iter().filter(|node| node.fetched.is_some());
        let bundles = Vec::from_iter(nodes.map(|node| node.signed.clone()));
        if !bundles.is_empty() {
            lock(&self.loads).insert(module, RevocableLoad { bundles, reason });
            self.has_new_load.store(true, Ordering::SeqCst);
        }
    }

    pub(crate) fn remove(&self, module: ModuleId) {
        lock(&self.loads).remove(&module);
    }

    pub(crate) fn is_empty(&self) -> bool {
        lock(&self.loads).is_empty()
    }

    /// Whether there is a new load since the last call. Such a load may have been revoked between its
    /// approval and its start.
    pub(crate) fn take_has_new_load(&self) -> bool {
        self.has_new_load.swap(false, Ordering::SeqCst)
    }

    pub(crate) fn find_revoked(&self, trust: &TrustStore) -> RevokedBundles {
        // The bundles are copied, so that the kernel's thread does not wait for the decisions.
        let bundles =
            Vec::from_iter(lock(&self.loads).values().flat_map(|load| load.bundles.clone()));
        let reason = |signed: &SignedManifest| match trust.decide(signed) {
            Err(refusal @ Refusal::Revoked(_)) => Some((signed.digest(), refusal.to_string())),
            _ => None,
        };
        bundles.iter().filter_map(reason).collect()
    }

    /// Stops every load that has code and needs a revoked bundle. A load of data alone stays,
    /// since the session, and the work done in it, would end with it.
    pub(crate) fn stop(
        &self,
        revoked: &RevokedBundles,
        kernel: &mut Kernel,
        statuses: &ModuleStatuses,
    ) {
        let cause_of = |load: &RevocableLoad| {
            let cause = |bundle: &SignedManifest| {
                Some((bundle.name().to_string(), revoked.get(&bundle.digest())?))
            };
            load.bundles.iter().find_map(cause)
        };
        let loads =
            Vec::from_iter(lock(&self.loads).extract_if(.., |_, load| cause_of(load).is_some()));
        // Newest first, so that dependants go before what they depend on.
        for (module, load) in loads.into_iter().rev() {
            let Some((name, reason)) = cause_of(&load) else { continue };
            if load.bundles.iter().all(|bundle| bundle.manifest().contents() == Contents::Data) {
                statuses.note_revoked_data(&name, reason);
                continue;
            }
            let _ = load.reason.set(format!("refused {name}: {reason}"));
            while kernel.is_running(module) {
                kernel.release(module);
            }
            statuses.note_revoked(&name, reason);
        }
    }
}
