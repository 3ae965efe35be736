//! Downloads a file from the page's own server, into memory.

use crate::dom;
use bytes::Bytes;
use js_sys::{Reflect, Uint8Array};
use madake_module::{Error, Result};
use std::time::Duration;
use wasm_bindgen::{JsCast, JsValue};
use wasm_bindgen_futures::JsFuture;
use web_sys::{ReadableStreamDefaultReader, Response};

/// The largest bundle or file that a browser takes. A page has 4 GiB at most, and needs several copies.
pub(crate) const MAX_FILE_BYTES: usize = 1 << 30;
pub(crate) const TOO_LARGE: &str =
    "it is too large for this browser; open the link in Madake itself";
/// The HTTP status of a server that has too many clients for now.
const BUSY: u16 = 503;
const BUSY_RETRY_INTERVAL: Duration = Duration::from_secs(2);

/// `progress` is told, now and then, how many bytes have come, and of how many. The error is temporary
/// if the server does not have the file, or is out of reach.
pub(crate) async fn download(url: &str, progress: impl Fn(usize, usize)) -> Result<Bytes> {
    let unreachable = |_: JsValue| {
        Error::temporary(
            "its host does not answer; check your connection, or ask a participant for their link",
        )
    };
    let response = loop {
        let request = JsFuture::from(dom::window().fetch_with_str(url));
        let response: Response = request.await.map_err(unreachable)?.unchecked_into();
        if response.status() != BUSY {
            break response;
        }
        gloo_timers::future::sleep(BUSY_RETRY_INTERVAL).await;
    };
    let Some(body) = response.body().filter(|_| response.ok()) else {
        let status = response.status();
        return Err(Error::temporary(format!(
            "its host does not have it (HTTP {status}); ask for a fresh link"
        )));
    };
    let length = response.headers().get("Content-Length").ok().flatten();
    let length: u64 = length.and_then(|text| text.parse().ok()).unwrap_or(0);
    let length = usize::try_from(length).unwrap_or(usize::MAX);

    let reader: ReadableStreamDefaultReader = body.get_reader().unchecked_into();
    let mut bytes = Vec::new();
    let mut has_room = make_room(&mut bytes, length);
    while has_room {
        let step = JsFuture::from(reader.read()).await.map_err(unreachable)?;
        let Ok(chunk) =
            Reflect::get(&step, &"value".into()).and_then(JsCast::dyn_into::<Uint8Array>)
        else {
            return Ok(bytes.into());
        };
        has_room = make_room(&mut bytes, chunk.length() as usize);
        if has_room {
            bytes.extend(chunk.to_vec());
            progress(bytes.len(), length.max(bytes.len()));
        }
    }
    let _cancelled = reader.cancel();
    Err(TOO_LARGE.into())
}

/// Reserves `more` bytes. Running out of memory in any other way would stop the whole page.
fn make_room(bytes: &mut Vec<u8>, more: usize) -> bool {
    bytes.len().saturating_add(more) <= MAX_FILE_BYTES && bytes.try_reserve(more).is_ok()
}

/// Describes a download's progress, as in "1.2 of 3.4 MB".
pub(crate) fn describe_progress(received: usize, total: usize) -> String {
    format!("{:.1} of {:.1} MB", received as f64 / 1e6, total as f64 / 1e6)
}

/// Copies bytes from JavaScript's memory to this module's, if there is room.
pub(crate) fn copy_in(array: &Uint8Array) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if !make_room(&mut bytes, array.length() as usize) {
        return Err(TOO_LARGE.into());
    }
    bytes.resize(array.length() as usize, 0);
    array.copy_to(&mut bytes);
    Ok(bytes)
}
