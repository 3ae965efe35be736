//! The web port's TLS certificate, which is read again when it has been renewed.

use crate::locking::lock;
use anyhow::{Context, Result, ensure};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::{ServerConfig, sign::CertifiedKey};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;
use tokio_rustls::TlsAcceptor;

/// The PEM files of a server's identity.
#[derive(Debug)]
pub struct CertificateFiles {
    /// The server's certificate, and then those of its authorities.
    pub chain: PathBuf,
    /// The server's private key.
    pub key: PathBuf,
}

type ModificationTimes = [Option<SystemTime>; 2];

impl CertificateFiles {
    fn modification_times(&self) -> ModificationTimes {
        [&self.chain, &self.key].map(|path| path.metadata().and_then(|about| about.modified()).ok())
    }

    fn read(&self, provider: &CryptoProvider) -> Result<Arc<CertifiedKey>> {
        let [chain_name, key_name] = [&self.chain, &self.key].map(|path| path.display());
        let chain = madake_files::read_text(&self.chain)?;
        let chain = CertificateDer::pem_slice_iter(chain.as_bytes())
            .collect::<Result<Vec<_>, _>>()
            .unwrap_or_default();
        ensure!(
            !chain.is_empty(),
            "{chain_name} holds no certificate; give --cert a PEM file, such as fullchain.pem"
        );
        let key =
            PrivateKeyDer::from_pem_slice(madake_files::read_text(&self.key)?.as_bytes()).ok();
        let key = key.with_context(|| {
            format!("{key_name} holds no private key; give --key a PEM file with no passphrase")
        })?;
        let certified = CertifiedKey::from_der(chain, key, provider);
        Ok(certified
            .with_context(|| {
                format!("cannot use {key_name} as the key of {chain_name}; give a matching pair")
            })?
            .into())
    }

    pub(crate) fn into_acceptor(self) -> Result<TlsAcceptor> {
        #[expect(
            deprecated,
            reason = "ring has no post-quantum exchange, but needs no second C library"
        )]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let current = Mutex::new((self.modification_times(), self.read(&provider)?));
        let resolver = RenewingResolver { files: self, provider: provider.clone(), current };
        let config =
            ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
        Ok(Arc::new(config.with_no_client_auth().with_cert_resolver(Arc::new(resolver))).into())
    }
}

#[derive(Debug)]
struct RenewingResolver {
    files: CertificateFiles,
    provider: Arc<CryptoProvider>,
    current: Mutex<(ModificationTimes, Arc<CertifiedKey>)>,
}

impl ResolvesServerCert for RenewingResolver {
    /// While the files do not match, as in the middle of a renewal, the last good pair stays in use.
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let times = self.files.modification_times();
        let (read_at, certified) = &mut *lock(&self.current);
        if std::mem::replace(read_at, times) != times {
            match self.files.read(&self.provider) {
                Ok(renewed) => *certified = renewed,
                Err(error) => tracing::warn!("the old certificate stays in use: {error:#}"),
            }
        }
        Some(certified.clone())
    }
}
