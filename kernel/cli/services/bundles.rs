//! Each request gets a thread, which may wait for a server or for the user as long as it must.

use crate::runtime::{Shared, to_module_error};
use crate::{drafts, loader::Prepared, revocation::Verdict, services::gate, source::Source};
use anyhow::Context;
use madake_kernel::Kernel;
use madake_module::abi::{RArc, ROption, RStr, RString, RVec};
use madake_module::{Error, ModuleId, Reply, Result};
use madake_registry::{Content, Node};
use madake_signing::Digest;
use madake_world::bundles::{Archive, BundlesProvider, Files, Lease, Loaded, Reference, Standing};
use std::sync::{Arc, Weak};

/// So that one member cannot have the others start downloads without end.
const MAX_REQUESTS: usize = 256;

pub(crate) struct Service {
    shared: Arc<Shared>,
    /// Each thread that is at work holds a clone.
    at_work: Arc<()>,
}

impl BundlesProvider for Service {
    fn load(&mut self, reference: Reference, reply: Reply<Loaded>) -> Result<()> {
        if !reference.pins.is_empty() && Arc::strong_count(&self.at_work) > MAX_REQUESTS {
            return Err(Error::temporary(format!(
                "{MAX_REQUESTS} bundles are on their way already; try again later"
            )));
        }
        self.bring(reply, move |_| Source::announced(&reference))
    }

    fn import(&mut self, source: RStr<'_>, reply: Reply<Loaded>) -> Result<()> {
        let text = source.to_string();
        self.bring(reply, move |_| Source::typed(&text))
    }

    fn pack(
        &mut self,
        title: RStr<'_>,
        paths: RVec<RString>,
        files: Files,
        reply: Reply<Loaded>,
    ) -> Result<()> {
        let mut draft = drafts::titled(&title);
        self.bring(reply, move |shared| {
            for path in &paths {
                draft.add_file(path, Content::Bytes(files.read(path)?.into()))?;
            }
            drafts::pack(shared, &draft).map(Source::Packed)
        })
    }

    fn expose(&mut self, mut reference: Reference, reply: Reply<Reference>) -> Result<()> {
        let shared = self.shared.clone();
        let work = move || {
            let exposed = reference.pins.iter_mut().try_for_each(|pin| shared.sharing.expose(pin));
            reply.send(exposed.map(|()| reference).map_err(to_module_error));
        };
        Ok(std::thread::Builder::new().name("exposing".into()).spawn(work).map(drop)?)
    }

    fn standings(&mut self) -> Result<RVec<Standing>> {
        Ok(self.shared.ledger.standings())
    }

    fn size_of(&mut self, digest: &[u8; 32]) -> Result<ROption<u64>> {
        Ok(self.shared.sharing.size_of(Digest(*digest)).into())
    }

    fn read(&mut self, digest: &[u8; 32], offset: u64, length: u32) -> Result<RVec<u8>> {
        Ok(self
            .shared
            .sharing
            .read(Digest(*digest), offset, length)
            .ok_or("the bundle is not here")?
            .into())
    }
}

impl Service {
    pub(crate) fn new(shared: Arc<Shared>) -> Self {
        Self { shared, at_work: Arc::default() }
    }

    fn bring(
        &self,
        reply: Reply<Loaded>,
        source: impl FnOnce(&Shared) -> anyhow::Result<Source> + Send + 'static,
    ) -> Result<()> {
        let (shared, at_work) = (self.shared.clone(), self.at_work.clone());
        let work = move || {
            let _at_work = at_work;
            let prepared = source(&shared).and_then(|source| shared.prepare(vec![source]));
            let announced = prepared
                .and_then(|it| Ok((shared.sharing.announce(&it.graph, it.roots[0].0)?, it)));
            shared.clone().between_turns(move |kernel| {
                let loaded = announced
                    .and_then(|(reference, prepared)| start(&shared, kernel, reference, prepared));
                reply.send(loaded.map_err(to_module_error));
            });
        };
        Ok(std::thread::Builder::new().name("loading".into()).spawn(work).map(drop)?)
    }
}

fn start(
    shared: &Arc<Shared>,
    kernel: &mut Kernel,
    reference: Reference,
    Prepared { graph, roots, programs }: Prepared,
) -> anyhow::Result<Loaded> {
    let (digest, plan) = &roots[0];
    let archive = archive_of(graph.get(*digest).context("the module was not resolved")?);
    let mut release =
        Release { shared: Arc::downgrade(shared), held: Vec::new(), guests: Vec::new() };
    let module = if programs.is_empty() {
        shared.start(kernel, &graph, &roots[0])?
    } else {
        let sandbox = shared.load(kernel, plan)?;
        release.held.push(sandbox);
        let verdict = Verdict::default();
        let gate = gate::start(kernel, sandbox, verdict.clone())?;
        shared.revocable.add(gate, &graph, *digest, verdict);
        gate
    };
    release.held.push(module);
    release.guests.extend(programs.iter().map(|it| it.name.to_string()));
    release.guests.iter().rev().for_each(|name| shared.ledger.note_guest(name, true));
    Ok(Loaded { module, programs: programs.into(), reference, archive, lease: Lease::new(release) })
}

struct Release {
    shared: Weak<Shared>,
    /// Oldest first.
    held: Vec<ModuleId>,
    guests: Vec<String>,
}

impl Drop for Release {
    fn drop(&mut self) {
        let Some(shared) = self.shared.upgrade() else { return };
        self.guests.iter().for_each(|name| shared.ledger.note_guest(name, false));
        let held = std::mem::take(&mut self.held);
        shared.clone().between_turns(move |kernel| {
            for module in held.into_iter().rev() {
                kernel.release(module);
                if !kernel.is_running(module) {
                    shared.revocable.remove(module);
                }
            }
        });
    }
}

pub(crate) fn archive_of(node: &Node) -> Archive {
    let bundle = node.fetched.as_ref().map(|fetched| fetched.bundle.clone());
    let paths = bundle.iter().flat_map(|_| node.signed.manifest().files.keys());
    Archive {
        digest: node.signed.digest().0,
        paths: RArc::new(paths.map(|path| path.as_str().into()).collect()),
        files: Files::new(move |path| {
            bundle.as_ref().ok_or("it has no files")?.read(path).map_err(Error::new)
        }),
    }
}
