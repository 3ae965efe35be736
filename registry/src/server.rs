//! Serves bundles to the other participants.

use axum::extract::{Request, State};
use axum::http::{StatusCode, header::CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use std::collections::HashMap;
use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::{io, thread};
use tower_http::services::ServeFile;

const MIME_TYPE: &str = "application/x-bamboo-archive";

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
        listener.set_nonblocking(true)?;
        let server = Self { address: listener.local_addr()?, routes: Routes::default() };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let app = axum::Router::new().fallback(respond).with_state(server.routes.clone());
        let serve = async { axum::serve(tokio::net::TcpListener::from_std(listener)?, app).await };
        thread::Builder::new().name("server".into()).spawn(move || runtime.block_on(serve))?;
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

async fn respond(State(routes): State<Routes>, request: Request) -> Response {
    let file =
        routes.lock().unwrap_or_else(PoisonError::into_inner).get(request.uri().path()).cloned();
    let Some(file) = file else { return StatusCode::NOT_FOUND.into_response() };
    match ServeFile::new(file).try_call(request).await {
        Ok(response) => ([(CONTENT_TYPE, MIME_TYPE)], response).into_response(),
        Err(_) => StatusCode::NOT_FOUND.into_response(),
    }
}
