//! The HTML pages that a registry shows to a browser. `maud` escapes every value put into them.

use crate::{Index, Release};
use axum::response::{Html, IntoResponse, Response};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use std::path::Path;

const STYLE: &str = "body{font:16px/1.5 system-ui,sans-serif;max-width:64rem;margin:3rem auto;padding:0 1rem}\
    article{display:flex;flex-wrap:wrap;gap:1.5rem;padding:1.5rem 0;border-top:1px solid #8884}\
    article>div{flex:1 1 20rem;min-width:0}h2{margin:0}article p{margin:.5rem 0}small{color:#888}\
    .picture{flex:none;width:14rem;height:9rem;object-fit:cover;border-radius:.5rem;background:#8882;\
    text-align:center;font-size:4rem;line-height:9rem;color:#888}code{font-size:.85em;overflow-wrap:anywhere}\
    pre{white-space:pre-wrap;margin:.5rem 0;padding:.5rem .8rem;border-radius:.4rem;background:#8882}\
    #open{display:inline-block;padding:.6rem 1.4rem;border-radius:.4rem;background:#1f6fd0;color:#fff;text-decoration:none}";

/// The script that fills in the link. The server cannot, because only the browser sees the
/// fragment, which has the session's key.
const FILL_IN_LINK: &str = "document.getElementById('open').href='madake:'+location.href;\
    document.getElementById('link').textContent=location.href.replaceAll(\"'\",'%27')";

/// The script that fills in the registry's URL, which a static file cannot know.
const FILL_IN_ADDRESS: &str = "for(const place of document.querySelectorAll('.address'))\
    place.textContent=new URL('.',location.href).href.replaceAll(\"'\",'%27')";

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

/// A registry's front page. `folder` has its files.
pub(crate) fn listing_page(index: &Index, folder: &Path) -> String {
    let body = html! {
        p { "To add an object in Madake's window, press " b { "Add" } ", then " b { "From a registry…" } ", and type " code { (address()) } }
        @for (best, releases) in index.modules() {
            article {
                @if folder.join(best.picture_path()).exists() {
                    img.picture src=(best.picture_path()) alt={ "A picture of " (best.name) } loading="lazy";
                } @else {
                    span.picture aria-hidden="true" { (format!("{:.1}", best.name.short()).to_uppercase()) }
                }
                div {
                    h2 { (best.name) " " small { (best.version) } }
                    p { (best.description) }
                    (how_to_use(best))
                    p { "Signed by " @for signer in &best.signers { code { (signer.fingerprint()) } " " } }
                    p {
                        "Versions: "
                        @for release in releases.iter().rev() {
                            a href={ (release.path()) "#digest=" (release.digest) } { (release.version) }
                            @if release.yanked { " (yanked)" }
                            " "
                        }
                    }
                }
            }
        }
        p { small { "Index " (index.serial) ", good until " (index.expires) "." } }
        script { (PreEscaped(FILL_IN_ADDRESS)) }
    };
    page("Madake registry", body)
}

/// The place of the registry's own URL, which ends in a slash.
fn address() -> Markup {
    html! { span.address { "REGISTRY/" } }
}

fn how_to_use(release: &Release) -> Markup {
    let url = html! { (address()) (release.path()) };
    html! {
        @if release.offers("object/1") {
            p {
                @if release.is_portable() { "An object that runs everywhere, in browsers too." }
                @else { "An object that runs only on " (release.targets.join(" and ")) "." }
                " A script adds it with:"
            }
            pre { code { r#"{"do":"add","name":""# (release.name.short()) r#"","module":""# (url) r#""}"# } }
        } @else if release.offers("library/1") {
            p { "A library. Put it under " code { "[dependencies]" } " in " code { "madake.toml" } ":" }
            pre { code { "\"" (release.name) "\" = { version = \"" (release.version) "\", registry = \"" (address()) "\" }" } }
        } @else if release.offers("command/1") {
            p { "It adds commands to Madake:" }
            pre { code { "madake install '" (url) "'" } }
        } @else if !release.targets.is_empty() {
            p { "A service. Load it into a session with:" }
            pre { code { "madake open 'LINK' --with '" (url) "'" } }
        } @else {
            p { "Open it with:" }
            pre { code { "madake open '" (url) "'" } }
        }
    }
}
