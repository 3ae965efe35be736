//! Downloading bundles over HTTP, with interrupted transfers, proxies, busy servers, gzip and
//! redirects.

use crate::support::bundles::noise;
use crate::support::{FinishedCommand, User, systems::Lan, web::Web};
use std::io::{BufRead, BufReader, Read, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{net::TcpListener, process::Command};

/// A signed session of 400 kB, and a user who trusts its author.
fn session() -> (Vec<u8>, User) {
    let (author, user) = (User::new(), User::new());
    author.write("rounds/scan.bin", noise(400_000));
    let rest =
        "[pack]\ninclude = ['scan.bin']\n[[objects]]\nname = 'cube'\nmodule = 'madake/rigid'";
    user.trust(&author);
    (author.read(&author.make_data("ward/rounds", "1.0.0", rest)), user)
}

fn open(user: &User, url: &str) -> FinishedCommand {
    user.run(&["open", url, "--headless", "--for", "0s"])
}

/// Serves `bundle` with support for range requests, and cuts each response off after `most` bytes.
/// Returns the log of the offsets at which requests started.
fn serve_in_pieces(web: &Web, bundle: &[u8], most: usize) -> Arc<Mutex<Vec<usize>>> {
    let bundle = bundle.to_vec();
    let starts = Arc::<Mutex<Vec<_>>>::default();
    let notes = starts.clone();
    web.handle("a.bar", move |request, stream| {
        let range = request.iter().find_map(|line| {
            line.strip_prefix("range: bytes=")?.trim_end_matches('-').parse().ok()
        });
        let rest = &bundle[range.unwrap_or(0)..];
        let status = if range.is_some() { 206 } else { 200 };
        notes.lock().unwrap().push(range.unwrap_or(0));
        write!(stream, "HTTP/1.0 {status} OK\r\nContent-Length: {}\r\n\r\n", rest.len())?;
        stream.write_all(&rest[..most.min(rest.len())])
    });
    starts
}

#[test]
fn a_download_resumes_where_it_broke_off_also_in_a_later_run() {
    let (bundle, user) = session();
    let web = Web::start();
    let starts = serve_in_pieces(&web, &bundle, 50_000);
    open(&user, &web.url("a.bar")).failed_saying(&["cannot download"]);
    open(&user, &web.url("a.bar")).success();
    assert_eq!(*starts.lock().unwrap(), Vec::from_iter((0..=400_000).step_by(50_000)));
}

#[test]
fn the_start_of_another_file_does_not_block_the_retry() {
    let (bundle, user) = session();
    let web = Web::start();
    serve_in_pieces(&web, &[b"PK", &noise(400_000)[..]].concat(), 1000);
    open(&user, &web.url("a.bar")).failed_saying(&["cannot download"]);
    let starts = serve_in_pieces(&web, &bundle, usize::MAX);
    open(&user, &web.url("a.bar")).success();
    assert_eq!(*starts.lock().unwrap(), [1000, 0]);
}

#[test]
fn a_slow_download_shows_its_progress() {
    let (bundle, user) = session();
    let web = Web::start();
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
    let (bundle, user) = session();
    let proxy = Web::start();
    let url = "http://modules.invalid/a.bar";
    proxy.put(url, &bundle);
    let mut verify = user.command(&["verify", url]);
    FinishedCommand::of(
        verify.env_remove("http_proxy").env("HTTP_PROXY", proxy.url("")).env("NO_PROXY", ""),
    )
    .success();
}

#[test]
fn plain_http_needs_no_certificates() {
    let (bundle, user) = session();
    let web = Web::start();
    let mut verify = user.command(&["verify", &web.put("a.bar", &bundle)]);
    FinishedCommand::of(
        verify.env("SSL_CERT_FILE", user.path("none")).env("SSL_CERT_DIR", user.path("none")),
    )
    .success();
}

#[test]
fn what_is_cached_opens_offline_until_the_cache_is_cleaned() {
    let (bundle, user) = session();
    let web = Web::start();
    let url = web.put("a.bar", &bundle);
    open(&user, &url).success();
    web.clear();
    open(&user, &url).success();
    assert!(user.succeed(&["cache", "list"]).contains("ward/rounds 1.0.0"));

    user.succeed(&["cache", "clean"]);
    open(&user, &url).failed_saying(&["404"]);
    user.succeed(&["verify", &web.put("a.bar", &bundle)]);
}

/// A command whose environment has `variable` set to `proxy`, and no other proxy variable.
fn command_with_proxy(user: &User, variable: &str, proxy: &str, arguments: &[&str]) -> Command {
    let mut command = user.command(arguments);
    for name in ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"] {
        command.env_remove(name).env_remove(name.to_lowercase());
    }
    command.env(variable, proxy);
    command
}

#[test]
fn an_error_names_the_proxy_and_not_its_password() {
    let user = User::new();
    let proxy = Web::start();
    let url = "http://192.0.2.1/a.bar";
    proxy.respond(url, "403 Forbidden", b"");
    let with_login = proxy.url("").replace("://", "://ada:hunter2@");
    let ran = FinishedCommand::of(&mut command_with_proxy(
        &user,
        "HTTP_PROXY",
        &with_login,
        &["verify", url],
    ));
    ran.failed_saying(&["403", &format!("proxy {}", proxy.url("")), "NO_PROXY"]);
    assert!(!ran.stderr.contains("hunter2"), "{}", ran.stderr);
}

#[test]
fn a_socks_proxy_is_used() {
    let (bundle, user) = session();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let proxy = format!("socks5://{}", listener.local_addr().unwrap());
    // This SOCKS proxy answers the HTTP request itself, in place of the server.
    let serving = std::thread::spawn(move || {
        let mut stream = listener.accept()?.0;
        let mut greeting = [0; 3];
        let mut request = [0; 10];
        stream.read_exact(&mut greeting)?;
        stream.write_all(&[5, 0])?;
        stream.read_exact(&mut request)?;
        stream.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0])?;
        BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
        stream.write_all(&[b"HTTP/1.0 200 OK\r\n\r\n", &bundle[..]].concat()).map(|()| request)
    });
    FinishedCommand::of(&mut command_with_proxy(
        &user,
        "ALL_PROXY",
        &proxy,
        &["verify", "http://192.0.2.1/a.bar"],
    ))
    .success();
    assert_eq!(serving.join().unwrap().unwrap()[4..], [192, 0, 2, 1, 0, 80]);
}

#[test]
#[ignore = "needs root and iproute2, for network namespaces"]
fn the_local_network_is_reached_past_a_proxy_or_else_through_it() {
    let lan = Lan::of(2, "proxy");
    let surgeon = lan.user(0);
    let colleague = lan.user(1);
    surgeon.write_model("jaw.stl", [0.0; 3], 80.0);
    colleague.trust(&surgeon);
    let (mut host, link) = surgeon.host(&["jaw.stl", "--lan"]);
    let proxy = lan.within(1, Web::start);
    proxy.respond(link.split('#').next().unwrap(), "403 Forbidden", b"");
    let run = |arguments: &[&str]| {
        FinishedCommand::of(&mut command_with_proxy(
            &colleague,
            "HTTP_PROXY",
            &proxy.url(""),
            arguments,
        ))
        .success()
    };
    run(&["open", &link, "--headless", "--for", "1s"]);
    host.expect(serde_json::json!({ "event": "peer", "state": "joined" }));

    let beyond = "http://10.99.0.1/a.bar";
    proxy.put(beyond, &surgeon.read(&surgeon.make_data("acme/tool", "1.0.0", "")));
    run(&["verify", beyond]);
}

#[test]
fn a_busy_server_is_asked_again_when_it_says_unless_that_is_too_long() {
    let (bundle, user) = session();
    let web = Web::start();
    let times = Arc::<Mutex<Vec<Instant>>>::default();
    let notes = times.clone();
    let url = web.handle("a.bar", move |_, stream| {
        let mut notes = notes.lock().unwrap();
        notes.push(Instant::now());
        match notes.len() {
            1 => stream.write_all(b"HTTP/1.0 429 Too Many Requests\r\nRetry-After: 2\r\n\r\n"),
            2 => stream.write_all(
                b"HTTP/1.0 503 Busy\r\nRetry-After: Thu, 01 Jan 2015 00:00:00 GMT\r\n\r\n",
            ),
            _ => stream.write_all(&[b"HTTP/1.0 200 OK\r\n\r\n", &bundle[..]].concat()),
        }
    });
    open(&user, &url).success();
    let times = times.lock().unwrap();
    assert!(times.len() == 3 && times[1] - times[0] >= Duration::from_secs(2), "{times:?}");

    let url = web.respond("b.bar", "503 Busy\r\nRetry-After: 3600", b"");
    open(&user, &url).failed_saying(&["503", "try again in 3600 s"]);
}

#[test]
fn a_server_that_hangs_up_before_it_answers_is_asked_once_more() {
    let (bundle, user) = session();
    let web = Web::start();
    let has_hung_up = Mutex::new(false);
    let url = web.handle("a.bar", move |_, stream| {
        if std::mem::replace(&mut *has_hung_up.lock().unwrap(), true) {
            stream.write_all(&[b"HTTP/1.0 200 OK\r\n\r\n", &bundle[..]].concat())?;
        }
        Ok(())
    });
    open(&user, &url).success();
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(bytes).unwrap();
    packer.finish().unwrap()
}

#[test]
fn a_server_may_gzip_unasked_and_such_a_download_starts_again_after_a_break() {
    let (bundle, user) = session();
    let web = Web::start();
    let body = gzip(&bundle);
    let is_first = AtomicBool::new(true);
    let url = web.handle("a.bar", move |request, stream| {
        let range = request.iter().find_map(|line| {
            line.strip_prefix("range: bytes=")?.trim_end_matches('-').parse().ok()
        });
        let status = if range.is_some() { 206 } else { 200 };
        let rest = &body[range.unwrap_or(0)..];
        let length = rest.len();
        write!(
            stream,
            "HTTP/1.0 {status} OK\r\nContent-Encoding: gzip\r\nContent-Length: {length}\r\n\r\n"
        )?;
        stream.write_all(if is_first.swap(false, Ordering::SeqCst) {
            &rest[..200_000]
        } else {
            rest
        })
    });
    open(&user, &url).failed_saying(&["cannot download"]);
    open(&user, &url).success();
}

#[test]
fn a_registrys_bundles_are_found_whether_or_not_they_have_moved_with_its_index() {
    let author = User::new();
    let web = Web::start();
    author.release("acme/tool", "1.0.0", "");
    web.mirror("new", &author.path("registry"));
    web.mirror("stayed", &author.path("registry"));
    web.respond(
        "blob",
        "200 OK\r\nContent-Encoding: gzip",
        &gzip(&author.read("registry/index.txt")),
    );
    web.respond("old/index.txt", "301 Moved\r\nLocation: /new/index.txt", b"");
    web.respond("stayed/index.txt", "302 Found\r\nLocation: /blob", b"");
    for (named, pinned) in [("old", "new"), ("stayed", "stayed")] {
        let user = User::new();
        user.try_session(&web.url(named), &[("acme/tool", "1")]).success();
        let pin = &user.report(&["inspect", "session.bar"])["manifest"]["pins"]["acme/tool"];
        assert_eq!(pin["url"], web.url(&format!("{pinned}/acme/tool/1.0.0.bar")));
    }
}
