//! A registry over HTTP: its server, and the client's half of an upload.
//!
//! An upload is a `POST` of the bundle to the registry's URL. The answer is its path in the registry,
//! or why not. A sealed bundle cannot be judged, so it comes with a voucher in a header: an empty
//! bundle of the same name, signed by the uploader, whose description is the sealed file's path.

use crate::bundle::MAX_BYTES;
use crate::folder::{check_signed, private_path};
use crate::{Bundle, Draft, PublishError, Registry, Release, SessionKey, http, sharing};
use axum::extract::{Request, State};
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use base64::{Engine, prelude::BASE64_STANDARD as BASE64};
use http_body_util::{BodyExt, Limited};
use madake_signing::{FileError, Manifest, Signed, SigningKey, write_file};
use std::io::{self, Read, Write};
use std::path::Path;
use std::{fs, net::TcpListener, sync::Arc, time::Duration};
use tokio::{sync::Semaphore, task::spawn_blocking, time::timeout};
use tower_http::services::ServeDir;
use url::Url;

const VOUCHER: &str = "madake-voucher";
const MAX_UPLOADS: usize = 8;
const REFRESH_INTERVAL: Duration = Duration::from_secs(86_400);

/// Says why a bundle is not trusted, if it is not.
pub type Judge = Box<dyn Fn(&Signed) -> Result<(), String> + Send + Sync>;

struct Service {
    registry: Registry,
    judge: Judge,
    uploads: Semaphore,
}

/// Serves a registry until the process ends, and keeps its index from expiring.
pub fn serve_registry(registry: Registry, listener: TcpListener, judge: Judge) -> io::Result<()> {
    let service = Arc::new(Service { registry, judge, uploads: Semaphore::new(MAX_UPLOADS) });
    let keeper = service.clone();
    std::thread::spawn(move || {
        loop {
            std::thread::sleep(REFRESH_INTERVAL);
            // It has a month's worth of attempts.
            let _ = keeper.registry.refresh(None);
        }
    });
    sharing::runtime()?.block_on(sharing::serve(
        listener,
        axum::Router::new().fallback(respond).with_state(service),
    ))
}

async fn respond(State(service): State<Arc<Service>>, request: Request) -> Response {
    let (path, folder) = (request.uri().path().trim_start_matches('/'), &service.registry.folder);
    if request.method() == Method::POST {
        return receive(service, request).await.into_response();
    } else if path.split('/').any(|step| step.starts_with('.')) || path.contains(['%', '\\']) {
        return StatusCode::NOT_FOUND.into_response();
    } else if path.ends_with(".bar") {
        return sharing::send_bundle(folder.join(path), request).await;
    }
    ServeDir::new(folder).try_call(request).await.or(Err(StatusCode::NOT_FOUND)).into_response()
}

type Refusal = (StatusCode, String);

fn refuse<E: ToString>(status: StatusCode) -> impl Fn(E) -> Refusal {
    move |why| (status, why.to_string())
}

async fn receive(service: Arc<Service>, request: Request) -> Result<String, Refusal> {
    let (bad, broken) = (StatusCode::BAD_REQUEST, StatusCode::INTERNAL_SERVER_ERROR);
    let _turn = service.uploads.acquire().await.map_err(refuse(broken))?;
    let scratch = service.registry.scratch().map_err(refuse(broken))?;
    let voucher = request
        .headers()
        .get(VOUCHER)
        .map(|text| BASE64.decode(text))
        .transpose()
        .map_err(refuse(bad))?;
    let (path, mut body) =
        (scratch.path().join("upload"), Limited::new(request.into_body(), MAX_BYTES as usize));
    let mut file = fs::File::create(&path).map_err(refuse(broken))?;
    let mut pace = http::Pace::new();
    while let Some(frame) = timeout(http::STALL_TIME, body.frame()).await.map_err(refuse(bad))? {
        let bytes = frame.map_err(refuse(bad))?.into_data().unwrap_or_default();
        pace.note(bytes.len()).map_err(refuse(bad))?;
        file.write_all(&bytes).map_err(refuse(broken))?;
    }
    let service = service.clone();
    spawn_blocking(move || service.accept(&path, voucher)).await.map_err(refuse(broken))?
}

impl Service {
    fn accept(&self, upload: &Path, voucher: Option<Vec<u8>>) -> Result<String, Refusal> {
        let broken = StatusCode::INTERNAL_SERVER_ERROR;
        let judged =
            voucher.as_ref().map_or(upload.to_owned(), |_| upload.with_file_name("voucher"));
        voucher.iter().try_for_each(|bytes| write_file(&judged, bytes)).map_err(refuse(broken))?;
        let bundle = Bundle::open(&judged, None).map_err(refuse(StatusCode::BAD_REQUEST))?;
        let (signed, path) = (bundle.signed().clone(), Release::of(bundle.signed()).path());
        // A published bundle's signatures are no credit to whoever uploads it again.
        let known = Bundle::open(&self.registry.folder.join(&path), None)
            .ok()
            .filter(|it| it.signed().digest() == signed.digest());
        let new = signed.without(known.as_ref().map_or(&[], |it| it.signed().signers()));
        if known.is_some() && new.signers().is_empty() && self.registry.lists(&path) {
            return Ok(path);
        }
        let new = if new.signers().is_empty() { bundle.signed() } else { &new };
        (self.judge)(new).map_err(refuse(StatusCode::FORBIDDEN))?;
        let published = match voucher {
            None => self.registry.publish(&bundle),
            Some(_)
                if private_path(upload)
                    .is_ok_and(|it| it == bundle.signed().manifest().module.description) =>
            {
                self.registry.take_sealed(upload)
            }
            Some(_) => {
                return Err((StatusCode::FORBIDDEN, "the voucher is for another file".into()));
            }
        };
        published.map_err(|why| {
            refuse(if matches!(why, PublishError::Taken(..)) {
                StatusCode::CONFLICT
            } else {
                broken
            })(why)
        })
    }
}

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
    let response =
        response.map_err(|why| failed(format!("{}; check the URL", http::root_cause(&why))))?;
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
