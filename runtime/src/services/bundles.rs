//! The `bundles` service, through which modules have bundles fetched, approved, loaded and served.
//! All that blocks is done in the worker pool.

use super::revocable_sandbox;
use crate::{drafts, loader::Prepared, loading, pool::JobKind, rejection::to_module_error};
use crate::{revocation::RevocationReason, shared::SharedState, source::Source};
use anyhow::Context;
use madake_kernel_native::NativeKernel;
use madake_kit::ViewerUi;
use madake_module::abi::{RStr, RString, RVec};
use madake_module::{Error, Host, ModuleId, Reply, Result};
use madake_registry::{Content, Node};
use madake_signing::Digest;
use madake_world::bundles::{
    Archive, BundlesProvider, Files, Lease, Loaded, LocalFile, Reference, Standing,
};
use std::sync::{Arc, Weak};

/// Past this many unfinished loads, those that others ask for are refused for the time being. So one
/// participant cannot fill the others' memory with requests.
const MAX_PENDING_LOADS: usize = 4096;
const NOT_HERE: &str = "the bundle is not here";

pub(crate) struct BundleService {
    host: Host<Self>,
    shared: Arc<SharedState>,
    /// Each unfinished load holds a clone, so the reference count tells how many there are.
    pending_loads: Arc<()>,
}

impl BundlesProvider for BundleService {
    fn load(&mut self, reference: Reference, reply: Reply<Loaded>) -> Result<()> {
        let is_standard = reference.pins.is_empty();
        if !is_standard {
            self.check_room()?;
        }
        if let Some(digest) = root_of(&reference) {
            self.shared.loader.approver.window.note_needed(digest);
        }
        let kind = if is_standard { JobKind::Local } else { JobKind::Download };
        self.begin_load(kind, reply, move |_| Source::announced(&reference))
    }

    fn withdraw(&mut self, reference: &Reference) -> Result<()> {
        let open = root_of(reference)
            .and_then(|digest| self.shared.loader.approver.window.withdraw(digest));
        match open.zip(self.host.find::<ViewerUi>()) {
            Some((headline, viewer)) => viewer.withdraw_question(headline.as_rstr()),
            None => Ok(()),
        }
    }

    fn forget_ignored(&mut self) -> Result<()> {
        self.shared.loader.approver.window.forget_ignored();
        Ok(())
    }

    fn import(&mut self, source: RStr<'_>, reply: Reply<Loaded>) -> Result<()> {
        let text = source.to_string();
        if !text.starts_with("madake/") {
            // The user has named this bundle, so they are asked about it whatever became of it before.
            self.shared.loader.approver.window.forget_all_but_loaded();
        }
        self.begin_load(JobKind::Local, reply, move |_| Source::typed(&text))
    }

    fn local_file(&mut self, path: RStr<'_>) -> Result<LocalFile> {
        let (files, path) = Files::around(path.as_str().as_ref());
        Ok(LocalFile { files, path: path.into() })
    }

    fn pack(
        &mut self,
        title: RStr<'_>,
        paths: RVec<RString>,
        files: Files,
        reply: Reply<Loaded>,
    ) -> Result<()> {
        let title = title.to_string();
        self.begin_load(JobKind::Local, reply, move |shared| {
            let mut draft = drafts::draft_titled(&title);
            drafts::set_author(&mut draft, shared.author.as_deref());
            for path in &paths {
                draft.add_file(path, Content::Bytes(files.read(path)?.into()))?;
            }
            drafts::pack(&draft, &shared.loader.home, shared.loader.key).map(Source::Packed)
        })
    }

    fn expose(&mut self, mut reference: Reference, reply: Reply<Reference>) -> Result<()> {
        self.answer_in_pool(reply, move |shared| {
            for pin in &mut reference.pins {
                shared.sharing.expose(pin).map_err(to_module_error)?;
            }
            Ok(reference)
        })
    }

    fn hold(&mut self, mut reference: Reference, done: Reply<()>) -> Result<()> {
        reference.pins.retain(|pin| {
            pin.is_served_by_participant() && !self.shared.sharing.holds(Digest(pin.digest))
        });
        if reference.pins.is_empty() {
            done.send(Ok(()));
            return Ok(());
        }
        self.check_room()?;
        let shared = self.shared.clone();
        let pending = self.pending_loads.clone();
        let job = move || {
            let fetch =
                |pin| shared.loader.fetch_unapproved(pin).map(|bundle| shared.hold(&bundle));
            done.send(reference.pins.iter().try_for_each(fetch).map_err(to_module_error));
            drop(pending);
        };
        Ok(self.shared.pool.submit(JobKind::Download, job)?)
    }

    fn can_hand_off(&mut self, reference: &Reference) -> Result<bool> {
        let mut served =
            reference.pins.iter().filter(|pin| pin.is_served_by_participant()).peekable();
        Ok(served.peek().is_some()
            && served.all(|pin| self.shared.sharing.holds(Digest(pin.digest))))
    }

    fn standings(&mut self) -> Result<RVec<Standing>> {
        Ok(self.shared.statuses.list())
    }

    fn size_of(&mut self, digest: &[u8; 32], reply: Reply<u64>) -> Result<()> {
        let digest = Digest(*digest);
        self.answer_in_pool(reply, move |shared| {
            Ok(shared.sharing.size_of(digest).ok_or(NOT_HERE)?)
        })
    }

    fn read(
        &mut self,
        digest: &[u8; 32],
        offset: u64,
        length: u32,
        reply: Reply<RVec<u8>>,
    ) -> Result<()> {
        let digest = Digest(*digest);
        self.answer_in_pool(reply, move |shared| {
            Ok(shared.sharing.read(digest, offset, length).ok_or(NOT_HERE)?.into())
        })
    }
}

impl BundleService {
    pub(crate) fn new(host: Host<Self>, shared: Arc<SharedState>) -> Self {
        Self { host, shared, pending_loads: Arc::default() }
    }

    fn check_room(&self) -> Result<()> {
        if Arc::strong_count(&self.pending_loads) > MAX_PENDING_LOADS {
            return Err(Error::temporary(format!(
                "{MAX_PENDING_LOADS} bundles are on their way already; try again later"
            )));
        }
        Ok(())
    }

    fn answer_in_pool<T: Send + 'static>(
        &self,
        reply: Reply<T>,
        work: impl FnOnce(&SharedState) -> Result<T> + Send + 'static,
    ) -> Result<()> {
        let shared = self.shared.clone();
        Ok(self.shared.pool.submit(JobKind::Local, move || reply.send(work(&shared)))?)
    }

    /// Has a worker find the source and prepare it. The kernel's thread then starts it, and replies.
    fn begin_load(
        &self,
        kind: JobKind,
        reply: Reply<Loaded>,
        find_source: impl FnOnce(&SharedState) -> anyhow::Result<Source> + Send + 'static,
    ) -> Result<()> {
        let shared = self.shared.clone();
        let pending = self.pending_loads.clone();
        let job = move || match find_source(&shared) {
            Ok(source) => loading::prepare(shared.clone(), vec![source], move |prepared| {
                finish_load(shared, prepared, reply);
                drop(pending);
            }),
            Err(error) => reply.send(Err(to_module_error(error))),
        };
        Ok(self.shared.pool.submit(kind, job)?)
    }
}

/// The digest of the bundle that `reference` names, as opposed to its dependencies.
fn root_of(reference: &Reference) -> Option<Digest> {
    reference.pins.iter().find(|pin| pin.name == reference.name).map(|pin| Digest(pin.digest))
}

fn finish_load(shared: Arc<SharedState>, prepared: anyhow::Result<Prepared>, reply: Reply<Loaded>) {
    let announced = prepared.and_then(|prepared| {
        let root = prepared.roots[0].digest;
        let policy = &shared.loader.fetch_policy;
        let reference = shared.sharing.announce(&prepared.graph, root, policy)?;
        for fetched in prepared.nodes().iter().filter_map(|node| node.fetched.as_ref()) {
            shared.hold(&fetched.bundle);
        }
        Ok((reference, prepared))
    });
    shared.clone().between_turns(move |kernel| {
        let loaded =
            announced.and_then(|(reference, prepared)| start(&shared, kernel, reference, prepared));
        reply.send(loaded.map_err(to_module_error));
    });
}

fn start(
    shared: &Arc<SharedState>,
    kernel: &mut NativeKernel,
    reference: Reference,
    Prepared { graph, roots, programs }: Prepared,
) -> anyhow::Result<Loaded> {
    let root = &roots[0];
    let archive = archive_of(graph.get(root.digest).context("the module was not resolved")?);
    let mut guard =
        LoadGuard { shared: Arc::downgrade(shared), modules: Vec::new(), sandboxed: Vec::new() };
    let module = if programs.is_empty() {
        shared.start(kernel, &graph, root)?
    } else {
        let sandbox = shared.load(kernel, &root.plan)?;
        guard.modules.push(sandbox);
        let revocation = RevocationReason::default();
        let proxy = revocable_sandbox::start(kernel, sandbox, revocation.clone())?;
        shared.revocable.add(proxy, &graph, root.digest, revocation);
        proxy
    };
    guard.modules.push(module);
    guard.sandboxed.extend(programs.iter().map(|program| program.name.to_string()));
    for name in guard.sandboxed.iter().rev() {
        shared.statuses.note_sandboxed_load(name);
    }
    Ok(Loaded { module, programs: programs.into(), reference, archive, lease: Lease::new(guard) })
}

/// Releases the modules of one load when it is dropped.
struct LoadGuard {
    shared: Weak<SharedState>,
    /// The kernel's modules that the load holds, oldest first.
    modules: Vec<ModuleId>,
    /// The names of the modules that the load has put in the sandbox.
    sandboxed: Vec<String>,
}

impl Drop for LoadGuard {
    fn drop(&mut self) {
        let Some(shared) = self.shared.upgrade() else { return };
        for name in &self.sandboxed {
            shared.statuses.note_sandboxed_release(name);
        }
        let modules = std::mem::take(&mut self.modules);
        shared.clone().between_turns(move |kernel| {
            for module in modules.into_iter().rev() {
                kernel.release(module);
                if !kernel.is_running(module) {
                    shared.revocable.remove(module);
                }
            }
        });
    }
}

/// The files of a bundle, as modules read them.
pub(crate) fn archive_of(node: &Node) -> Archive {
    let bundle = node.fetched.as_ref().map(|fetched| fetched.bundle.clone());
    madake_contents::archive_of(node.signed.digest().0, bundle)
}

#[cfg(test)]
mod tests {
    use crate::{home::Home, options::Options, runtime::Runtime};
    use madake_world::bundles::{Bundles, Pin, Reference};

    #[test]
    fn four_thousand_and_ninety_six_loads_wait_unanswered_and_one_more_is_put_off() {
        let folder = tempfile::tempdir().unwrap();
        let runtime = Runtime::start(&Options::new(Home::at(folder.path()))).unwrap();
        runtime.shared.pool.suspend_downloads();
        let bundles = runtime.service::<Bundles>().unwrap();
        let load = || {
            let url = "http://127.0.0.1:1/drone.bar".into();
            let pin = Pin { name: "acme/drone".into(), url, digest: [7; 32] };
            let reference = Reference { name: pin.name.clone(), pins: vec![pin].into() };
            let (reply, ticket) = madake_module::ticket(runtime.waker());
            bundles.load(reference, reply).map(|()| ticket)
        };
        let tickets = Vec::from_iter((0..4096).map(|_| load().unwrap()));
        assert!(load().is_err_and(|why| why.is_temporary()));
        assert!(tickets.iter().all(|ticket| ticket.redeem().is_none()));
    }
}
