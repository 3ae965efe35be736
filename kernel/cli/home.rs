//! Where the user's key, trust store and cache are.

use crate::standard;
use anyhow::{Context, Result};
use etcetera::BaseStrategy;
use madake_registry::Cache;
use madake_signing::{Contents, Scope, SigningKey, Trust, TrustStore};
use std::path::PathBuf;

#[derive(Clone)]
pub(crate) struct Home {
    config: PathBuf,
    cache: PathBuf,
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
            config: system.config_dir().join("madake"),
            cache: system.cache_dir().join("madake"),
        })
    }

    pub(crate) fn at(folder: PathBuf) -> Self {
        Self { cache: folder.join("cache"), config: folder }
    }

    pub(crate) fn key_path(&self) -> PathBuf {
        self.config.join("key")
    }

    pub(crate) fn trust_path(&self) -> PathBuf {
        self.config.join("trust.toml")
    }

    pub(crate) fn cache(&self) -> Cache {
        Cache::new(self.cache.join("bundles"))
    }

    pub(crate) fn libraries(&self) -> PathBuf {
        self.cache.join("libraries")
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
        if !path.exists() {
            // Another run may be making it at this moment; then both take the one that is saved.
            SigningKey::generate()?
                .save(&path)
                .or_else(|why| if path.exists() { Ok(()) } else { Err(why) })?;
        }
        Ok(SigningKey::read(&path)?)
    }

    /// The stored trust, and what goes without saying: the user's own key and the standard modules.
    pub(crate) fn trust(&self) -> Result<TrustStore> {
        let mut store = TrustStore::read(&self.trust_path())?;
        if let Ok(own) = SigningKey::read(&self.key_path()) {
            store.assume(Trust {
                key: own.public(),
                scope: Scope::Everyone,
                allows: Contents::Native,
            });
        }
        standard::modules().iter().for_each(|module| store.assume_digest(module.digest()));
        Ok(store)
    }
}
