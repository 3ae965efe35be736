//! Where the user's key, trust store and cache are, and the machine's policy.

use crate::standard;
use crate::terminal::{Terminal, lock};
use anyhow::{Context, Result, ensure};
use etcetera::BaseStrategy;
use madake_registry::{Cache, Copies, Graph, Leash, Progress, Resolver, SessionKey};
use madake_signing::{
    Contents, FileError, Followed, RevocationList, Scope, SigningKey, Stored, Trust, TrustStore,
    write_file,
};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

const POLICY: &str = "/etc/madake/policy.toml";
/// How long a process goes by its copies of the followed lists before it asks for them again.
const LIST_INTERVAL: Duration = Duration::from_secs(600);

#[derive(Clone)]
pub(crate) struct Home {
    config: PathBuf,
    cache: PathBuf,
    /// Not in the cache: forgetting them would let a server go back in time.
    copies: Copies,
    progress: Option<Progress>,
    leash: Option<Leash>,
    lists_renewed: Arc<Mutex<Option<Instant>>>,
}

impl Home {
    /// `MADAKE_HOME`, or else the system's usual folders.
    pub(crate) fn find() -> Result<Self> {
        if let Some(folder) = std::env::var_os("MADAKE_HOME").filter(|folder| !folder.is_empty()) {
            return Ok(Self::at(std::path::absolute(folder)?));
        }
        let system = etcetera::choose_base_strategy()
            .context("set MADAKE_HOME to a folder for Madake's files")?;
        Ok(Self {
            cache: system.cache_dir().join("madake"),
            ..Self::at(system.config_dir().join("madake"))
        })
    }

    pub(crate) fn at(folder: PathBuf) -> Self {
        Self {
            cache: folder.join("cache"),
            copies: Copies::new(folder.join("copies")),
            config: folder,
            progress: None,
            leash: None,
            lists_renewed: Arc::default(),
        }
    }

    /// The same, with the progress of downloads shown.
    pub(crate) fn reporting_to(self, terminal: &Arc<Terminal>) -> Self {
        Self { progress: Some(crate::progress::meter(terminal.clone())), ..self }
    }

    /// The same, for URLs that others have chosen.
    pub(crate) fn leashed(&self, leash: Leash) -> Self {
        Self { leash: Some(leash), ..self.clone() }
    }

    /// With `madake.home`, which tells modules where to keep the user's files.
    pub(crate) fn settings(&self) -> Result<std::collections::BTreeMap<String, String>> {
        let mut settings = crate::settings::read(&self.config.join("settings.toml"))?;
        settings.insert("madake.home".into(), self.config.to_string_lossy().into());
        Ok(settings)
    }

    pub(crate) fn key_path(&self) -> PathBuf {
        self.config.join("key")
    }

    pub(crate) fn trust_path(&self) -> PathBuf {
        self.config.join("trust.toml")
    }

    /// `MADAKE_POLICY` is for trying a policy out. It counts only where the machine has none.
    pub(crate) fn policy_path(&self) -> PathBuf {
        let trial = std::env::var_os("MADAKE_POLICY")
            .filter(|_| matches!(Path::new(POLICY).try_exists(), Ok(false)));
        trial.map_or(POLICY.into(), PathBuf::from)
    }

    /// Every user must be able to read it, whatever root's umask.
    pub(crate) fn write_policy(&self, policy: &Stored) -> Result<()> {
        let path = self.policy_path();
        write_file(&path, policy.to_toml().as_bytes())?;
        let folder = path.parent().filter(|_| path == Path::new(POLICY));
        Ok(folder.into_iter().chain([&*path]).try_for_each(crate::desktop::let_everyone_read)?)
    }

    /// The cache, as a session with this key sees it.
    pub(crate) fn cache_for(&self, key: Option<SessionKey>) -> Cache {
        let mut cache = Cache::new(self.cache.join("bundles"));
        (cache.key, cache.progress) = (key, self.progress.clone().unwrap_or(cache.progress));
        cache.leash.clone_from(&self.leash);
        cache
    }

    pub(crate) fn copies(&self) -> Copies {
        let mut copies = self.copies.clone();
        copies.leash.clone_from(&self.leash);
        copies
    }

    pub(crate) fn libraries(&self) -> PathBuf {
        self.cache.join("libraries")
    }

    pub(crate) fn empty_cache(&self) -> Result<()> {
        match std::fs::remove_dir_all(&self.cache).map_err(FileError::of("remove", &self.cache)) {
            Err(error) if !error.is_missing() => Err(error.into()),
            _ => Ok(()),
        }
    }

    /// A folder that goes when it is dropped. Libraries may not run from the system's own.
    pub(crate) fn scratch(&self) -> Result<tempfile::TempDir> {
        let made =
            std::fs::create_dir_all(&self.cache).and_then(|()| tempfile::tempdir_in(&self.cache));
        made.with_context(|| format!("cannot write to {}", self.cache.display()))
    }

    /// The user's key, made on first use.
    pub(crate) fn key(&self) -> Result<SigningKey> {
        let path = self.key_path();
        match (!path.exists()).then(|| SigningKey::create(&path)) {
            Some(Err(error)) if !path.exists() => Err(error.into()),
            // Another run may have made it at this moment; then both take the one that is saved.
            _ => Ok(SigningKey::read(&path)?),
        }
    }

    pub(crate) fn existing_key(&self) -> Option<SigningKey> {
        SigningKey::read(&self.key_path()).ok()
    }

    /// The key that `--key` names, or else the user's.
    pub(crate) fn signer(&self, chosen: Option<&Path>) -> Result<SigningKey> {
        chosen.map_or_else(|| self.key(), |path| Ok(SigningKey::read(path)?))
    }

    /// The policy, the user's store and the copies of the followed lists, and what goes without
    /// saying: the user's own key and the standard modules.
    pub(crate) fn trust(&self) -> Result<TrustStore> {
        let mut store = TrustStore::new(
            Stored::read_if_any(&self.policy_path())?,
            Stored::read_if_any(&self.trust_path())?,
        );
        let allows = if store.stored().questions { Contents::Native } else { Contents::Data };
        if let Some(own) = self.existing_key() {
            store.assume(Trust { key: own.public(), scope: Scope::Everyone, allows });
        }
        standard::modules().iter().for_each(|module| store.assume_digest(module.digest()));
        for Followed { url, key } in store.stored().follow.clone() {
            let Ok(url) = url.parse() else { continue };
            let copy = self.copies.last::<RevocationList>(&url)?;
            copy.into_iter().filter(|it| it.issuer == key).for_each(|list| store.heed(list));
        }
        Ok(store)
    }

    /// Likewise, after asking for the followed lists if it is time to.
    pub(crate) fn current_trust(&self, terminal: &Terminal) -> Result<TrustStore> {
        let mut renewed = lock(&self.lists_renewed);
        if renewed.is_none_or(|time| time.elapsed() > LIST_INTERVAL) {
            for followed in &self.trust()?.stored().follow {
                self.renew(followed, terminal)?;
            }
            *renewed = Some(Instant::now());
        }
        self.trust()
    }

    /// A copy that has not expired is good enough when its server cannot be reached.
    fn renew(&self, Followed { url, key }: &Followed, terminal: &Terminal) -> Result<()> {
        let (copies, url) = (self.copies(), url.parse()?);
        let failure = copies.renew_list(&url, |list| list.issuer == *key).err();
        let expiry = copies.last::<RevocationList>(&url)?.map(|list| list.value.expires);
        if let Some(error) = failure.as_ref().filter(|_| expiry.is_none()) {
            ensure!(
                self.trust()?.stored().questions,
                "policy needs the list of revocations, and {error}"
            );
        }
        if let Some(error) = failure.filter(|error| !error.is_absence() || expiry.is_none()) {
            terminal.warn(format!("the list of revocations {error}"));
        }
        if let Some(expiry) = expiry.filter(|expiry| expiry.has_passed()) {
            terminal.warn(format!("your copy of {url} has been stale since {expiry}, and may lack revocations; tell its publisher"));
        }
        Ok(())
    }

    /// Has `work` done with a resolver that has resolved nothing yet.
    pub(crate) fn resolve<T>(
        &self,
        key: Option<SessionKey>,
        trust: &TrustStore,
        work: impl FnOnce(Resolver) -> T,
    ) -> T {
        let (cache, copies) = (&self.cache_for(key), &self.copies());
        work(Resolver {
            graph: Graph::default(),
            standard: standard::modules(),
            cache,
            copies,
            trust,
            fallback: &|_| None,
        })
    }
}
