//! Confidentiality of a patient's model, a link's key and a server's password.

use crate::support::participant::Participant;
use crate::support::platform;
use crate::support::secrets::{contains, key_in};
use crate::support::web::{Web, get};
use crate::support::{User, WAIT_TIMEOUT, eventually, guests::greeter};
use serde_json::json;
use std::io::{Read, Write};
use std::sync::{Arc, Mutex, mpsc};

const CUBE: &str = "[[objects]]\nname = 'cube'\nmodule = 'madake/rigid'\n";
const PASSWORD: &str = "hunter2";
/// The HTTP Basic authentication header for `ada:hunter2`.
const AUTHORIZATION: &str = "authorization: Basic YWRhOmh1bnRlcjI=";

fn is_listed(user: &User, name: &str) -> bool {
    user.report(&["sessions"]).to_string().contains(name)
}

fn with_login(url: &str) -> String {
    url.replace("://", &format!("://ada:{PASSWORD}@"))
}

/// Serves files only to requests that carry the password.
#[derive(Default)]
struct PasswordServer {
    /// The paths that have been requested with the right password.
    admitted: Arc<Mutex<Vec<String>>>,
}

impl PasswordServer {
    fn put(&self, web: &Web, name: &str, body: Vec<u8>) -> String {
        let admitted = self.admitted.clone();
        let path = name.to_owned();
        web.handle(name, move |request, stream| {
            if !request.iter().any(|line| line == AUTHORIZATION) {
                return stream.write_all(b"HTTP/1.0 401 Unauthorized\r\n\r\n");
            }
            admitted.lock().unwrap().push(path.clone());
            stream.write_all(&[b"HTTP/1.0 200 OK\r\n\r\n", &body[..]].concat())
        })
    }

    fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.admitted.lock().unwrap())
    }
}

fn manifest_of(bundle: &[u8]) -> String {
    let mut archive = zip::ZipArchive::new(std::io::Cursor::new(bundle)).unwrap();
    let mut text = String::new();
    archive.by_name("manifest.toml").unwrap().read_to_string(&mut text).unwrap();
    text
}

fn object_from(name: &str, source: &str) -> String {
    format!("[[objects]]\nname = '{name}'\nmodule = 'test/{name}'\nfrom = {{ {source} }}\n")
}

#[test]
fn a_saved_session_that_is_opened_and_shared_stays_private() {
    let [surgeon, colleague] = [(); 2].map(|()| User::new());
    let name = format!("patient-{}", std::process::id());
    let model = format!("{name}.stl");
    surgeon.write_model(&model, [0.0; 3], 80.0);
    let (mut host, _) = surgeon.host(&[&model]);
    host.tell(json!({ "do": "save", "path": "plan.bar" }));
    host.quit();

    let mut reopened = surgeon.join("plan.bar");
    let link = reopened.share();
    let mut guest = colleague.join(&link);
    guest.await_live(&[&name]);
    guest.await_object(&name, "owner", reopened.id());
    for link in [link, guest.share()] {
        let served = get(&link, "*/*");
        assert!(contains(&served, "MADAKE-SEALED") && !contains(&served, &model), "{link}");
    }
    assert!(!is_listed(&colleague, &name));
}

#[test]
fn a_link_that_merely_lacks_a_key_is_not_announced() {
    let [author, reader] = [(); 2].map(|()| User::new());
    let web = Web::start();
    let name = format!("ward/rounds-{}", std::process::id());
    let url = web.put("a.bar", &author.read(&author.make_data(&name, "1.0.0", CUBE)));
    let mut first = reader.join(&url);
    let _second = author.join(&first.share());
    first.expect(json!({ "event": "peer", "state": "joined" }));
    assert!(!is_listed(&reader, &name));
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs a pseudo-terminal")]
fn a_modules_password_goes_to_its_server_from_whoever_typed_it_and_nowhere_else() {
    let [surgeon, colleague, sceptic] = [(); 3].map(|()| User::new());
    let web = Web::start();
    let server = PasswordServer::default();
    let url =
        server.put(&web, "tool.bar", surgeon.read(&surgeon.make_guest("tool", greeter("hi"))));
    surgeon.write_model("jaw.stl", [0.0; 3], 80.0);
    let (mut host, link) = surgeon.host(&["jaw.stl", "--untrusted", "once"]);
    host.tell(json!({ "do": "add", "name": "tool", "module": with_login(&url) }));
    assert_eq!(server.take(), ["tool.bar"]);

    let mut guest = colleague.join(&link);
    guest.await_live(&["tool"]);
    sceptic.trust(&surgeon);
    let mut careful = sceptic.start_in_terminal(&["open", &link]);
    careful.await_words("[i]gnore?");
    assert_eq!(server.take(), [""; 0], "the others get it from the host");

    let missing = with_login(&web.url("missing.bar"));
    host.type_line(json!({ "do": "add", "name": "other", "module": missing }));
    let mut told = host.expect(json!({ "reply": "add", "ok": false })).to_string();
    told += &host.expect(json!({ "event": "module", "state": "failed" })).to_string();
    careful.type_line("i");
    for (user, participant) in [(&surgeon, &mut host), (&colleague, &mut guest)] {
        participant.tell(json!({ "do": "save", "path": "saved.bar" }));
        told += &(manifest_of(&user.read("saved.bar")) + &participant.said());
    }
    told += &careful.said();
    assert!(!told.contains(PASSWORD), "{told}");
}

#[test]
fn a_password_follows_a_redirect_within_its_server_and_to_no_other() {
    let user = User::new();
    let [web, other] = [(); 2].map(|()| Web::start());
    let server = PasswordServer::default();
    let bundle = user.read(&user.make_data("acme/tool", "1.0.0", ""));
    let redirect = |target: String| {
        let url = web.respond("latest.bar", &format!("302 Found\r\nLocation: {target}"), b"");
        user.run(&["verify", &with_login(&url)])
    };
    redirect(server.put(&web, "a.bar", bundle.clone())).success();
    let refused = redirect(server.put(&other, "b.bar", bundle));
    refused.failed_saying(&["401", "user name and password"]);
    assert!(server.take() == ["a.bar"] && !refused.stderr.contains(PASSWORD), "{}", refused.stderr);
}

#[test]
fn a_session_packed_from_a_guarded_registry_has_its_modules_and_not_the_password() {
    let [author, reader] = [(); 2].map(|()| User::new());
    let web = Web::start();
    let server = PasswordServer::default();
    author.succeed(&["sign", &author.make_guest("tool", greeter("hi"))]);
    author.succeed(&["publish", "tool.bar", "--to", "registry"]);
    for path in ["registry/index.txt", "registry/test/tool/1.0.0.bar"] {
        server.put(&web, path, author.read(path));
    }
    let source = format!("registry = '{}'", with_login(&web.url("registry")));
    let session =
        author.read(&author.make_data("ward/rounds", "1.0.0", &object_from("tool", &source)));
    assert!(!manifest_of(&session).contains(PASSWORD), "{}", manifest_of(&session));

    reader.write("rounds.bar", session);
    reader.join("rounds.bar").await_live(&["tool"]);
}

#[test]
fn a_session_packed_whole_holds_no_token_of_a_modules_url() {
    let author = User::new();
    let web = Web::start();
    author.succeed(&["sign", &author.make_guest("greeter", greeter("hi"))]);
    let url = web.put("greeter.bar?token=hunter2", &author.read("greeter.bar"));
    let object = object_from("greeter", &format!("url = '{url}'"));
    let session =
        author.make_data("ward/rounds", "1.0.0", &format!("[pack]\ninclude = ['.']\n{object}"));
    let manifest = manifest_of(&author.read(&session));
    assert!(!manifest.contains("hunter2") && !manifest.contains("madake.toml"), "{manifest}");
    web.clear();
    User::new().join(&author.path(&session).to_string_lossy()).await_live(&["greeter"]);
}

#[test]
fn a_sessions_password_serves_its_own_modules_and_none_that_a_member_names() {
    let [author, reader] = [(); 2].map(|()| User::new());
    let web = Web::start();
    let server = PasswordServer::default();
    let [tool, secret] =
        ["tool", "secret"].map(|name| author.read(&author.make_guest(name, greeter(name))));
    let listed = object_from("tool", &format!("url = '{}'", web.put("tool.bar", &tool)));
    let session = author.read(&author.make_data("ward/rounds", "1.0.0", &listed));
    server.put(&web, "tool.bar", tool);
    let mut first = reader.join(&with_login(&server.put(&web, "rounds.bar", session)));
    first.await_live(&["tool"]);
    assert_eq!(server.take(), ["rounds.bar", "tool.bar"]);

    // The member caches the bundle while its URL still needs no password.
    let url = web.put("secret.bar", &secret);
    let mut member = author.join(&first.share());
    author.make_data("ward/other", "1.0.0", &object_from("secret", &format!("url = '{url}'")));
    server.put(&web, "secret.bar", secret);
    member.tell(json!({ "do": "add", "name": "secret", "module": url }));
    first.await_live(&["secret"]);
    assert_eq!(server.take(), [""; 0]);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs file modes")]
fn publishing_and_following_with_a_password_show_it_to_nobody() {
    let user = User::new();
    let web = Web::start();
    let server = PasswordServer::default();
    let (_registry, url) = user.serve_registry();
    let bundle = user.make_data("acme/tool", "1.0.0", "");
    let mut told = user.succeed(&["publish", &bundle, "--to", &with_login(&url)]);

    user.succeed(&["trust", "revoke", "--list", "revoked.txt"]);
    let list = server.put(&web, "revoked.txt", user.read("revoked.txt"));
    told += &user.succeed(&["trust", "follow", &with_login(&list)]);
    user.succeed(&["verify", &bundle]);
    assert_eq!(server.take().len(), 2, "the list is renewed with its password");
    for command in ["list", "export"] {
        told +=
            &(user.succeed(&["trust", command]) + &user.report(&["trust", command]).to_string());
    }
    assert!(!told.contains(PASSWORD), "{told}");
    assert_eq!(platform::mode(&user.path("home/trust.toml")) & 0o077, 0);
    user.succeed(&["trust", "remove", &list]);
    assert_eq!(user.succeed(&["trust", "list"]), "");
}

fn arguments_of(process: impl std::fmt::Display) -> String {
    std::fs::read_to_string(format!("/proc/{process}/cmdline")).unwrap()
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs /proc")]
fn no_command_keeps_a_key_or_a_password_among_its_arguments() {
    let user = User::new();
    let web = Web::start();
    let (ask, asked) = mpsc::channel();
    let url = web.handle("a.bar", move |request, stream| {
        ask.send((request.to_vec(), stream.try_clone()?)).map_err(std::io::Error::other)
    });
    let key = "A".repeat(43);
    let link = format!("{}#key={key}", with_login(&url));
    let for_browser = format!("madake:{link}");
    let as_option = format!("--session={link}");
    user.write_model("jaw.stl", [0.0; 3], 80.0);
    for line in [
        &["open", &link, "--headless"][..],
        &["open", "--headless", "--", &for_browser],
        &["bots", &link],
        &["sessions", "--session", &link],
        &["sessions", &as_option],
        &["verify", &link],
        &["inspect", &link],
        &["host", "jaw.stl", "--headless", "--with", &with_login(&url)],
    ] {
        let running = Participant::piped(&mut user.command(line));
        let (request, _unanswered) = asked.recv_timeout(WAIT_TIMEOUT).unwrap();
        let shown = arguments_of(running.process().id());
        assert!(
            shown.contains(line[0]) && !shown.contains(&key) && !shown.contains(PASSWORD),
            "{shown}"
        );
        assert!(request.iter().any(|header| header == AUTHORIZATION), "{line:?}");
        drop(running);
    }
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs /proc")]
fn the_demos_guest_has_no_key_among_its_arguments() {
    let user = User::new();
    let mut demo = user.start(&["demo", "--for", "90s"]);
    let link = demo.link();
    demo.expect(json!({ "event": "peer", "state": "joined" }));
    let threads = std::fs::read_dir(format!("/proc/{}/task", demo.process().id()));
    let children = threads
        .unwrap()
        .flatten()
        .flat_map(|thread| std::fs::read_to_string(thread.path().join("children")));
    let shown = String::from_iter(String::from_iter(children).split_whitespace().map(arguments_of));
    demo.quit();
    let key = key_in(&link);
    assert!(shown.contains("open") && !shown.contains(key), "{shown}");
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs a Unix shell")]
fn a_link_comes_from_a_file_or_a_pipe() {
    let [surgeon, colleague] = [(); 2].map(|()| User::new());
    surgeon.write_model("jaw.stl", [0.0; 3], 80.0);
    let (mut host, link) = surgeon.host(&["jaw.stl"]);
    colleague.trust(&surgeon);
    colleague.write("link.txt", format!("\u{feff}{link}\r\n"));
    colleague.succeed(&["verify", "link.txt"]);
    colleague.join("link.txt").await_live(&["jaw"]);
    let mut driven = colleague.start(&["open", "/dev/stdin"]);
    driven.type_line(&link);
    driven.await_live(&["jaw"]);

    let madake = env!("CARGO_BIN_EXE_madake");
    assert!(
        colleague
            .shell(&format!("'{madake}' inspect /dev/stdin < <(cat link.txt)"))
            .contains("jaw.stl")
    );
    let line = format!("exec '{madake}' bots <(cat link.txt) --count 2 --json");
    let _bots = Participant::piped(&mut colleague.program("bash", &["-c", &line]));
    host.expect(json!({ "event": "peer", "name": "bot 1", "state": "joined" }));
}

#[test]
fn knowing_a_digest_gets_nobody_a_bundle_from_anothers_cache() {
    let [surgeon, intruder] = [(); 2].map(|()| User::new());
    let web = Web::start();
    surgeon.succeed(&["sign", &surgeon.make_guest("secret", greeter("hi"))]);
    let bundle = surgeon.read("secret.bar");
    let own = object_from("secret", &format!("url = '{}'", web.put("intranet.bar", &bundle)));
    surgeon.make_data("ward/own", "1.0.0", &own);

    // The intruder makes a session that names the bundle's digest, and then keeps nothing else of
    // the bundle.
    let bait = object_from("secret", &format!("url = '{}'", web.put("bait.bar", &bundle)));
    let session = intruder.make_data("other/bait", "1.0.0", &bait);
    intruder.succeed(&["cache", "clean"]);
    web.clear();
    let (_host, link) = intruder.host(&[&session, "--untrusted", "once"]);
    let mut guest = surgeon.join(&link);
    let state = eventually("the guest has looked for it", || {
        Some(guest.object("secret")["state"].clone()).filter(|state| state != "waiting")
    });
    assert_eq!(state, "failed");
    guest.tell(json!({ "do": "save", "path": "saved.bar" }));
    assert!(!manifest_of(&surgeon.read("saved.bar")).contains("bundles/"));
    surgeon.join("own.bar").await_live(&["secret"]);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs file modes")]
fn other_users_cannot_look_into_the_cache_even_if_it_was_open_before() {
    let user = User::new();
    user.write_model("jaw.stl", [0.0; 3], 80.0);
    user.shell("mkdir -p -m 755 home/cache");
    user.succeed(&["host", "jaw.stl", "--headless", "--for", "0s"]);
    assert_eq!(platform::mode(&user.path("home/cache")), 0o700);
}
