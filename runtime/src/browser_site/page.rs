//! Serves the files of the page, which are inside the program.

use axum::extract::Path;
use axum::http::StatusCode;
use axum::http::header::{
    CACHE_CONTROL, CONNECTION, CONTENT_ENCODING, CONTENT_SECURITY_POLICY, CONTENT_TYPE,
    REFERRER_POLICY, VARY, X_CONTENT_TYPE_OPTIONS,
};
use axum::response::{AppendHeaders, Html, IntoResponse, Response};

/// The page may run only its own files, and fetch only from its own server. A WebSocket may go to any
/// host, since another participant may have to be the gateway. Any site may frame the page, as a notebook
/// does: that takes the link, whose holder is a member already.
const POLICY: &str = "default-src 'none'; script-src 'self' 'wasm-unsafe-eval'; style-src 'self'; \
    img-src 'self'; connect-src 'self' ws: wss:; base-uri 'none'; form-action 'none'";

pub(super) fn html() -> Response {
    let headers = [
        (CONTENT_SECURITY_POLICY, POLICY),
        (CACHE_CONTROL, "no-cache"),
        (CONNECTION, "close"),
        (REFERRER_POLICY, "no-referrer"),
        (VARY, "Accept"),
    ];
    (headers, Html(madake_page::HTML)).into_response()
}

/// A file's path holds the version of the whole page, so browsers may keep the file for ever.
pub(super) async fn file(Path((version, name)): Path<(String, String)>) -> Response {
    let found = madake_page::FILES.iter().find(|file| file.name == name);
    let Some(file) = found.filter(|_| version == madake_page::VERSION) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let headers = [
        (CONTENT_TYPE, file.media_type),
        (CONTENT_SECURITY_POLICY, POLICY),
        (CACHE_CONTROL, "public, max-age=31536000, immutable"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        // The server takes few connections, and a class may be loading the page at once.
        (CONNECTION, "close"),
    ];
    let encoding = AppendHeaders(file.is_gzipped.then_some((CONTENT_ENCODING, "gzip")));
    (headers, encoding, file.bytes).into_response()
}
