//! The HTTP server of a registry. It serves the registry's files, and accepts the uploads that
//! `uploads.rs` describes.

use crate::connections::{ConnectionLimits, serve};
use crate::folder::private_path;
use crate::{Bundle, PublishError, Registry, Release, bundle_server, http};
use crate::{pages, uploads::VOUCHER_HEADER};
use axum::extract::{Request, State};
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use base64::{Engine, prelude::BASE64_STANDARD as BASE64};
use madake_bundle::{MAX_BUNDLE_BYTES, Proof};
use madake_files::write_file;
use madake_signing::{Grant, SignedManifest};
use std::io;
use std::path::Path;
use std::{net::TcpListener, sync::Arc, time::Duration};
use tokio::{sync::Semaphore, task::spawn_blocking};
use tower_http::services::ServeDir;

const LIMITS: ConnectionLimits =
    ConnectionLimits { connections: 256, stall_timeout: http::STALL_TIMEOUT };
/// The most uploads that are received at once. Further uploads wait.
const MAX_UPLOADS: usize = 8;
const INDEX_REFRESH_INTERVAL: Duration = Duration::from_secs(86_400);

/// Decides whether the server accepts an uploaded bundle. The error is the reason for the uploader.
pub type UploadCheck = Box<dyn Fn(&SignedManifest) -> Result<(), String> + Send + Sync>;

struct RegistryService {
    registry: Registry,
    check_upload: UploadCheck,
    uploads: Semaphore,
}

/// Serves a registry until the process ends, and reissues its index daily so that it never expires.
pub fn serve_registry(
    registry: Registry,
    listener: TcpListener,
    check_upload: UploadCheck,
) -> io::Result<()> {
    let service =
        Arc::new(RegistryService { registry, check_upload, uploads: Semaphore::new(MAX_UPLOADS) });
    let refresher = service.clone();
    std::thread::spawn(move || {
        loop {
            std::thread::sleep(INDEX_REFRESH_INTERVAL);
            // A failure is ignored: the index is valid for 30 days, and this is retried daily.
            let _ = refresher.registry.refresh(None);
        }
    });
    bundle_server::runtime()?.block_on(serve(
        listener,
        axum::Router::new().fallback(respond).with_state(service),
        LIMITS,
        None,
    ))
}

async fn respond(State(service): State<Arc<RegistryService>>, request: Request) -> Response {
    let path = request.uri().path().trim_start_matches('/');
    let folder = &service.registry.folder;
    if request.method() == Method::POST {
        return receive(service, request).await.into_response();
    } else if path.split('/').any(|step| step.starts_with('.')) || path.contains(['%', '\\', ':']) {
        // On Windows, a path with a colon may name another drive.
        return StatusCode::NOT_FOUND.into_response();
    } else if path.ends_with(".bar") {
        return bundle_server::send_bundle(folder.join(path), request, pages::open_link_page).await;
    }
    ServeDir::new(folder).try_call(request).await.or(Err(StatusCode::NOT_FOUND)).into_response()
}

/// The HTTP status and text of the response to a failed upload.
type UploadRefusal = (StatusCode, String);

fn refuse<E: ToString>(status: StatusCode) -> impl Fn(E) -> UploadRefusal {
    move |why| (status, why.to_string())
}

/// Receives an upload into a temporary file and publishes it. Returns its path in the registry.
async fn receive(service: Arc<RegistryService>, request: Request) -> Result<String, UploadRefusal> {
    let bad = StatusCode::BAD_REQUEST;
    let broken = StatusCode::INTERNAL_SERVER_ERROR;
    let _permit = service.uploads.acquire().await.map_err(refuse(broken))?;
    let scratch = service.registry.scratch().map_err(refuse(broken))?;
    let voucher = request
        .headers()
        .get(VOUCHER_HEADER)
        .map(|text| BASE64.decode(text))
        .transpose()
        .map_err(refuse(bad))?;
    let path = scratch.path().join("upload");
    bundle_server::receive_file(request, &path, MAX_BUNDLE_BYTES).await.map_err(|why| {
        refuse(if why.kind() == io::ErrorKind::InvalidData { bad } else { broken })(why)
    })?;
    let service = service.clone();
    spawn_blocking(move || service.accept(&path, voucher)).await.map_err(refuse(broken))?
}

impl RegistryService {
    /// Checks and publishes the file `upload`. For a sealed file the trust check is made on
    /// `voucher`.
    fn accept(&self, upload: &Path, voucher: Option<Vec<u8>>) -> Result<String, UploadRefusal> {
        let broken = StatusCode::INTERNAL_SERVER_ERROR;
        let bundle = match &voucher {
            Some(bytes) => {
                let voucher_file = upload.with_file_name("voucher");
                write_file(&voucher_file, bytes).map_err(refuse(broken))?;
                Bundle::open(&voucher_file, None)
            }
            None => Bundle::open(upload, None),
        };
        let bundle = bundle.map_err(refuse(StatusCode::BAD_REQUEST))?;
        let signed = bundle.signed().clone();
        let path = Release::of(&signed).path();
        // Signatures that are already published do not count for the uploader, since anyone can
        // download a bundle and upload it again.
        let known = Bundle::open(&self.registry.folder.join(&path), None)
            .ok()
            .filter(|existing| existing.signed().digest() == signed.digest());
        let new = signed.without(known.as_ref().map_or(&[], |known| known.signed().signers()));
        let mut proofs = bundle.proofs().to_vec();
        if let Some(known) = known
            && new.signers().is_empty()
            && self.registry.lists(&path)
        {
            proofs = renewed_grants(known.signed(), &new).map_err(refuse(StatusCode::CONFLICT))?;
            if proofs.is_empty() {
                return Ok(path);
            }
        }
        let new = if new.signers().is_empty() { bundle.signed() } else { &new };
        (self.check_upload)(new).map_err(refuse(StatusCode::FORBIDDEN))?;
        let published = match voucher {
            None => self.registry.publish_with_proofs(&bundle, &proofs),
            Some(_)
                if private_path(upload).is_ok_and(|private| {
                    private == bundle.signed().manifest().module.description
                }) =>
            {
                self.registry.move_in_sealed(upload)
            }
            Some(_) => {
                return Err((StatusCode::FORBIDDEN, "the voucher is for another file".into()));
            }
        };
        published.map_err(|why| match why {
            PublishError::VersionExists(..) => refuse(StatusCode::CONFLICT)(why),
            _ => refuse(broken)(why),
        })
    }
}

/// The grants in `upload` that expire later than a published grant with the same issuer, holder and
/// scope. Anyone can attach a grant to a published bundle, but only the original issuer can renew
/// one. A grant that matches no published grant is an error.
fn renewed_grants(
    published: &SignedManifest,
    upload: &SignedManifest,
) -> Result<Vec<Proof>, &'static str> {
    let mut held: Vec<&Grant> = published.grants().iter().collect();
    let mut proofs = Vec::new();
    for grant in upload.grants() {
        let issuer = grant.issuer;
        let terms = &grant.value;
        let alike = held.iter().filter(|other| {
            other.issuer == issuer
                && other.value.key == terms.key
                && other.value.scope == terms.scope
        });
        let until = alike.map(|other| other.value.expires).max().ok_or(
            "it is published already, and one of its grants is new and no renewal; raise the version",
        )?;
        if terms.expires > until {
            held.push(grant);
            proofs.push(Proof::of_grant(grant));
        }
    }
    Ok(proofs)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{draft, key};
    use madake_signing::{GrantTerms, SigningKey};

    #[test]
    fn a_published_bundle_accepts_a_renewed_grant_but_not_a_new_issuers() {
        let folder = tempfile::tempdir().unwrap();
        let [keeper, company, author, stranger] =
            ["keeper", "company", "author", "stranger"].map(|name| key(folder.path(), name));
        let service = RegistryService {
            registry: Registry { folder: folder.path().join("registry"), key: keeper },
            check_upload: Box::new(|_| Ok(())),
            uploads: Semaphore::new(1),
        };
        let grants_after = |issuer: &SigningKey, expires: &str| {
            let (scope, expires) = ("a".parse().unwrap(), expires.parse().unwrap());
            let terms = GrantTerms { key: author.public(), scope, expires, depth: 0 };
            let mut draft = draft("a/b");
            let file = folder.path().join("upload");
            draft.grants.push(terms.sign(issuer).unwrap());
            draft.write(&file, Some(&author)).unwrap();
            let published = service.registry.folder.join(service.accept(&file, None).ok()?);
            Some(Bundle::open(&published, None).unwrap().signed().grants().len())
        };
        assert_eq!(grants_after(&company, "2030-01-01"), Some(1));
        assert_eq!(grants_after(&company, "2031-01-01"), Some(2));
        assert_eq!(grants_after(&company, "2030-06-01"), Some(2));
        assert_eq!(grants_after(&stranger, "2032-01-01"), None);
    }
}
