//! The kernel cannot stop one sandboxed object, since it knows only the sandbox. So each such load
//! reaches the sandbox through a small module of its own, whose guests fail once it is revoked.

use crate::revocation::Verdict;
use madake_kernel::Kernel;
use madake_module::abi::{RSlice, RVec};
use madake_module::{Error, ModuleId, Result, Time, provide};
use madake_object::service::{Objects, ObjectsProvider, Progress, Queries};
use madake_world::sandbox::{Program, Sandbox, SandboxProvider};

/// Of every such module.
pub(crate) const NAME: &str = "sandbox gate";

/// Starts a module that offers the service of `sandbox`.
pub(super) fn start(kernel: &mut Kernel, sandbox: ModuleId, verdict: Verdict) -> Result<ModuleId> {
    kernel.adopt(NAME, |host| {
        host.offer::<Sandbox>()?;
        Ok(Gate { sandbox: host.service_of(sandbox)?, verdict })
    })
}

struct Gate {
    sandbox: Sandbox,
    verdict: Verdict,
}

impl SandboxProvider for Gate {
    fn admit(&mut self, object: Program, libraries: RVec<Program>) -> Result<Objects> {
        let objects = self.sandbox.admit(object, libraries)?;
        Ok(provide(Guest { objects, verdict: self.verdict.clone() }))
    }
}

struct Guest {
    objects: Objects,
    verdict: Verdict,
}

impl ObjectsProvider for Guest {
    fn handle(
        &mut self,
        copy: u64,
        now: Time,
        events: RSlice<'_, u8>,
        effects: &mut RVec<u8>,
        queries: &Queries,
    ) -> Result<Progress> {
        match self.verdict.get() {
            Some(reason) => Err(Error::new(reason)),
            None => self.objects.handle(copy, now, events, effects, queries),
        }
    }
}
