//! Publishing to a registry's [server](crate::serve_registry).
//!
//! An upload is a `POST` of the bundle to the registry's URL. The answer is its path in the registry,
//! or why not. A sealed bundle cannot be judged, so it comes with a voucher in a header: an empty
//! bundle of the same name, signed by the uploader, whose description is the sealed file's path.

use crate::folder::{check_signed, private_path};
use crate::{Bundle, Draft, PublishError, SessionKey, http};
use base64::{Engine, prelude::BASE64_STANDARD as BASE64};
use madake_signing::{FileError, Manifest, SigningKey};
use reqwest::StatusCode;
use std::{fs, io::Read, path::Path};
use url::Url;

pub(crate) const VOUCHER: &str = "madake-voucher";

/// Uploads the bundle in `file`, and returns its URL.
pub fn upload(registry: &Url, file: &Path, bundle: &Bundle) -> Result<Url, PublishError> {
    check_signed(bundle)?;
    post(registry, file, None)
}

/// Seals a bundle and uploads it, vouched for by `signer`, and returns its URL.
pub fn upload_private(
    registry: &Url,
    bundle: &Bundle,
    key: SessionKey,
    signer: &SigningKey,
) -> Result<Url, PublishError> {
    check_signed(bundle)?;
    let scratch = tempfile::tempdir().map_err(FileError::of("write to", &std::env::temp_dir()))?;
    let (sealed, voucher) = (scratch.path().join("sealed"), scratch.path().join("voucher"));
    bundle.write_with(&sealed, &[], Some(key))?;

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

fn post(registry: &Url, file: &Path, voucher: Option<String>) -> Result<Url, PublishError> {
    let body = fs::File::open(file).map_err(FileError::of("read", file))?;
    let patience = http::patience_for(body.metadata().map_or(0, |it| it.len()));
    let failed = |why: String| PublishError::Upload(format!("cannot upload to {registry}: {why}"));
    let send = |client: reqwest::blocking::Client| {
        voucher
            .into_iter()
            .fold(client.post(registry.clone()), |it, text| it.header(VOUCHER, text))
            .body(body)
            .send()
    };
    let response = http::client(registry).timeout(patience).build().and_then(send);
    let response = response.map_err(|why| {
        // With a body to send, reqwest may say only that it had nobody to give that to.
        let cause = if why.is_body() { "no server took it".into() } else { http::root_cause(&why) };
        failed(format!("{cause}; check the URL, and that `madake registry serve` runs there"))
    })?;
    let (status, mut answer) = (response.status(), String::new());
    response.take(1000).read_to_string(&mut answer).map_err(|why| failed(why.to_string()))?;
    match status {
        _ if answer.trim_start().starts_with('<') || answer.is_empty() => Err(failed(format!(
            "it answered {status}, and is no `madake registry serve`; publish to its folder"
        ))),
        StatusCode::OK => registry.join(&answer).map_err(|why| failed(why.to_string())),
        _ => Err(failed(answer)),
    }
}
