//! A participant fetches bundles over a network as it really is.

use crate::support::bundles::noise;
use crate::support::{Ran, User, web::Web};
use std::io::Write;
use std::sync::{Arc, Mutex};

/// A signed session of 400 kB, and a user who trusts its author.
fn session() -> (Vec<u8>, User) {
    let (author, user) = (User::new(), User::new());
    author.write("rounds/scan.bin", noise(400_000));
    let rest =
        "[pack]\ninclude = ['scan.bin']\n[[objects]]\nname = 'cube'\nmodule = 'madake/rigid'";
    user.trust(&author);
    (author.read(&author.make_data("ward/rounds", "1.0.0", rest)), user)
}

fn open(user: &User, url: &str) -> Ran {
    user.run(&["open", url, "--headless", "--for", "0s"])
}

/// Serves `bundle` by ranges, breaking off after `most` bytes. Notes where each request began.
fn serve_in_pieces(web: &Web, bundle: &[u8], most: usize) -> Arc<Mutex<Vec<usize>>> {
    let (bundle, starts) = (bundle.to_vec(), Arc::<Mutex<Vec<_>>>::default());
    let notes = starts.clone();
    web.handle("a.bar", move |request, stream| {
        let range = request.iter().find_map(|line| {
            line.strip_prefix("range: bytes=")?.trim_end_matches('-').parse().ok()
        });
        let (rest, status) =
            (&bundle[range.unwrap_or(0)..], if range.is_some() { 206 } else { 200 });
        notes.lock().unwrap().push(range.unwrap_or(0));
        write!(stream, "HTTP/1.0 {status} OK\r\nContent-Length: {}\r\n\r\n", rest.len())?;
        stream.write_all(&rest[..most.min(rest.len())])
    });
    starts
}

#[test]
fn a_download_resumes_where_it_broke_off_also_in_a_later_run() {
    let ((bundle, user), web) = (session(), Web::start());
    let starts = serve_in_pieces(&web, &bundle, 50_000);
    open(&user, &web.url("a.bar")).failed_saying(&["cannot download"]);
    open(&user, &web.url("a.bar")).success();
    assert_eq!(*starts.lock().unwrap(), Vec::from_iter((0..=400_000).step_by(50_000)));
}

#[test]
fn the_start_of_another_file_does_not_block_the_retry() {
    let ((bundle, user), web) = (session(), Web::start());
    serve_in_pieces(&web, &[b"PK", &noise(400_000)[..]].concat(), 1000);
    open(&user, &web.url("a.bar")).failed_saying(&["cannot download"]);
    let starts = serve_in_pieces(&web, &bundle, usize::MAX);
    open(&user, &web.url("a.bar")).success();
    assert_eq!(*starts.lock().unwrap(), [1000, 0]);
}

#[test]
fn a_slow_download_shows_its_progress() {
    let ((bundle, user), web) = (session(), Web::start());
    let (go_on, told) = std::sync::mpsc::channel::<()>();
    let told = Mutex::new(told);
    let url = web.handle("a.bar", move |_, stream| {
        write!(stream, "HTTP/1.0 200 OK\r\nContent-Length: {}\r\n\r\n", bundle.len())?;
        bundle.chunks(1000).try_for_each(|piece| {
            let _ = told.lock().unwrap().recv_timeout(std::time::Duration::from_millis(200));
            stream.write_all(piece)
        })
    });
    let mut guest = user.start(&["open", &url]);
    guest.await_words("of 0.4 MB");
    drop(go_on);
    guest.expect(serde_json::json!({ "event": "joined" }));
}

#[test]
fn a_proxy_is_used() {
    let ((bundle, user), proxy) = (session(), Web::start());
    let url = "http://modules.invalid/a.bar";
    proxy.put(url, &bundle);
    let mut verify = user.command(&["verify", url]);
    Ran::of(verify.env("HTTP_PROXY", proxy.url("")).env("NO_PROXY", "").env_remove("http_proxy"))
        .success();
}

#[test]
fn plain_http_needs_no_certificates() {
    let ((bundle, user), web) = (session(), Web::start());
    let mut verify = user.command(&["verify", &web.put("a.bar", &bundle)]);
    Ran::of(verify.env("SSL_CERT_FILE", user.path("none")).env("SSL_CERT_DIR", user.path("none")))
        .success();
}

#[test]
fn what_is_cached_opens_offline_until_the_cache_is_cleaned() {
    let ((bundle, user), web) = (session(), Web::start());
    let url = web.put("a.bar", &bundle);
    open(&user, &url).success();
    web.clear();
    open(&user, &url).success();
    assert!(user.succeed(&["cache", "list"]).contains("ward/rounds 1.0.0"));

    user.succeed(&["cache", "clean"]);
    open(&user, &url).failed_saying(&["404"]);
    user.succeed(&["verify", &web.put("a.bar", &bundle)]);
}
