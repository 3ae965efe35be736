//! What a participant serves to browsers: the page, and the gateway through which the page joins.

mod connection;
mod page;
mod transport_thread;

pub(crate) use transport_thread::{TransportRequest, TransportSetup};

use axum::extract::{State, WebSocketUpgrade};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
pub(crate) use connection::Gateway;
use madake_gateway::MAX_MESSAGE_BYTES;
use madake_registry::BrowserSite;
use std::sync::{Arc, OnceLock};

/// The gateway of a session that has started. The server may start before it.
pub(crate) type GatewaySlot = Arc<OnceLock<Arc<Gateway>>>;

/// The page and its files, for a server to serve.
pub fn page_site() -> BrowserSite {
    let routes = axum::Router::new().route("/page/{version}/{name}", get(page::file));
    BrowserSite { link_page: page::html, routes }
}

pub(crate) fn with_gateway(gateway: GatewaySlot) -> BrowserSite {
    let site = page_site();
    let routes = axum::Router::new().route(madake_gateway::PATH, get(upgrade)).with_state(gateway);
    BrowserSite { routes: site.routes.merge(routes), ..site }
}

async fn upgrade(State(slot): State<GatewaySlot>, request: WebSocketUpgrade) -> Response {
    let Some(gateway) = slot.get().cloned() else {
        return StatusCode::SERVICE_UNAVAILABLE.into_response();
    };
    let request = request.max_message_size(MAX_MESSAGE_BYTES).max_frame_size(MAX_MESSAGE_BYTES);
    request.on_upgrade(|socket| gateway.serve(socket))
}
