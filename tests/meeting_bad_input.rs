//! Bad links, bundles and models. Each fault gets one message with its cause and remedy, no code of
//! a refused bundle runs, and a running session goes on.

use crate::support::bundles::rezip;
use crate::support::modules::describe_probe;
use crate::support::platform;
use crate::support::{User, web::Web};
use madake_signing::Library;
use serde_json::json;

/// The URLs of bad bundles, each with two phrases that its error message must contain. The native
/// code in the bundles is a tripwire, which creates the file `sprung` if it ever runs.
fn bad_bundles(author: &User, web: &Web) -> Vec<(String, [&'static str; 2])> {
    let code = author.compile_marker_library();
    let make = |name: &str, rest: &str, library| {
        web.put(&format!("{name}.bar"), &author.make_module(name, rest, library, &code))
    };
    let dependency_table = |name: &str, other: &str| {
        make(
            name,
            &format!("[dependencies]\n'test/{other}' = {{ url = '{other}.bar' }}"),
            describe_probe(),
        )
    };
    let good = author.make_module("good", "", describe_probe(), &code);
    let altered = |entry: &str, edit: fn(&mut Vec<u8>)| {
        web.put(&format!("altered-{entry}"), &rezip(&good, entry, edit))
    };
    let mut flipped = good.clone();
    flipped[good.len() / 2] ^= 1;
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    dependency_table("egg", "hen");
    make("tracker", "local = true", describe_probe());
    vec![
        (format!("http://{closed}/a.bar"), ["Connection refused", "check the link"]),
        (web.url("gone.bar"), ["404", "check the link"]),
        (
            web.respond("cut.bar", "200 OK\r\nContent-Length: 99999", &good[..500]),
            ["cannot download", "check the link"],
        ),
        (
            web.put("portal.bar", b"\n<!DOCTYPE html><title>Sign in</title>"),
            ["a web page", "sign in"],
        ),
        (web.put("half.bar", &good[..good.len() / 2]), ["cut-off", "fresh copy"]),
        (web.put("flipped.bar", &flipped), ["altered", "fresh copy"]),
        (altered("probe.so", |bytes| bytes[4000] ^= 1), ["altered", "fresh copy"]),
        (
            altered("manifest.toml", |bytes| bytes.push(b'\n')),
            ["altered after it was signed", "fresh copy"],
        ),
        (
            altered("signatures", |bytes| bytes[200] ^= 1),
            ["altered after it was signed", "fresh copy"],
        ),
        (
            format!("{}#digest={}", web.put("good.bar", &good), "0".repeat(64)),
            ["not the bundle that its link names", "fresh link"],
        ),
        (dependency_table("orphan", "absent"), ["it needs test/absent", "404"]),
        (
            make("vague", "[dependencies]\n'test/other' = {}", describe_probe()),
            ["it needs test/other", "`url`"],
        ),
        (
            make("newer", "[dependencies]\n'madake/scene' = { version = '2' }", describe_probe()),
            ["madake/scene ^2", "upgrade Madake"],
        ),
        (
            make(
                "nosy",
                "[dependencies]\n'test/good' = { url = 'file:///good.bar' }",
                describe_probe(),
            ),
            ["no http(s) URL", "correct"],
        ),
        (
            make("bossy", "[dependencies]\n'madake/control' = {}", describe_probe()),
            ["madake/control", "only you may start"],
        ),
        (dependency_table("pushy", "tracker"), ["test/tracker", "only you may start"]),
        (dependency_table("hen", "egg"), ["test/hen → test/egg → test/hen", "must break it"]),
        (
            make("future", "", Library { abi: 99, ..describe_probe() }),
            ["module interface 99", "upgrade Madake"],
        ),
        (
            make("foreign", "", Library { target: "sparc-sun-solaris".into(), ..describe_probe() }),
            ["built for sparc-sun-solaris", "ask its author"],
        ),
    ]
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs a C compiler for ELF")]
fn opening_a_bad_link_fails_with_one_line_and_runs_no_code() {
    let author = User::new();
    let victim = User::new();
    let web = Web::start();
    for (url, phrases) in bad_bundles(&author, &web) {
        victim.run(&["open", &url, "--headless", "--untrusted", "once"]).failed_saying(&phrases);
    }
    victim
        .run(&["open", &web.url("good.bar"), "--headless"])
        .failed_saying(&["ignored test/good", "madake trust add"]);
    assert!(!author.path("sprung").exists());
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs a C compiler for ELF")]
fn adding_a_bad_bundle_runs_no_code_and_the_session_goes_on() {
    let author = User::new();
    let user = User::new();
    let web = Web::start();
    user.write_model("jaw.stl", [0.0; 3], 80.0);
    let (mut host, _) = user.host(&["jaw.stl", "--untrusted", "once"]);
    for (url, phrases) in bad_bundles(&author, &web) {
        let error = host.error_of(json!({ "do": "add", "name": "bad", "module": url }));
        assert!(phrases.iter().all(|phrase| error.contains(phrase)), "{url}: {error}");
        assert_ne!(host.expect(json!({ "event": "module", "reason": error }))["state"], "loaded");
    }
    assert!(!author.path("sprung").exists());

    // Approved code does run, which shows that the tripwire works. This bundle's manifest misstates
    // its interface version.
    let error = host.error_of(json!({ "do": "add", "name": "bad", "module": web.url("good.bar") }));
    assert!(error.contains("module interface 99") && author.path("sprung").exists(), "{error}");
    let not_code =
        web.put("text.bar", &author.make_module("text", "", describe_probe(), b"plain text"));
    assert!(
        host.error_of(json!({ "do": "add", "name": "bad", "module": not_code }))
            .contains("does not open")
    );

    assert_eq!(host.tell(json!({ "do": "objects" }))["objects"].as_array().unwrap().len(), 1);
    host.quit();
}

#[test]
fn a_truncated_model_is_not_hosted_or_added() {
    let user = User::new();
    user.write_model("jaw.stl", [0.0; 3], 80.0);
    user.write("cut.stl", &std::fs::read(user.path("jaw.stl")).unwrap()[..200]);
    user.run(&["host", "jaw.stl", "cut.stl", "--headless"]).failed_saying(&[
        "cut.stl",
        "truncated",
        "export it again",
    ]);
    user.write("part.step", b"ISO-10303-21;");
    user.run(&["host", "part.step", "--headless"]).failed_saying(&["part.step", ".stl, .obj"]);

    let (mut host, _) = user.host(&["jaw.stl"]);
    assert!(
        host.error_of(json!({ "do": "add", "name": "cut", "model": "cut.stl" }))
            .contains("truncated")
    );
    host.quit();
}

#[test]
fn a_module_that_panics_leaves_placeholders_and_the_session_goes_on() {
    let (user, colleague) = (User::new(), User::new());
    user.write_model("jaw.stl", [0.0; 3], 80.0);
    user.make_probe("touchy", "");
    let (mut host, link) = user.host(&["jaw.stl"]);
    let mut guest = colleague.join(&link);
    for name in ["first", "second"] {
        host.tell(json!({ "do": "add", "name": name, "module": "touchy.bar" }));
    }
    guest.await_object("first", "state", "live");

    guest.attempt(json!({ "do": "grab", "object": "first" }));
    let failure =
        guest.expect(json!({ "event": "module", "name": "test/touchy", "state": "failed" }));
    assert!(failure["reason"].as_str().unwrap().ends_with("do not touch"), "{failure}");
    guest.await_object("second", "state", "failed");
    guest.await_words("report that to its author");
    assert_eq!(guest.said().matches("do not touch").count(), 1, "{}", guest.said());

    guest.tell(json!({ "do": "place", "object": "jaw", "position": [0, 1, 0] }));
    host.await_object("jaw", "position", json!([0.0, 1.0, 0.0]));
    assert_eq!(host.await_object("first", "held", false)["state"], "live");
    guest.quit();
}

#[test]
fn an_ignored_module_is_a_placeholder_until_it_is_trusted_and_needed_again() {
    let (user, author) = (User::new(), User::new());
    user.write_model("jaw.stl", [0.0; 3], 80.0);
    author.make_drone();
    let (mut host, link) = user.host(&["jaw.stl"]);
    let mut guest = author.join(&link);
    guest.tell(json!({ "do": "add", "name": "drone", "module": "drone.bar" }));
    host.expect(json!({ "event": "module", "name": "example/drone", "state": "refused" }));
    host.await_object("drone", "state", "failed");
    assert!(host.error_of(json!({ "do": "grab", "object": "drone" })).contains("placeholder"));

    user.trust(&author);
    guest.tell(json!({ "do": "add", "name": "escort", "module": "drone.bar" }));
    host.await_object("drone", "state", "live");
    host.quit();
}

#[test]
fn a_damaged_cache_mends_itself() {
    let (surgeon, colleague) = (User::new(), User::new());
    surgeon.write_model("jaw.stl", [0.0; 3], 80.0);
    colleague.trust(&surgeon);
    let (_host, link) = surgeon.host(&["jaw.stl"]);
    colleague.join(&link).quit();
    for folder in ["home/cache/bundles", "home/cache/libraries"] {
        let files = colleague.path(folder).read_dir().unwrap().map(|entry| entry.unwrap().path());
        assert!(files.map(|path| std::fs::write(path, "").unwrap()).count() > 0);
    }
    assert_eq!(colleague.join(&link).object("jaw")["state"], "live");
}

#[test]
fn a_spoilt_copy_does_not_displace_the_bundle_that_a_host_is_serving() {
    let (surgeon, colleague) = (User::new(), User::new());
    // No other test hosts this model, so no other has the same public session.
    surgeon.write_model("served.stl", [0.0; 3], 80.0);
    let (_host, link) = surgeon.host(&["served.stl", "--public"]);
    let served = surgeon.path("home/cache/bundles").read_dir().unwrap().next().unwrap().unwrap();
    let spoilt = Web::start().put(
        "spoilt.bar",
        &rezip(&std::fs::read(served.path()).unwrap(), "signatures", Vec::clear),
    );
    surgeon.run(&["open", &spoilt, "--headless"]).failed_saying(&["altered"]);
    colleague.trust(&surgeon);
    colleague.succeed(&["verify", &link]);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs /dev/zero")]
fn a_dependency_that_is_a_device_is_refused_at_once() {
    let user = User::new();
    user.make_probe("greedy", "[dependencies]\n'test/zero' = { url = '/dev/zero' }");
    user.run(&["open", "greedy.bar", "--headless"]).failed_saying(&["no ordinary file"]);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs limits on a process")]
fn a_model_that_does_not_fit_in_memory_is_refused_and_the_session_goes_on() {
    let user = User::new();
    user.write_large_model("scan.stl", 700);
    let (mut host, _) = user.host_jaw(&[]);
    let status = std::fs::read_to_string(format!("/proc/{}/status", host.process().id())).unwrap();
    let kibibytes: u64 =
        status.split_once("VmData:").unwrap().1.split_whitespace().next().unwrap().parse().unwrap();
    platform::limit_data(host.process(), (kibibytes << 10) + (80 << 20));
    let error = host.error_of(json!({ "do": "add", "name": "scan", "model": "scan.stl" }));
    assert!(error.contains("more memory"), "{error}");
    host.place("jaw", 1.0);
}
