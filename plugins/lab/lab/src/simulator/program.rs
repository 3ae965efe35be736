//! What the program gives its modules, in a simulation: a session of one kind of object, and no files.

use super::MachineId;
use madake_module::abi::{RNone, ROption, RSome, RStr, RString, RVec};
use madake_module::{Host, ModuleId, Reply, Result};
use madake_world::bundles::{
    Archive, Bundles, BundlesProvider, Digest, Files, Lease, Loaded, Reference,
};
use madake_world::link::{Invitation, Link, LinkProvider, Listing};
use madake_world::{Pose, cells::Grid, directory::Description};

const NO_FILES: &str = "a simulation has no files";

pub(super) struct Program {
    /// The objects' module, with its name.
    pub(super) module: (&'static str, ModuleId),
    /// One for each object.
    pub(super) configs: Vec<String>,
    pub(super) grid: Option<Grid>,
    /// None for the host.
    pub(super) inviter: Option<MachineId>,
    pub(super) random: fastrand::Rng,
}

impl Program {
    pub(super) fn start(self, host: &Host<Self>) -> Result<Self> {
        host.offer::<Link>().and(host.offer::<Bundles>()).map(|()| self)
    }
}

fn empty_archive() -> Archive {
    Archive {
        digest: Digest::default(),
        paths: Default::default(),
        files: Files::new(|_| Err(NO_FILES.into())),
    }
}

impl LinkProvider for Program {
    fn invitation(&mut self) -> Result<Invitation> {
        let contacts = self.inviter.iter().map(|inviter| inviter.contact().into()).collect();
        Ok(Invitation {
            digest: Digest::default(),
            key: RSome([1; 32]),
            contacts,
            is_new: self.inviter.is_none(),
            public_name: RNone,
            grid: self.grid.into(),
        })
    }

    fn archive(&mut self) -> Result<Archive> {
        Ok(empty_archive())
    }

    fn objects(&mut self) -> Result<RVec<Listing>> {
        let cube = |nth: u32, config: &str| Description {
            config: config.into(),
            pose: Pose::at([f64::from(nth), 0.0, 0.0]),
            ..Description::new(&format!("cube {nth}"), Reference::standard(self.module.0))
        };
        Ok((0..)
            .zip(&self.configs)
            .map(|(nth, config)| Listing { description: cube(nth, config), state: RVec::new() })
            .collect())
    }

    fn share(&mut self) -> Result<RString> {
        Err(NO_FILES.into())
    }

    fn save(&mut self, _: RString, _: RVec<Listing>, _: Reply<()>) -> Result<()> {
        Err(NO_FILES.into())
    }

    fn random(&mut self) -> Result<[u8; 16]> {
        Ok(self.random.u128(..).to_be_bytes())
    }
}

impl BundlesProvider for Program {
    fn load(&mut self, reference: Reference, reply: Reply<Loaded>) -> Result<()> {
        let loaded = (reference.name == self.module.0).then(|| Loaded {
            module: self.module.1,
            programs: RVec::new(),
            reference,
            archive: empty_archive(),
            lease: Lease::new(()),
        });
        reply.send(loaded.ok_or(NO_FILES.into()));
        Ok(())
    }

    fn import(&mut self, source: RStr<'_>, reply: Reply<Loaded>) -> Result<()> {
        self.load(Reference::standard(&source), reply)
    }

    fn pack(&mut self, _: RStr<'_>, _: RVec<RString>, _: Files, _: Reply<Loaded>) -> Result<()> {
        Err(NO_FILES.into())
    }

    fn expose(&mut self, _: Reference, _: Reply<Reference>) -> Result<()> {
        Err(NO_FILES.into())
    }

    fn standings(&mut self) -> Result<RVec<madake_world::bundles::Standing>> {
        Ok(RVec::new())
    }

    fn size_of(&mut self, _: &Digest) -> Result<ROption<u64>> {
        Ok(RNone)
    }

    fn read(&mut self, _: &Digest, _: u64, _: u32) -> Result<RVec<u8>> {
        Err(NO_FILES.into())
    }
}
