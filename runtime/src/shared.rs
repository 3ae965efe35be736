//! What a participant's worker threads share with the kernel's thread.

use crate::loader::{Loader, PreparedModule};
use crate::relay_content::RelayedContent;
use crate::revocation::{RevocableModules, RevocationReason};
use crate::{frontend::ModuleState, module_statuses::ModuleStatuses};
use crate::{messenger::Messenger, pool::WorkerPool, sharing::BundleSharing, store::SessionStore};
use anyhow::Result;
use madake_kernel_native::{NativeKernel, Plan};
use madake_module::{ModuleId, Waker};
use madake_registry::{Bundle, Graph};
use std::sync::{Arc, Mutex, OnceLock, mpsc};
use url::Url;

/// Where this participant's links lead, once it has opened or chosen a relay itself.
pub(crate) struct RelayedLink {
    pub(crate) url: Url,
    /// The contacts of the link that has been given out before, which is to stay the same.
    pub(crate) via: Option<Vec<String>>,
}

/// Work for the kernel's thread, to be done between two turns.
pub(crate) type KernelTask = Box<dyn FnOnce(&mut NativeKernel) + Send>;

pub(crate) struct SharedState {
    pub(crate) relayed_link: Mutex<Option<RelayedLink>>,
    /// What this participant has put on a relay, and that relay's address.
    pub(crate) hosted_on_relay: Mutex<Option<(RelayedContent, Url)>>,
    /// Is set if the session has shut this participant out, to the reason.
    pub(crate) exclusion: OnceLock<String>,
    pub(crate) loader: Loader,
    pub(crate) sharing: BundleSharing,
    /// Is set when the session is opened, unless it is not to be kept.
    pub(crate) store: OnceLock<Arc<SessionStore>>,
    pub(crate) statuses: Arc<ModuleStatuses>,
    pub(crate) revocable: RevocableModules,
    pub(crate) messenger: Messenger,
    /// The user's name in the bundles that they make. A public session's must not depend on it.
    pub(crate) author: Option<String>,
    pub(crate) pool: WorkerPool,
    pub(crate) kernel_tasks: mpsc::Sender<KernelTask>,
    pub(crate) kernel_waker: Waker,
}

impl SharedState {
    /// Has the kernel's thread do `task` between two turns.
    pub(crate) fn between_turns(&self, task: impl FnOnce(&mut NativeKernel) + Send + 'static) {
        // After the last turn there is nothing left to load or release.
        let _ = self.kernel_tasks.send(Box::new(task));
        self.kernel_waker.wake();
    }

    /// Keeps a bundle that one of the session's objects needs. It uses the disk.
    pub(crate) fn hold(&self, bundle: &Bundle) {
        self.sharing.note_held(bundle.signed().digest());
        if let Some(store) = self.store.get() {
            store.keep_bundle(bundle);
        }
    }

    /// Starts one of the roots of `graph`. It runs until it is released or revoked.
    pub(crate) fn start(
        &self,
        kernel: &mut NativeKernel,
        graph: &Graph,
        root: &PreparedModule,
    ) -> Result<ModuleId> {
        let module = self.load(kernel, &root.plan)?;
        self.revocable.add(module, graph, root.digest, RevocationReason::default());
        Ok(module)
    }

    /// Has the kernel load `plan`, and records a failure. The module is not watched for revocation.
    pub(crate) fn load(&self, kernel: &mut NativeKernel, plan: &Plan) -> Result<ModuleId> {
        kernel.load(plan).map_err(|error| {
            self.statuses.note_state(error.name.as_str(), ModuleState::Failed, &error.to_string());
            error.into()
        })
    }
}
