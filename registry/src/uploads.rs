//! The client for uploads to a registry's [server](crate::serve_registry).
//!
//! An upload is a `POST` of the bundle to the registry's URL. The response is the bundle's path in
//! the registry, or the reason for refusal. The server cannot read a sealed bundle's signatures, so
//! a sealed upload carries a voucher in a header. A voucher is an empty bundle of the same name,
//! signed by the uploader, whose description is the sealed file's path in the registry.

use crate::folder::{check_signed, private_path};
use crate::{Bundle, Draft, HttpAccess, Link, PublishError, SessionKey, http};
use base64::{Engine, prelude::BASE64_STANDARD as BASE64};
use madake_files::{FileError, ScratchFolder};
use madake_signing::{Manifest, SigningKey};
use reqwest::StatusCode;
use std::{fs, path::Path};
use url::Url;

/// The HTTP header that carries a sealed upload's voucher, in base64.
pub(crate) const VOUCHER_HEADER: &str = "madake-voucher";

/// Uploads `bundle`, whose file is `file`, and returns its URL in the registry.
pub fn upload(registry: &Link, file: &Path, bundle: &Bundle) -> Result<Url, PublishError> {
    check_signed(bundle)?;
    post(registry, file, None)
}

/// Seals a bundle with `key` and uploads it with a voucher signed by `signer`. Returns its URL in
/// the registry.
pub fn upload_private(
    registry: &Link,
    bundle: &Bundle,
    key: SessionKey,
    signer: &SigningKey,
) -> Result<Url, PublishError> {
    check_signed(bundle)?;
    let scratch = ScratchFolder::new_in(&std::env::temp_dir())?;
    let sealed = scratch.path().join("sealed");
    let voucher = scratch.path().join("voucher");
    bundle.write_copy(&sealed, &[], Some(key))?;

    let version = "0.0.0-voucher".parse().expect("it is a version");
    let mut draft = Draft::new(Manifest::new(bundle.signed().name().clone(), version));
    draft.manifest.module.description = private_path(&sealed)?;
    draft.grants = bundle.signed().grants().to_vec();
    draft.write(&voucher, Some(signer))?;
    post(
        registry,
        &sealed,
        Some(BASE64.encode(fs::read(&voucher).map_err(FileError::of("read", &voucher))?)),
    )
}

fn post(registry: &Link, file: &Path, voucher: Option<String>) -> Result<Url, PublishError> {
    let access = HttpAccess::default();
    access.credentials.remember(registry);
    let registry = &registry.url;
    let timeout = http::upload_timeout(file.metadata().map_err(FileError::of("read", file))?.len());
    let failed = |why: String| PublishError::Upload(format!("cannot upload to {registry}: {why}"));
    let sent = http::send(registry, timeout, &access, |client, url| {
        let body = fs::File::open(file).map_err(|why| why.to_string())?;
        let request = client.post(url).body(body);
        Ok(match &voucher {
            Some(text) => request.header(VOUCHER_HEADER, text),
            None => request,
        })
    });
    let sent = sent.map_err(|cause| {
        failed(format!("{cause}; check the URL, and that `madake registry serve` runs there"))
    })?;
    let status_message = sent.status_message();
    let status = sent.response.status();
    let answer = http::read_answer(sent.response, 1000).map_err(failed)?;
    match status {
        _ if answer.trim_start().starts_with('<') || answer.is_empty() => Err(failed(format!(
            "{status_message}; if it is no `madake registry serve`, publish to its folder"
        ))),
        StatusCode::OK => registry.join(&answer).map_err(|why| failed(why.to_string())),
        _ => Err(failed(answer)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::serve_http;

    #[test]
    fn another_servers_error_page_gives_its_status_even_if_it_is_cut_inside_a_character() {
        let page = format!("<p>{}", "é".repeat(500));
        let url = serve_http(move |_| ("405 Method Not Allowed".into(), page.clone().into_bytes()));
        let file = tempfile::NamedTempFile::new().unwrap();
        let error = post(&Link::to(url), file.path(), None).unwrap_err().to_string();
        assert!(error.contains("the server answered 405"), "{error}");
    }
}
