//! Serves bundles to the other participants.

use crate::connections::{ConnectionLimits, serve};
use crate::{http::STALL_TIMEOUT, pages};
use axum::extract::{Request, State};
use axum::http::{StatusCode, header::ACCEPT, header::CONTENT_TYPE};
use axum::response::{Html, IntoResponse, Response};
use std::collections::HashMap;
use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::{io, thread};
use tower_http::services::ServeFile;

const MIME_TYPE: &str = "application/x-bamboo-archive";
/// The session needs descriptors too, and a process may be allowed as few as 256.
const LIMITS: ConnectionLimits = ConnectionLimits { connections: 64, stall_timeout: STALL_TIMEOUT };

type Routes = Arc<Mutex<HashMap<String, PathBuf>>>;

/// An HTTP server on a thread of its own, for as long as the process lives. It serves the files
/// that it was given, and lists nothing.
pub struct Server {
    address: SocketAddr,
    routes: Routes,
}

impl Server {
    /// Listens at `address`; with port 0, on any port.
    pub fn start(address: SocketAddr) -> io::Result<Self> {
        let listener = TcpListener::bind(address)?;
        let server = Self { address: listener.local_addr()?, routes: Routes::default() };
        let runtime = runtime()?;
        let app = axum::Router::new().fallback(respond).with_state(server.routes.clone());
        thread::Builder::new()
            .name("server".into())
            .spawn(move || runtime.block_on(serve(listener, app, LIMITS)))?;
        Ok(server)
    }

    /// The port that it listens on.
    pub fn port(&self) -> u16 {
        self.address.port()
    }

    /// Answers requests for `path`, which starts with a slash, with the bundle in `file`.
    pub fn serve(&self, path: &str, file: PathBuf) {
        self.routes.lock().unwrap_or_else(PoisonError::into_inner).insert(path.to_owned(), file);
    }
}

pub(crate) fn runtime() -> io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()
}

async fn respond(State(routes): State<Routes>, request: Request) -> Response {
    let file =
        routes.lock().unwrap_or_else(PoisonError::into_inner).get(request.uri().path()).cloned();
    match file {
        Some(file) => send_bundle(file, request).await,
        None => StatusCode::NOT_FOUND.into_response(),
    }
}

/// The bundle, in part if that is asked; or for a browser, a page that offers to open it.
pub(crate) async fn send_bundle(file: PathBuf, request: Request) -> Response {
    let accepted = request.headers().get(ACCEPT).and_then(|it| it.to_str().ok());
    if accepted.is_some_and(|it| it.contains("text/html"))
        && request.uri().query().is_none()
        && file.exists()
    {
        return Html(pages::open_link_page()).into_response();
    }
    match ServeFile::new(file).try_call(request).await {
        Ok(response) => ([(CONTENT_TYPE, MIME_TYPE)], response).into_response(),
        Err(_) => StatusCode::NOT_FOUND.into_response(),
    }
}
