//! The `bundles` service. Data and sandboxed objects load with no question, since they reach nothing
//! beyond the page. Native code cannot run here.

use crate::{chosen_files::ChosenFiles, control_stream::ControlStream, library::Library};
use madake_bundle::{Content, Draft, participant_path};
use madake_contents::{archive_of, check_fits_sandbox, read_program, sandboxed_library};
use madake_module::abi::{RSome, RStr, RString, RVec};
use madake_module::{Error, ModuleId, Reply, Result};
use madake_signing::{Contents, Digest, Manifest, ModuleName};
use madake_world::bundles::{
    BundlesProvider, Files, Lease, Loaded, LocalFile, Pin, Reference, Standing,
};
use std::cell::{OnceCell, RefCell};
use std::{collections::BTreeMap, rc::Rc};
use wasm_bindgen_futures::spawn_local;

const NOT_HERE: &str = "the bundle is not here";
/// The status of no more modules than this is remembered.
const MAX_STATUSES: usize = 1024;

/// The linked modules that a load may lead to.
pub(crate) struct LinkedModules {
    /// The standard object modules, by name.
    pub(crate) objects: BTreeMap<&'static str, ModuleId>,
    pub(crate) sandbox: ModuleId,
}

pub(crate) struct Loader {
    pub(crate) library: Library,
    pub(crate) files: Rc<ChosenFiles>,
    pub(crate) stream: Rc<ControlStream>,
    /// The owner in the names of the user's bundles.
    pub(crate) user_name: String,
    pub(crate) linked: OnceCell<LinkedModules>,
    pub(crate) statuses: RefCell<BTreeMap<RString, Standing>>,
}

impl Loader {
    async fn load(&self, reference: Reference) -> Result<Loaded> {
        let mut status = Standing { name: reference.name.clone(), ..Standing::default() };
        let loaded = self.fetch_and_check(reference, &mut status).await;
        status.state = match &loaded {
            Ok(_) => "loaded",
            Err(error) if error.is_temporary() => "failed",
            Err(_) => "refused",
        }
        .into();
        status.reason = loaded.as_ref().err().map(Error::to_string).unwrap_or_default().into();
        self.note_status(status);
        loaded
    }

    async fn fetch_and_check(&self, reference: Reference, status: &mut Standing) -> Result<Loaded> {
        let name = &reference.name;
        let linked = self.linked.get().ok_or(Error::temporary("the session has not begun"))?;
        if let Some(&module) = linked.objects.get(name.as_str()) {
            status.is_standard = true;
            let archive = archive_of(Default::default(), None);
            return Ok(Loaded {
                module,
                programs: RVec::new(),
                reference,
                archive,
                lease: Lease::new(()),
            });
        }
        let root = reference.pins.iter().find(|pin| pin.name == *name);
        let root =
            root.ok_or(format!("this page has no module {name}; open the link in Madake itself"))?;
        let mut held = Vec::new();
        let mut programs = RVec::new();
        for pin in [root].into_iter().chain(reference.pins.iter().filter(|pin| pin.name != *name)) {
            let fetched =
                self.library.fetch(pin).await.map_err(|why| cannot_load(&pin.name, &why))?;
            let manifest = fetched.bundle.signed().manifest();
            if manifest.contents() == Contents::Native && sandboxed_library(manifest).is_none() {
                return Err(format!(
                    "{} is native code, which no browser can run; open the link in Madake itself, or ask its author to pack it with --wasm",
                    pin.name
                )
                .into());
            }
            check_fits_sandbox(manifest, Some(&fetched.bundle))?;
            programs.extend(read_program(&fetched.bundle).transpose()?);
            held.push(fetched);
        }
        // A bundle that has no code of its own runs no libraries either.
        if programs.first().is_none_or(|program| program.name != *name) {
            programs.clear();
        }
        let bundle = &held[0].bundle;
        status.signers = RSome(
            bundle
                .signed()
                .signers()
                .iter()
                .map(|key| key.fingerprint().to_string().into())
                .collect(),
        );
        status.is_sandboxed = !programs.is_empty();
        let archive = archive_of(root.digest, Some(bundle.clone()));
        Ok(Loaded { module: linked.sandbox, programs, reference, archive, lease: Lease::new(held) })
    }

    fn note_status(&self, status: Standing) {
        let mut statuses = self.statuses.borrow_mut();
        if statuses.get(&status.name) == Some(&status) {
            return;
        }
        let Standing { name, state, reason, .. } = &status;
        let event = serde_json::json!({ "event": "module", "name": name, "state": state, "reason": reason });
        self.stream.print(&event.to_string());
        if statuses.len() < MAX_STATUSES || statuses.contains_key(name) {
            statuses.insert(name.clone(), status);
        }
    }

    /// The reference to what the user has named: a standard module, or a bundle among the chosen files.
    fn reference_to(&self, source: &str) -> Result<Reference> {
        let standard = format!("madake/{}", source.trim_start_matches("madake/"));
        if self.linked.get().is_some_and(|linked| linked.objects.contains_key(standard.as_str())) {
            return Ok(Reference::standard(&standard));
        }
        let pin = self
            .library
            .add_own(self.files.contents_of(source)?)
            .map_err(|why| cannot_load(source, &why))?;
        Ok(reference_of(pin))
    }

    fn pack(&self, title: &str, paths: &[RString], files: &Files) -> Result<Reference> {
        let name = ModuleName::nearest(&self.user_name, title);
        let mut draft = Draft::new(Manifest::new(name, semver::Version::new(1, 0, 0)));
        for path in paths {
            draft.add_file(path, Content::Bytes(files.read(path)?.into())).map_err(Error::new)?;
        }
        self.library.pack(&draft).map(reference_of)
    }
}

fn reference_of(pin: Pin) -> Reference {
    Reference { name: pin.name.clone(), pins: vec![pin].into() }
}

fn cannot_load(name: &str, why: &Error) -> Error {
    let text = format!("cannot load {name}: {why}");
    if why.is_temporary() { Error::temporary(text) } else { Error::new(text) }
}

pub(crate) struct BundleService(pub(crate) Rc<Loader>);

impl BundleService {
    /// Loads what `find` refers to, after the present turn.
    fn begin_load(
        &self,
        reply: Reply<Loaded>,
        find: impl FnOnce(&Loader) -> Result<Reference> + 'static,
    ) -> Result<()> {
        let loader = self.0.clone();
        spawn_local(async move {
            match find(&loader) {
                Ok(reference) => reply.send(loader.load(reference).await),
                Err(error) => reply.send(Err(error)),
            }
        });
        Ok(())
    }
}

impl BundlesProvider for BundleService {
    fn load(&mut self, reference: Reference, reply: Reply<Loaded>) -> Result<()> {
        self.begin_load(reply, |_| Ok(reference))
    }

    /// A page asks no questions.
    fn withdraw(&mut self, _: &Reference) -> Result<()> {
        Ok(())
    }

    fn forget_ignored(&mut self) -> Result<()> {
        Ok(())
    }

    fn import(&mut self, source: RStr<'_>, reply: Reply<Loaded>) -> Result<()> {
        let source = source.to_string();
        self.begin_load(reply, move |loader| loader.reference_to(&source))
    }

    fn local_file(&mut self, path: RStr<'_>) -> Result<LocalFile> {
        self.0.files.local_file(&path)
    }

    fn pack(
        &mut self,
        title: RStr<'_>,
        paths: RVec<RString>,
        files: Files,
        reply: Reply<Loaded>,
    ) -> Result<()> {
        let title = title.to_string();
        self.begin_load(reply, move |loader| loader.pack(&title, &paths, &files))
    }

    fn expose(&mut self, _: Reference, _: Reply<Reference>) -> Result<()> {
        Err("a browser has no server".into())
    }

    fn hold(&mut self, _: Reference, _: Reply<()>) -> Result<()> {
        Err("a browser keeps nothing".into())
    }

    fn can_hand_off(&mut self, reference: &Reference) -> Result<bool> {
        let is_served = |pin: &&Pin| pin.url.ends_with(&participant_path(Digest(pin.digest)));
        let mut served = reference.pins.iter().filter(is_served).peekable();
        Ok(served.peek().is_some()
            && served.all(|pin| self.0.library.file_of(Digest(pin.digest)).is_some()))
    }

    fn standings(&mut self) -> Result<RVec<Standing>> {
        Ok(self.0.statuses.borrow().values().cloned().collect())
    }

    fn size_of(&mut self, digest: &[u8; 32], reply: Reply<u64>) -> Result<()> {
        let file = self.0.library.file_of(Digest(*digest));
        reply.send(file.map(|file| file.len() as u64).ok_or(NOT_HERE.into()));
        Ok(())
    }

    fn read(
        &mut self,
        digest: &[u8; 32],
        offset: u64,
        length: u32,
        reply: Reply<RVec<u8>>,
    ) -> Result<()> {
        let piece = self.0.library.file_of(Digest(*digest)).and_then(|file| {
            let rest = file.get(usize::try_from(offset).ok()?..)?;
            Some(rest[..rest.len().min(length as usize)].into())
        });
        reply.send(piece.ok_or(NOT_HERE.into()));
        Ok(())
    }
}
