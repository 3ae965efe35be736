//! Turns an HTTP connection into a WebSocket's, by the same routes as any other request.

use super::{HttpAccess, STALL_TIMEOUT, root_cause::root_cause, route::HttpRoute};
use reqwest::header::{CONNECTION, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_VERSION, UPGRADE};
use reqwest::{StatusCode, Upgraded};
use url::Url;

/// Why a WebSocket could not be opened.
#[derive(Debug, thiserror::Error)]
pub enum UpgradeError {
    /// The server has nothing at the URL.
    #[error("the server has no such session")]
    NotFound,
    /// Any other failure, in words for the user.
    #[error("{0}")]
    Other(String),
}

/// Makes a WebSocket's opening handshake with an `http` or `https` URL. `key` is the handshake's nonce.
/// It blocks its thread while it resolves the server's name.
pub async fn open_websocket(
    url: &Url,
    key: &str,
    access: &HttpAccess,
) -> Result<Upgraded, UpgradeError> {
    let addresses = access.fetch_policy.as_ref().map(|policy| policy.addresses(url));
    let addresses = addresses.transpose().map_err(UpgradeError::Other)?;
    let mut failures = Vec::new();
    for route in HttpRoute::candidates_for(url) {
        let mut client = route.client(url).http1_only();
        if let Some(addresses) = &addresses {
            client = client.resolve_to_addrs(url.host_str().unwrap_or_default(), addresses);
        }
        let client = client.build().map_err(|why| UpgradeError::Other(root_cause(&why)))?;
        let request = client
            .get(url.clone())
            .timeout(STALL_TIMEOUT)
            .header(CONNECTION, "Upgrade")
            .header(UPGRADE, "websocket")
            .header(SEC_WEBSOCKET_VERSION, "13")
            .header(SEC_WEBSOCKET_KEY, key);
        let cause = match request.send().await {
            Ok(response) => match response.status() {
                StatusCode::SWITCHING_PROTOCOLS => match response.upgrade().await {
                    Ok(connection) => return Ok(connection),
                    Err(error) => root_cause(&error.without_url()),
                },
                StatusCode::NOT_FOUND => return Err(UpgradeError::NotFound),
                status if status.is_client_error() => format!(
                    "the server answered {status} (whatever is in front of it must pass WebSockets on)"
                ),
                status => format!("the server answered {status}"),
            },
            Err(error) => root_cause(&error.without_url()),
        };
        failures.push(route.mention_proxy(cause));
    }
    Err(UpgradeError::Other(failures.join(", and then ")))
}
