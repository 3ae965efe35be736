//! The HTTP server through which a participant serves bundles to the other participants.

use crate::connections::{ConnectionLimits, serve};
use crate::http::{STALL_TIMEOUT, StallDetector};
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::{ACCEPT, CONTENT_TYPE, VARY};
use axum::response::{IntoResponse, Response};
use http_body_util::{BodyExt, Limited};
use std::collections::HashMap;
use std::net::{SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::{io, thread};
use tokio::{io::AsyncWriteExt, sync::oneshot, time::timeout};
use tower_http::services::ServeFile;

const MIME_TYPE: &str = "application/x-bamboo-archive";
/// The connection limit is low because the session needs file descriptors too, and a process may be
/// allowed as few as 256.
const LIMITS: ConnectionLimits = ConnectionLimits { connections: 64, stall_timeout: STALL_TIMEOUT };

/// The bundle file that is served at each URL path.
type Routes = Arc<Mutex<HashMap<String, PathBuf>>>;

/// What a participant serves to browsers, beside its bundles.
#[derive(Clone)]
pub struct BrowserSite {
    /// Answers a browser that opens a bundle's URL.
    pub link_page: fn() -> Response,
    /// The paths that the page needs.
    pub routes: axum::Router,
}

/// A participant's HTTP server, which runs on its own thread until it is dropped. It serves only
/// the files that it was given, and has no directory listing.
pub struct BundleHttpServer {
    address: SocketAddr,
    routes: Routes,
    site: BrowserSite,
    /// The server's thread, and a channel whose closing stops it.
    thread: Option<(oneshot::Sender<()>, thread::JoinHandle<()>)>,
}

impl BundleHttpServer {
    /// Starts listening at `address`. Port 0 means any free port.
    pub fn start(address: SocketAddr, site: BrowserSite) -> io::Result<Self> {
        Self::start_with(address, Routes::default(), site)
    }

    /// Starts another server at `address`, for the same files as this one.
    pub fn duplicate_at(&self, address: SocketAddr) -> io::Result<Self> {
        Self::start_with(address, self.routes.clone(), self.site.clone())
    }

    fn start_with(address: SocketAddr, routes: Routes, site: BrowserSite) -> io::Result<Self> {
        let listener = TcpListener::bind(address)?;
        let address = listener.local_addr()?;
        let bundles =
            axum::Router::new().fallback(respond).with_state((routes.clone(), site.link_page));
        let app = site.routes.clone().merge(bundles);
        let runtime = runtime()?;
        runtime.spawn(serve(listener, app, LIMITS, None));
        let (stop, stopped) = oneshot::channel();
        let thread = thread::Builder::new().name("server".into()).spawn(move || {
            let _ = runtime.block_on(stopped);
            // This closes every socket, and does not wait for a file that is being read.
            runtime.shutdown_background();
        })?;
        Ok(Self { address, routes, site, thread: Some((stop, thread)) })
    }

    /// The TCP port that the server listens on.
    pub fn port(&self) -> u16 {
        self.address.port()
    }

    /// Answers requests for `path`, which starts with a slash, with the bundle in `file`.
    pub fn serve(&self, path: &str, file: PathBuf) {
        self.routes.lock().unwrap_or_else(PoisonError::into_inner).insert(path.to_owned(), file);
    }
}

impl Drop for BundleHttpServer {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.thread.take() {
            drop(stop);
            // Once the thread has ended, the port is free for another session.
            let _ = thread.join();
        }
    }
}

pub(crate) fn runtime() -> io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()
}

async fn respond(
    State((routes, link_page)): State<(Routes, fn() -> Response)>,
    request: Request,
) -> Response {
    let file =
        routes.lock().unwrap_or_else(PoisonError::into_inner).get(request.uri().path()).cloned();
    match file {
        Some(file) => send_bundle(file, request, link_page).await,
        None => StatusCode::NOT_FOUND.into_response(),
    }
}

/// Writes a request's body to `file`. It fails if the body has over `max_bytes`, or stalls.
pub async fn receive_file(request: Request, file: &Path, max_bytes: u64) -> io::Result<()> {
    let mut body = Limited::new(request.into_body(), max_bytes as usize);
    let mut file = tokio::fs::File::create(file).await?;
    let mut stall_detector = StallDetector::new();
    let invalid = |why: String| io::Error::new(io::ErrorKind::InvalidData, why);
    while let Some(frame) =
        timeout(STALL_TIMEOUT, body.frame()).await.map_err(|why| invalid(why.to_string()))?
    {
        let bytes = frame.map_err(|why| invalid(why.to_string()))?.into_data().unwrap_or_default();
        stall_detector.record_bytes(bytes.len()).map_err(invalid)?;
        file.write_all(&bytes).await?;
    }
    file.flush().await?;
    file.sync_all().await
}

/// Responds with the bundle in `file`, honouring range requests. A browser gets `link_page` instead,
/// unless it asks for `?download`.
pub async fn send_bundle(file: PathBuf, request: Request, link_page: fn() -> Response) -> Response {
    let accepted = request.headers().get(ACCEPT).and_then(|value| value.to_str().ok());
    if accepted.is_some_and(|types| types.contains("text/html"))
        && request.uri().query() != Some("download")
        && file.exists()
    {
        return link_page();
    }
    match ServeFile::new(file).try_call(request).await {
        Ok(response) => ([(CONTENT_TYPE, MIME_TYPE), (VARY, "Accept")], response).into_response(),
        Err(_) => StatusCode::NOT_FOUND.into_response(),
    }
}
