//! Runs a relay's web port on a thread of its own.

use crate::sessions::{HostCheck, SessionTable};
use crate::{certificate::CertificateFiles, limits::Limits, routes};
use anyhow::Result;
use madake_registry::{BrowserSite, ConnectionLimits, serve};
use std::{net::TcpListener, path::PathBuf, sync::Arc, thread, time::Duration};
use tokio::sync::oneshot;

const CONNECTION_LIMITS: ConnectionLimits =
    ConnectionLimits { connections: 1024, stall_timeout: Duration::from_secs(15) };
const EXPIRY_INTERVAL: Duration = Duration::from_secs(3600);

/// All that a web port needs.
pub struct WebPortOptions {
    /// Where to serve. Each socket with a certificate serves HTTPS, and each without one serves HTTP.
    pub listeners: Vec<(TcpListener, Option<CertificateFiles>)>,
    /// Where the sessions are kept.
    pub folder: PathBuf,
    /// What each host, session and connection is allowed.
    pub limits: Limits,
    /// Says whether a key may host.
    pub may_host: HostCheck,
    /// The page, with its files below `/page`.
    pub site: BrowserSite,
}

/// A running web port. Dropping this stops it.
pub struct WebPort {
    _stop: oneshot::Sender<()>,
}

impl WebPort {
    /// Reads the kept sessions and the certificates, and starts to serve.
    pub fn start(options: WebPortOptions) -> Result<Self> {
        let table = Arc::new(SessionTable::open(options.folder, options.limits, options.may_host)?);
        let app = routes::router(table.clone(), options.site);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        for (listener, certificate) in options.listeners {
            let tls = certificate.map(CertificateFiles::into_acceptor).transpose()?;
            runtime.spawn(serve(listener, app.clone(), CONNECTION_LIMITS, tls));
        }
        runtime.spawn(async move {
            loop {
                let table = table.clone();
                // A panic there has been printed, and the next round may do better.
                let _ = tokio::task::spawn_blocking(move || table.expire()).await;
                tokio::time::sleep(EXPIRY_INTERVAL).await;
            }
        });
        let (_stop, stopped) = oneshot::channel();
        thread::Builder::new().name("web port".into()).spawn(move || {
            let _ = runtime.block_on(stopped);
            runtime.shutdown_background();
        })?;
        Ok(Self { _stop })
    }
}
