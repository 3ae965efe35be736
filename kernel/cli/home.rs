//! Where the user's key, trust store and cache are, and the machine's policy.

use crate::standard;
use crate::terminal::{Terminal, lock};
use anyhow::{Context, Result, ensure};
use etcetera::BaseStrategy;
use madake_files::{FileError, ScratchFolder, keep_private, write_file};
use madake_registry::{
    Access, Cache, Copies, Credentials, Graph, Resolver, SessionKey, without_login,
};
use madake_signing::{
    Contents, Followed, RevocationList, Scope, SigningKey, Stored, Trust, TrustStore,
};
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Once};
use std::time::{Duration, Instant, SystemTime};

const POLICY: &str = "/etc/madake/policy.toml";
/// How long a process goes by its copies of the followed lists before it asks for them again.
pub(crate) const LIST_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub(crate) struct Home {
    config: PathBuf,
    cache: PathBuf,
    bundles: Cache,
    /// Not in the cache: forgetting them would let a server go back in time.
    copies: Copies,
    cache_protection: Arc<Once>,
    renewal: Arc<Mutex<Renewal>>,
}

/// Of the followed lists.
#[derive(Default)]
struct Renewal {
    last: Option<Instant>,
    /// So that each is given once.
    warnings: HashSet<String>,
}

impl Home {
    /// `MADAKE_HOME`, or else the system's usual folders.
    pub(crate) fn find() -> Result<Self> {
        if let Some(folder) = std::env::var_os("MADAKE_HOME").filter(|folder| !folder.is_empty()) {
            return Ok(Self::at(std::path::absolute(folder)?));
        }
        let system = etcetera::choose_base_strategy()
            .context("set MADAKE_HOME to a folder for Madake's files")?;
        Ok(Self::new(system.config_dir().join("madake"), system.cache_dir().join("madake")))
    }

    pub(crate) fn at(folder: PathBuf) -> Self {
        Self::new(folder.clone(), folder.join("cache"))
    }

    fn new(config: PathBuf, cache: PathBuf) -> Self {
        let home = Self {
            bundles: Cache::new(cache.join("bundles")),
            copies: Copies::new(config.join("copies")),
            config,
            cache,
            cache_protection: Arc::new(Once::new()),
            renewal: Arc::default(),
        };
        home.with_access(Access::default())
    }

    /// The same, with the progress of downloads shown.
    pub(crate) fn reporting_to(mut self, terminal: &Arc<Terminal>) -> Self {
        self.bundles.progress = crate::progress::meter(terminal.clone());
        self
    }

    /// The same, with other rules and logins for its requests.
    pub(crate) fn with_access(mut self, access: Access) -> Self {
        self.bundles.access = access.clone();
        self.copies.access = access;
        self
    }

    pub(crate) fn credentials(&self) -> &Credentials {
        &self.bundles.access.credentials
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
            .filter(|path| !path.is_empty())
            .filter(|_| matches!(Path::new(POLICY).try_exists(), Ok(false)));
        trial.map_or(POLICY.into(), PathBuf::from)
    }

    /// A machine may have none, but one that `MADAKE_POLICY` names must be there.
    pub(crate) fn policy(&self) -> Result<Stored> {
        let path = self.policy_path();
        if path == Path::new(POLICY) {
            return Ok(Stored::read_if_any(&path)?);
        }
        ensure!(
            path.exists(),
            "MADAKE_POLICY names {}, and there is no such file; correct it, or unset it",
            path.display()
        );
        Ok(Stored::read(&path)?)
    }

    /// Every user must be able to read it, whatever root's umask.
    pub(crate) fn write_policy(&self, policy: &Stored) -> Result<()> {
        let path = self.policy_path();
        write_file(&path, policy.to_toml().as_bytes())?;
        let folder = path.parent().filter(|_| path == Path::new(POLICY));
        Ok(folder.into_iter().chain([&*path]).try_for_each(madake_files::let_everyone_read)?)
    }

    /// The cache, as a session with this key sees it.
    pub(crate) fn cache_for(&self, key: Option<SessionKey>) -> Cache {
        self.protect_cache();
        let mut cache = self.bundles.clone();
        cache.key = key;
        cache
    }

    /// It holds what private sessions have unpacked, and what was downloaded with a login.
    fn protect_cache(&self) {
        // If it cannot be made, whatever writes to it says so.
        self.cache_protection.call_once(|| {
            let _ = std::fs::create_dir_all(&self.cache).and_then(|()| keep_private(&self.cache));
        });
    }

    pub(crate) fn copies(&self) -> Copies {
        self.copies.clone()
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
    pub(crate) fn scratch(&self) -> Result<ScratchFolder> {
        self.protect_cache();
        Ok(ScratchFolder::new_in(&self.cache)?)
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
        let mut store = TrustStore::new(self.policy()?, Stored::read_if_any(&self.trust_path())?);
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

    /// When each of the files that [`trust`](Self::trust) reads was last changed.
    pub(crate) fn trust_stamps(&self) -> [Option<SystemTime>; 3] {
        let paths = [self.policy_path(), self.trust_path(), self.config.join("copies")];
        paths.map(|path| path.metadata().and_then(|about| about.modified()).ok())
    }

    /// Like [`trust`](Self::trust), after asking for the followed lists if it is time to.
    pub(crate) fn current_trust(&self, terminal: &Terminal) -> Result<TrustStore> {
        self.renew_lists(LIST_INTERVAL, terminal)?;
        self.trust()
    }

    /// Asks for the followed lists, unless that was done within `interval`.
    pub(crate) fn renew_lists(&self, interval: Duration, terminal: &Terminal) -> Result<()> {
        let mut renewal = lock(&self.renewal);
        if renewal.last.is_some_and(|time| time.elapsed() < interval) {
            return Ok(());
        }
        for followed in &self.trust()?.stored().follow {
            for warning in self.renew(followed)? {
                if renewal.warnings.insert(warning.clone()) {
                    terminal.warn(warning);
                }
            }
        }
        renewal.last = Some(Instant::now());
        Ok(())
    }

    /// Returns any warnings. A copy that has not expired is good enough when its server cannot be
    /// reached.
    fn renew(&self, Followed { url, key }: &Followed) -> Result<Vec<String>> {
        let (shown, url) = (without_login(url), url.parse()?);
        let failure = self.copies.renew_list(&url, |list| list.issuer == *key).err();
        let expiry = self.copies.last::<RevocationList>(&url)?.map(|list| list.value.expires);
        if let Some(error) = failure.as_ref().filter(|_| expiry.is_none()) {
            ensure!(
                self.trust()?.stored().questions,
                "policy needs the list of revocations, and {error}"
            );
        }
        let mut warnings = Vec::new();
        if let Some(error) = failure.filter(|error| !error.is_absence() || expiry.is_none()) {
            warnings.push(format!("the list of revocations {error}"));
        }
        if let Some(expiry) = expiry.filter(|expiry| expiry.has_passed()) {
            warnings.push(format!("your copy of {shown} has been stale since {expiry}, and may lack revocations; tell its publisher"));
        }
        Ok(warnings)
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
