//! Stubs for the `link` and `bundles` services, which the runtime provides in a real process.
//! They describe a session whose objects all use one module, and have no files.

use madake_kernel::Kernel;
use madake_module::abi::{RNone, ROption, RSome, RStr, RString, RVec};
use madake_module::{Host, ModuleId, Reply, Result};
use madake_world::bundles::{
    Archive, Bundles, BundlesProvider, Digest, Files, Lease, Loaded, LocalFile, Reference,
};
use madake_world::link::{Invitation, Link, LinkProvider, Listing};
use madake_world::roles::{Keyring, Role};
use madake_world::{Pose, cells::Grid, directory::Description};

const NO_FILES: &str = "a simulation has no files";
const NO_OWNER: &str = "a simulated session has no owner";

/// The module that offers the stub services, and the session that they describe.
pub(crate) struct StubServices {
    /// The name and id of the module that every object uses.
    pub(crate) module: (&'static str, ModuleId),
    /// The JSON config of each object that the session lists.
    pub(crate) configs: Vec<String>,
    /// The world's cells, if it has any.
    pub(crate) grid: Option<Grid>,
    /// The address of the participant to join, or `None` on the host.
    pub(crate) contact: Option<String>,
    pub(crate) key: [u8; 32],
    pub(crate) random: fastrand::Rng,
}

impl StubServices {
    /// Starts the stubs and `channels`, on a kernel that already has a transport.
    pub(super) fn start_channels(self, kernel: &mut Kernel) -> Result<()> {
        let offer = |host: Host<Self>| host.offer::<Link>().and(host.offer::<Bundles>());
        kernel.adopt("program", |host| offer(host).map(|()| self))?;
        kernel.adopt_linked("channels", &madake_channels::ENTRY).map(drop)
    }

    /// Starts the stubs, `channels`, and the standard modules above it, up to `environment`.
    pub(crate) fn start(self, kernel: &mut Kernel) -> Result<()> {
        self.start_channels(kernel)?;
        kernel.adopt_linked("asa", &madake_asa::ENTRY)?;
        kernel.adopt_linked("scene", &madake_scene::ENTRY)?;
        kernel.adopt_linked("directory", &madake_directory::ENTRY)?;
        kernel.adopt_linked("environment", &madake_environment::ENTRY).map(drop)
    }
}

fn empty_archive() -> Archive {
    Archive {
        digest: Digest::default(),
        paths: Default::default(),
        files: Files::new(|_| Err(NO_FILES.into())),
    }
}

impl LinkProvider for StubServices {
    fn invitation(&mut self) -> Result<Invitation> {
        let contacts = self.contact.iter().map(|contact| contact.as_str().into()).collect();
        Ok(Invitation {
            digest: Digest::default(),
            key: RSome(self.key),
            keyring: RNone,
            contacts,
            is_new: self.contact.is_none(),
            public_name: RNone,
            grid: self.grid.into(),
        })
    }

    fn archive(&mut self) -> Result<Archive> {
        Ok(empty_archive())
    }

    fn descriptions(&mut self) -> Result<RVec<Description>> {
        Ok(self.take_objects()?.into_iter().map(|listing| listing.description).collect())
    }

    fn take_objects(&mut self) -> Result<RVec<Listing>> {
        let cube = |nth: u32, config: &str| Description {
            config: config.into(),
            pose: Pose::at([f64::from(nth), 0.0, 0.0]),
            ..Description::new(&format!("cube {nth}"), Reference::standard(self.module.0))
        };
        Ok((0..)
            .zip(&self.configs)
            .map(|(nth, config)| Listing {
                description: cube(nth, config),
                state: RVec::new(),
                is_locked: false,
            })
            .collect())
    }

    fn share(&mut self, _: ROption<Role>, _: Reply<RString>) -> Result<()> {
        Err(NO_FILES.into())
    }

    fn renew(&mut self, _: Keyring, _: Reply<()>) -> Result<()> {
        Err(NO_OWNER.into())
    }

    fn end(&mut self, _: RString) -> Result<()> {
        Err(NO_OWNER.into())
    }

    fn save(&mut self, _: RString, _: RVec<Listing>, _: Reply<()>) -> Result<()> {
        Err(NO_FILES.into())
    }

    fn random(&mut self) -> Result<[u8; 16]> {
        Ok(self.random.u128(..).to_be_bytes())
    }
}

impl BundlesProvider for StubServices {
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

    fn withdraw(&mut self, _: &Reference) -> Result<()> {
        Ok(())
    }

    fn forget_ignored(&mut self) -> Result<()> {
        Ok(())
    }

    fn import(&mut self, source: RStr<'_>, reply: Reply<Loaded>) -> Result<()> {
        self.load(Reference::standard(&source), reply)
    }

    fn local_file(&mut self, _: RStr<'_>) -> Result<LocalFile> {
        Err(NO_FILES.into())
    }

    fn pack(&mut self, _: RStr<'_>, _: RVec<RString>, _: Files, _: Reply<Loaded>) -> Result<()> {
        Err(NO_FILES.into())
    }

    fn expose(&mut self, _: Reference, _: Reply<Reference>) -> Result<()> {
        Err(NO_FILES.into())
    }

    fn hold(&mut self, _: Reference, _: Reply<()>) -> Result<()> {
        Err(NO_FILES.into())
    }

    fn can_hand_off(&mut self, _: &Reference) -> Result<bool> {
        Ok(false)
    }

    fn standings(&mut self) -> Result<RVec<madake_world::bundles::Standing>> {
        Ok(RVec::new())
    }

    fn size_of(&mut self, _: &Digest, _: Reply<u64>) -> Result<()> {
        Err(NO_FILES.into())
    }

    fn read(&mut self, _: &Digest, _: u64, _: u32, _: Reply<RVec<u8>>) -> Result<()> {
        Err(NO_FILES.into())
    }
}
