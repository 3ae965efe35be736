//! The `registries` service, which lists a registry's objects for the window and for scripts.

use crate::{home::Home, pool::JobKind, rejection::to_module_error, shared::SharedState};
use anyhow::{Context, ensure};
use madake_kit::{OfferedObject, RegistriesProvider, is_control};
use madake_module::abi::{RStr, RVec};
use madake_module::{Reply, Result};
use madake_registry::{Index, Link, Release};
use std::{path::Path, sync::Arc};
use url::Url;

pub(crate) struct RegistryService(pub(crate) Arc<SharedState>);

impl RegistriesProvider for RegistryService {
    fn list_objects(&mut self, address: RStr<'_>, reply: Reply<RVec<OfferedObject>>) -> Result<()> {
        let address = address.to_string();
        let shared = self.0.clone();
        let job = move || {
            reply.send(list_objects(&shared.loader.home, &address).map_err(to_module_error))
        };
        Ok(self.0.pool.submit(JobKind::Local, job)?)
    }
}

/// The URL of a registry's folder. An address that is no folder and has no scheme is taken to be HTTPS.
fn folder_url(address: &str) -> anyhow::Result<Url> {
    ensure!(!address.is_empty(), "give a registry's address, such as https://example.org/modules");
    if Path::new(address).is_dir() {
        return Url::from_directory_path(Path::new(address).canonicalize()?)
            .ok()
            .context("the folder has no URL");
    }
    let scheme = if address.contains("://") { "" } else { "https://" };
    let folder = address.trim_end_matches("index.html").trim_end_matches('/');
    Url::parse(&format!("{scheme}{folder}/"))
        .context("that is no registry's address; check its spelling")
}

fn list_objects(home: &Home, address: &str) -> anyhow::Result<RVec<OfferedObject>> {
    let folder = home.credentials().take(&folder_url(address)?);
    let index = home
        .documents()
        .index(&folder.join(Index::FILE)?, true)
        .context("cannot read the registry")?;
    let offer = |release: &Release| {
        Ok(OfferedObject {
            name: release.name.as_str().into(),
            version: release.version.to_string().into(),
            description: release.description.replace(is_control, " ").into(),
            signers: release.signers.iter().map(|key| key.fingerprint().into()).collect(),
            portable: release.is_portable(),
            url: format!(
                "{}{}",
                folder.join(&release.path())?,
                Link::fragment_of(release.digest, None)
            )
            .into(),
        })
    };
    index
        .modules()
        .map(|(best, _)| best)
        .filter(|best| !best.yanked && best.offers("object/1"))
        .map(offer)
        .collect()
}
