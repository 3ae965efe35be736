//! The HTML pages that a registry shows to a browser. `maud` escapes every value put into them.

use crate::Index;
use axum::response::{Html, IntoResponse, Response};
use maud::{DOCTYPE, Markup, PreEscaped, html};

const STYLE: &str = "body{font:16px/1.5 system-ui,sans-serif;max-width:64rem;margin:3rem auto;padding:0 1rem}\
    table{border-collapse:collapse;width:100%}th,td{text-align:left;vertical-align:top;padding:.4rem .8rem .4rem 0;\
    border-bottom:1px solid #8884}code{font-size:.8em;overflow-wrap:anywhere}\
    #open{display:inline-block;padding:.6rem 1.4rem;border-radius:.4rem;background:#1f6fd0;color:#fff;text-decoration:none}";

/// The script that fills in the link. The server cannot, because only the browser sees the
/// fragment, which has the session's key.
const FILL_IN_LINK: &str = "document.getElementById('open').href='madake:'+location.href;\
    document.getElementById('link').textContent=location.href.replaceAll(\"'\",'%27')";

fn page(title: &str, body: Markup) -> String {
    let markup = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width";
                meta name="color-scheme" content="light dark";
                title { (title) }
                style { (PreEscaped(STYLE)) }
            }
            body { h1 { (title) } (body) }
        }
    };
    markup.into_string()
}

/// The page that a browser gets for a bundle's URL, with a button that opens the link in Madake.
pub(crate) fn open_link_page() -> Response {
    let body = html! {
        p { a #open { "Open in Madake" } }
        p { "If nothing happens, run " code { "madake register" } " once, or open it from a terminal:" }
        p { code { "madake open '" span #link { "LINK" } "'" } }
        p { a href="?download" { "Download the bundle" } }
        script { (PreEscaped(FILL_IN_LINK)) }
    };
    Html(page("A Madake link", body)).into_response()
}

/// A registry's front page: a table of its releases.
pub(crate) fn listing_page(index: &Index) -> String {
    let body = html! {
        table {
            tr { th { "Module" } th { "Version" } th { "Description" } th { "Signers" } }
            @for release in &index.releases {
                tr {
                    td { (release.name) }
                    td {
                        a href={ (release.path()) "#digest=" (release.digest) } { (release.version) }
                        @if release.yanked { " (yanked)" }
                    }
                    td { (release.description) }
                    td { @for signer in &release.signers { div { code { (signer.fingerprint()) } } } }
                }
            }
        }
        p { "Index " (index.serial) ", good until " (index.expires) "." }
    };
    page("Madake registry", body)
}
