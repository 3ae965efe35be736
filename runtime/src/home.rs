//! Where the user's key, trust store and cache are, and the machine's policy.

use crate::frontend::{Frontend, Silent};
use crate::platform::machine_policy;
use crate::{locking::lock, messenger::Messenger, progress, settings, standard};
use anyhow::{Result, ensure};
use madake_crypto::KeyChain;
use madake_files::{FileError, ScratchFolder, keep_private, write_file};
use madake_registry::{
    Cache, Credentials, DocumentCache, Fetched, Graph, HttpAccess, Resolver, SessionKey,
    without_login,
};
use madake_signing::{
    Contents, FollowedList, RevocationList, Scope, SigningKey, Trust, TrustFile, TrustStore,
};
use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Once};
use std::time::{Duration, Instant, SystemTime};

/// How long a process goes by its copies of the followed revocation lists before it renews them.
pub(crate) const LIST_RENEWAL_INTERVAL: Duration = Duration::from_secs(60);

/// The folders of one user: their signing key, trust store and settings, the sessions that they
/// keep, and their cache of bundles.
///
/// Nothing is created until it is needed. Several participants and processes may share a home.
#[derive(Clone)]
pub struct Home {
    config: PathBuf,
    sessions: PathBuf,
    cache: PathBuf,
    bundles: Cache,
    /// The last copies of registries' indexes and revocation lists. They are not in the cache,
    /// because forgetting them would let a server roll back to an older one.
    documents: DocumentCache,
    trial_policy: Option<TrialPolicy>,
    cache_protection: Arc<Once>,
    renewal: Arc<Mutex<ListRenewal>>,
    messenger: Messenger,
}

/// A policy file that stands in where the machine has none.
#[derive(Clone)]
struct TrialPolicy {
    path: PathBuf,
    /// What the user named the file with, for error messages.
    named_by: &'static str,
}

/// When the followed revocation lists were last renewed.
#[derive(Default)]
struct ListRenewal {
    last: Option<Instant>,
    /// The warnings that have been given, so that none is repeated.
    warnings: HashSet<String>,
}

impl Home {
    /// A home that is all in `folder`.
    pub fn at(folder: impl AsRef<Path>) -> Self {
        Self::with_folders(folder.as_ref(), folder.as_ref(), &folder.as_ref().join("cache"))
    }

    /// A home with the user's own files in `config`, their work in `data`, and what can be downloaded
    /// again in `cache`.
    pub fn with_folders(config: &Path, data: &Path, cache: &Path) -> Self {
        // Bundles in the cache are named by `file:` URLs, which are absolute.
        let [config, data, cache] = [config, data, cache]
            .map(|folder| std::path::absolute(folder).unwrap_or(folder.into()));
        let home = Self {
            bundles: Cache::new(cache.join("bundles")),
            documents: DocumentCache::new(config.join("copies")),
            config,
            sessions: data.join("sessions"),
            cache,
            trial_policy: None,
            cache_protection: Arc::new(Once::new()),
            renewal: Arc::default(),
            messenger: Messenger::new(Arc::new(Silent)),
        };
        home.with_http_access(HttpAccess::default())
    }

    /// This home, with the policy at `path` in force if the machine has none. Errors say that
    /// `named_by` named the file.
    pub fn with_trial_policy(self, path: PathBuf, named_by: &'static str) -> Self {
        Self { trial_policy: Some(TrialPolicy { path, named_by }), ..self }
    }

    /// This home, with its warnings and the progress of its downloads told to `frontend`.
    pub fn reporting_to(mut self, frontend: Arc<dyn Frontend>) -> Self {
        self.messenger = Messenger::new(frontend);
        self.bundles.progress = progress::reporter(self.messenger.clone());
        self
    }

    pub(crate) fn messenger(&self) -> &Messenger {
        &self.messenger
    }

    /// Warns the user, through the frontend that this home reports to.
    pub fn warn(&self, text: String) {
        self.messenger.warn(text);
    }

    /// This home, with another fetch policy and other logins for its requests.
    pub(crate) fn with_http_access(mut self, access: HttpAccess) -> Self {
        self.bundles.access = access.clone();
        self.documents.access = access;
        self
    }

    /// This home, for one session. Its caches share that session's newest key, and no other's.
    pub(crate) fn with_newest_key(mut self, newest: Option<KeyChain>) -> Self {
        self.bundles.newest_key = Arc::new(newest.into());
        self
    }

    /// The logins that this home's downloads use.
    pub fn credentials(&self) -> &Credentials {
        &self.bundles.access.credentials
    }

    /// The user's `settings.toml`.
    pub(crate) fn settings(&self) -> Result<BTreeMap<String, String>> {
        settings::read(&self.config.join("settings.toml"))
    }

    /// The folder in which modules keep the user's files.
    pub(crate) fn config_folder(&self) -> &Path {
        &self.config
    }

    /// The folder that has a folder for each kept session.
    pub(crate) fn sessions(&self) -> &Path {
        &self.sessions
    }

    /// Where a relay keeps the sessions that it carries.
    pub fn relay_folder(&self) -> PathBuf {
        self.sessions.with_file_name("relayed")
    }

    /// Where the bundles are that the user has installed for their commands.
    pub fn installed_folder(&self) -> PathBuf {
        self.sessions.with_file_name("installed")
    }

    /// Where the user's signing key is, or will be.
    pub fn key_path(&self) -> PathBuf {
        self.config.join("key")
    }

    /// Where the user's trust store is, or will be.
    pub fn trust_path(&self) -> PathBuf {
        self.config.join("trust.toml")
    }

    /// The trial policy, unless the machine has, or may have, a policy of its own.
    fn active_trial_policy(&self) -> Option<&TrialPolicy> {
        let has_none = matches!(machine_policy().try_exists(), Ok(false));
        self.trial_policy.as_ref().filter(|_| has_none)
    }

    fn policy_path(&self) -> PathBuf {
        self.active_trial_policy().map_or_else(machine_policy, |trial| trial.path.clone())
    }

    /// The policy in force. A machine may have none, but a trial policy must exist.
    pub fn policy(&self) -> Result<TrustFile> {
        let Some(TrialPolicy { path, named_by }) = self.active_trial_policy() else {
            return Ok(TrustFile::read_if_any(&machine_policy())?);
        };
        ensure!(
            path.exists(),
            "{named_by} names {}, and there is no such file; correct it, or unset it",
            path.display()
        );
        Ok(TrustFile::read(path)?)
    }

    /// Replaces the policy, and makes it readable for every user, whatever root's umask.
    pub fn write_policy(&self, policy: &TrustFile) -> Result<()> {
        let path = self.policy_path();
        write_file(&path, policy.to_toml().as_bytes())?;
        let folder = path.parent().filter(|_| path == machine_policy());
        Ok(folder.into_iter().chain([&*path]).try_for_each(madake_files::let_everyone_read)?)
    }

    /// The cache, as a session with this key sees it.
    pub fn cache_for(&self, key: Option<SessionKey>) -> Cache {
        self.protect_cache();
        let mut cache = self.bundles.clone();
        cache.key = key;
        cache
    }

    /// Closes the cache to other users: it holds what private sessions have unpacked, and what was
    /// downloaded with a login.
    fn protect_cache(&self) {
        // If the folder cannot be made, the first write to it reports that.
        self.cache_protection.call_once(|| {
            let _ = std::fs::create_dir_all(&self.cache).and_then(|()| keep_private(&self.cache));
        });
    }

    /// The last copies of registries' indexes and of revocation lists.
    pub fn documents(&self) -> DocumentCache {
        self.documents.clone()
    }

    /// The folder into which native libraries are unpacked.
    pub(crate) fn libraries(&self) -> PathBuf {
        self.cache.join("libraries")
    }

    /// Deletes the whole cache.
    pub fn empty_cache(&self) -> Result<()> {
        match std::fs::remove_dir_all(&self.cache).map_err(FileError::of("remove", &self.cache)) {
            Err(error) if !error.is_missing() => Err(error.into()),
            _ => Ok(()),
        }
    }

    /// A temporary folder, which is deleted when it is dropped. It is in the cache, because the
    /// system's temporary folder may forbid running libraries.
    pub fn scratch(&self) -> Result<ScratchFolder> {
        self.protect_cache();
        Ok(ScratchFolder::new_in(&self.cache)?)
    }

    /// The user's key, made on first use.
    pub fn key(&self) -> Result<SigningKey> {
        let path = self.key_path();
        // Another process may make the key at the same moment; then both take the one that is saved.
        if !path.exists()
            && let Err(error) = SigningKey::create(&path)
            && !path.exists()
        {
            return Err(error.into());
        }
        Ok(SigningKey::read(&path)?)
    }

    /// The user's key, if there is one that can be read.
    pub fn existing_key(&self) -> Option<SigningKey> {
        SigningKey::read(&self.key_path()).ok()
    }

    /// The key in the file `chosen`, or else the user's.
    pub fn signer(&self, chosen: Option<&Path>) -> Result<SigningKey> {
        chosen.map_or_else(|| self.key(), |path| Ok(SigningKey::read(path)?))
    }

    /// All that is trusted and revoked: the policy, the user's store, the copies of the followed
    /// revocation lists, and implicitly the user's own key and the standard modules.
    pub fn trust(&self) -> Result<TrustStore> {
        let mut store =
            TrustStore::new(self.policy()?, TrustFile::read_if_any(&self.trust_path())?);
        let allows = if store.stored().questions { Contents::Native } else { Contents::Data };
        if let Some(own) = self.existing_key() {
            store.assume(Trust { key: own.public(), scope: Scope::Everyone, allows });
        }
        for module in standard::modules() {
            store.assume_digest(module.digest());
        }
        for FollowedList { url, key } in store.stored().follow.clone() {
            let Ok(url) = url.parse() else { continue };
            let copy = self.documents.last::<RevocationList>(&url)?;
            if let Some(list) = copy.filter(|list| list.issuer == key) {
                store.heed(list);
            }
        }
        Ok(store)
    }

    /// When each of the files that [`trust`](Self::trust) reads was last changed.
    pub(crate) fn trust_modification_times(&self) -> [Option<SystemTime>; 3] {
        let paths = [self.policy_path(), self.trust_path(), self.config.join("copies")];
        paths.map(|path| path.metadata().and_then(|about| about.modified()).ok())
    }

    /// Renews the followed revocation lists if they are due, and then returns [`trust`](Self::trust).
    pub fn current_trust(&self) -> Result<TrustStore> {
        self.renew_lists(LIST_RENEWAL_INTERVAL)?;
        self.trust()
    }

    /// Downloads the followed revocation lists, unless that was done within `interval`.
    pub(crate) fn renew_lists(&self, interval: Duration) -> Result<()> {
        let mut renewal = lock(&self.renewal);
        if renewal.last.is_some_and(|time| time.elapsed() < interval) {
            return Ok(());
        }
        for followed in &self.trust()?.stored().follow {
            for warning in self.renew(followed)? {
                if renewal.warnings.insert(warning.clone()) {
                    self.messenger.warn(warning);
                }
            }
        }
        renewal.last = Some(Instant::now());
        Ok(())
    }

    /// Downloads one revocation list, and returns any warnings. A copy that has not expired is good
    /// enough when its server cannot be reached.
    fn renew(&self, FollowedList { url, key }: &FollowedList) -> Result<Vec<String>> {
        let shown = without_login(url);
        let url = url.parse()?;
        let failure = self.documents.renew_list(&url, |list| list.issuer == *key).err();
        let expiry = self.documents.last::<RevocationList>(&url)?.map(|list| list.value.expires);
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

    /// Warns if the registry that a bundle came from has yanked it. Asking may take a few seconds.
    pub fn warn_if_yanked(&self, fetched: &Fetched) {
        let Fetched { bundle, url, base, .. } = fetched;
        let about = &bundle.signed().manifest().module;
        if self.documents.is_yanked(url) || self.documents.is_yanked(base) {
            self.messenger.warn(format!(
                "{} {} has been yanked by its publisher; a session moves on with `madake update`",
                about.name, about.version
            ));
        }
    }

    /// Calls `work` with a fresh dependency resolver that uses this home.
    pub fn resolve<T>(
        &self,
        key: Option<SessionKey>,
        trust: &TrustStore,
        work: impl FnOnce(Resolver) -> T,
    ) -> T {
        work(Resolver {
            graph: Graph::default(),
            standard: standard::modules(),
            cache: &self.cache_for(key),
            documents: &self.documents,
            trust,
            fallback: &|_| None,
        })
    }
}
