//! What a relay's web port answers at each path.

use crate::hosting::{Registration, read_generation, read_request};
use crate::member_socket::MemberSocket;
use crate::metrics::{self, Counters};
use crate::sessions::{RelayedSession, SessionTable, is_bundle_name};
use anyhow::{Context, Result, ensure};
use axum::extract::{Path, Request, State, WebSocketUpgrade};
use axum::http::header::{ACCEPT, CONTENT_TYPE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, put};
use madake_gateway::{MAX_MESSAGE_BYTES, PATH};
use madake_registry::{BrowserSite, receive_file, send_bundle};
use std::sync::Arc;
use tokio::task::spawn_blocking;

/// Each connection has a buffer of this size, which is cleared for each read.
const READ_BUFFER_BYTES: usize = 8 << 10;
const NO_SESSION: &str = "This relay does not have that session. Ask its host to open it again, which brings the same link back.";

#[derive(Clone)]
struct RelayState {
    table: Arc<SessionTable>,
    counters: Arc<Counters>,
    link_page: fn() -> Response,
}

pub(crate) fn router(table: Arc<SessionTable>, site: BrowserSite) -> axum::Router {
    axum::Router::new()
        .route("/", get(async || "This is a Madake relay. To join a session, open its link.\n"))
        .route("/health", get(async || "ok\n"))
        .route("/metrics", get(report_metrics))
        .route("/{session}/", put(register))
        .route("/{session}/{name}", get(download).put(upload))
        .route(&format!("/{{session}}{PATH}"), get(connect))
        .route("/{session}/page/{version}/{name}", get(redirect_to_page))
        .with_state(RelayState { table, counters: Arc::default(), link_page: site.link_page })
        .merge(site.routes)
}

async fn report_metrics(State(relay): State<RelayState>) -> Response {
    let text = metrics::render(&relay.table.gauges(), &relay.counters);
    ([(CONTENT_TYPE, "text/plain; version=0.0.4")], text).into_response()
}

/// All sessions share one copy of the page, so a browser downloads it once.
async fn redirect_to_page(Path((_, version, name)): Path<(String, String, String)>) -> Response {
    let is_plain = |part: &str| {
        part.chars().all(|letter| letter.is_ascii_alphanumeric() || "._-".contains(letter))
    };
    if is_plain(&version) && is_plain(&name) {
        Redirect::permanent(&format!("../../../page/{version}/{name}")).into_response()
    } else {
        StatusCode::NOT_FOUND.into_response()
    }
}

async fn download(
    State(relay): State<RelayState>,
    Path((session, name)): Path<(String, String)>,
    request: Request,
) -> Response {
    let accepted = request.headers().get(ACCEPT).and_then(|value| value.to_str().ok());
    match relay.table.find(&session).filter(|_| is_bundle_name(&name)) {
        Some(session) => send_bundle(session.folder.join(name), request, relay.link_page).await,
        None if accepted.is_some_and(|types| types.contains("text/html")) => {
            (StatusCode::NOT_FOUND, NO_SESSION).into_response()
        }
        None => StatusCode::NOT_FOUND.into_response(),
    }
}

async fn connect(
    State(relay): State<RelayState>,
    Path(session): Path<String>,
    request: WebSocketUpgrade,
) -> Response {
    let Some(session) = relay.table.find(&session) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let member = MemberSocket { table: relay.table, session, counters: relay.counters };
    let request = request
        .read_buffer_size(READ_BUFFER_BYTES)
        .max_message_size(MAX_MESSAGE_BYTES)
        .max_frame_size(MAX_MESSAGE_BYTES);
    request.on_upgrade(|socket| member.serve(socket))
}

async fn register(
    State(relay): State<RelayState>,
    Path(session): Path<String>,
    headers: HeaderMap,
) -> Response {
    let registration = relay
        .authorise(session, headers)
        .await
        .and_then(|(_, registration)| Ok(serde_json::to_string(&registration)?));
    relay.answer_host(registration)
}

async fn upload(
    State(relay): State<RelayState>,
    Path((session, name)): Path<(String, String)>,
    request: Request,
) -> Response {
    let outcome = relay.store(session, name, request).await;
    relay.answer_host(outcome.map(|()| String::new()))
}

impl RelayState {
    fn answer_host(&self, outcome: Result<String>) -> Response {
        match outcome {
            Ok(text) => text.into_response(),
            Err(error) => {
                tracing::debug!(error = %format!("{error:#}"), "refused a host");
                self.counters.refused_hosts.add(1);
                (StatusCode::FORBIDDEN, error.to_string()).into_response()
            }
        }
    }

    /// Checks a host's request, and registers its session.
    async fn authorise(
        &self,
        folder: String,
        headers: HeaderMap,
    ) -> Result<(Arc<RelayedSession>, Registration)> {
        let table = self.table.clone();
        spawn_blocking(move || {
            let (admission_key, host) = read_request(&folder, &headers)
                .context("the request is not signed as it should be; upgrade Madake")?;
            ensure!(
                (table.may_host)(host).context("it cannot read its trust store")?,
                "it does not trust your key; ask its administrator to add this one: {host}"
            );
            let session = table.register(admission_key, host)?;
            let generation = read_generation(&headers).unwrap_or(0);
            session.renew(host, generation).context("it cannot write to its disk")?;
            let (bundles, used_bytes) = session.bundles().context("it cannot read its disk")?;
            let free_bytes = table.limits.storage_bytes.saturating_sub(used_bytes);
            Ok((session, Registration { bundles, free_bytes }))
        })
        .await?
    }

    /// A bundle that is there is never replaced, so no member can spoil the link for the others.
    async fn store(&self, folder: String, name: String, request: Request) -> Result<()> {
        ensure!(is_bundle_name(&name), "that is no bundle's name");
        let (session, _) = self.authorise(folder, request.headers().clone()).await?;
        let _turn = session.upload_turn.lock().await;
        let (bundles, used_bytes) = session.bundles()?;
        let scratch = self.table.scratch().context("it cannot write to its disk")?;
        let file = scratch.path().join(&name);
        let free_bytes = self.table.limits.storage_bytes.saturating_sub(used_bytes);
        receive_file(request, &file, free_bytes)
            .await
            .map_err(|why| anyhow::anyhow!("the upload failed: {why}"))?;
        if !bundles.contains(&name) {
            madake_files::rename_over(&file, &session.folder.join(name))
                .context("it cannot write to its disk")?;
        }
        Ok(())
    }
}
