//! Lets a revocation stop one sandboxed module.
//!
//! The kernel knows only the sandbox, and not the modules in it. So each sandboxed load reaches the
//! sandbox through a small proxy module of its own, whose objects fail once the load is revoked.

use crate::revocation::RevocationReason;
use madake_kernel::Kernel;
use madake_module::abi::{RSlice, RVec};
use madake_module::{Error, ModuleId, Result, Time, provide};
use madake_object::service::{Objects, ObjectsProvider, Progress, Queries};
use madake_world::sandbox::{Program, Sandbox, SandboxProvider};

/// The name of every proxy module.
pub(crate) const NAME: &str = "sandbox gate";

/// Starts a proxy that offers the service of `sandbox`, until `revocation` is set.
pub(super) fn start(
    kernel: &mut Kernel,
    sandbox: ModuleId,
    revocation: RevocationReason,
) -> Result<ModuleId> {
    kernel.adopt(NAME, |host| {
        host.offer::<Sandbox>()?;
        Ok(SandboxProxy { sandbox: host.service_of(sandbox)?, revocation })
    })
}

struct SandboxProxy {
    sandbox: Sandbox,
    revocation: RevocationReason,
}

impl SandboxProvider for SandboxProxy {
    fn admit(&mut self, object: Program, libraries: RVec<Program>) -> Result<Objects> {
        let objects = self.sandbox.admit(object, libraries)?;
        Ok(provide(RevocableObjects { objects, revocation: self.revocation.clone() }))
    }
}

struct RevocableObjects {
    objects: Objects,
    revocation: RevocationReason,
}

impl ObjectsProvider for RevocableObjects {
    fn handle(
        &mut self,
        copy: u64,
        now: Time,
        events: RSlice<'_, u8>,
        effects: &mut RVec<u8>,
        queries: &Queries,
    ) -> Result<Progress> {
        match self.revocation.get() {
            Some(reason) => Err(Error::new(reason)),
            None => self.objects.handle(copy, now, events, effects, queries),
        }
    }
}
