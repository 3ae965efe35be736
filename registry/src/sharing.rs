//! Serves bundles to the other participants.

use crate::{http::STALL_TIME, pages};
use axum::extract::{Request, State};
use axum::http::{StatusCode, header::ACCEPT, header::CONTENT_TYPE};
use axum::response::{Html, IntoResponse, Response};
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use std::collections::HashMap;
use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::{io, thread, time::Duration};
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
        let server = Self { address: listener.local_addr()?, routes: Routes::default() };
        let runtime = runtime()?;
        let app = axum::Router::new().fallback(respond).with_state(server.routes.clone());
        thread::Builder::new()
            .name("server".into())
            .spawn(move || runtime.block_on(serve(listener, app, STALL_TIME)))?;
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

/// Unlike `axum::serve`, it hangs up on a client whose headers take longer than `patience`: silent
/// connections would use up the process's descriptors.
pub(crate) async fn serve(
    listener: TcpListener,
    app: axum::Router,
    patience: Duration,
) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let mut listener = tokio::net::TcpListener::from_std(listener)?;
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(patience);
    loop {
        let (stream, _) = Listener::accept(&mut listener).await;
        let service = TowerToHyperService::new(app.clone());
        tokio::spawn(http.serve_connection(TokioIo::new(stream), service));
    }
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
        return Html(pages::invitation()).into_response();
    }
    match ServeFile::new(file).try_call(request).await {
        Ok(response) => ([(CONTENT_TYPE, MIME_TYPE)], response).into_response(),
        Err(_) => StatusCode::NOT_FOUND.into_response(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::{io::Read, net::TcpStream};

    #[test]
    fn a_silent_client_is_hung_up_on() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let serving = serve(listener, axum::Router::new(), Duration::from_millis(20));
        thread::spawn(move || runtime().unwrap().block_on(serving));
        client.set_read_timeout(Some(STALL_TIME)).unwrap();
        assert!(client.read_to_end(&mut Vec::new()).is_ok());
    }
}
