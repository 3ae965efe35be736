//! Crash safety: a kill, a full disk or eight concurrent runs damage neither the cache, the trust
//! store nor a registry.

use crate::support::bundles::noise;
use crate::support::{User, web::Web};
use std::process::Stdio;
use std::time::Instant;

/// Packs and signs `scan.bar`, a session that holds `size` bytes of noise.
fn make_scan(author: &User, version: &str, size: usize) {
    author.write("scan/scan.bin", noise(size));
    let rest =
        "[pack]\ninclude = ['scan.bin']\n[[objects]]\nname = 'cube'\nmodule = 'madake/rigid'";
    author.make_data("acme/scan", version, rest);
}

/// Asserts that each release in the registry's index exists and is intact, and returns the number
/// of releases.
fn count_releases(author: &User, registry: &str) -> usize {
    use madake_signing::Document;
    let index =
        madake_registry::Index::read(&author.read(&format!("{registry}/index.txt"))).unwrap().value;
    for release in &index.releases {
        author.succeed(&[
            "verify",
            &format!("{registry}/{}#digest={}", release.path(), release.digest),
        ]);
    }
    index.releases.len()
}

#[test]
fn eight_runs_at_once_all_succeed() {
    let (author, user) = (User::new(), User::new());
    make_scan(&author, "1.0.0", 2 << 20);
    let url = Web::start().put("scan.bar", &author.read("scan.bar"));
    user.trust(&author);
    std::thread::scope(|threads| {
        for nth in 0..8 {
            let author = &author;
            let user = &user;
            let url = &url;
            threads.spawn(move || author.release(&format!("acme/tool-{nth}"), "1.0.0", ""));
            threads.spawn(move || {
                user.succeed(&["trust", "add", "other.pub", "--for", &format!("owner-{nth}")])
            });
            threads.spawn(move || user.succeed(&["open", url, "--headless", "--for", "0s"]));
        }
    });
    assert_eq!(count_releases(&author, "registry"), 8);
    assert_eq!(user.succeed(&["trust", "list"]).lines().count(), 9);
    assert_eq!(user.report(&["cache", "list"])["bundles"].as_array().unwrap().len(), 1);
}

#[test]
fn a_run_that_is_killed_at_any_moment_leaves_the_next_one_working() {
    let author = User::new();
    let web = Web::start();
    make_scan(&author, "1.0.0", 4 << 20);
    author.succeed(&["publish", "scan.bar", "--to", "registry"]);
    author.learn_key("own", &author);
    let url = web.put("scan.bar", &author.read("scan.bar"));
    let commands: [&[&str]; 4] = [
        &["publish", "scan.bar", "--to", "registry"],
        &["sign", "scan.bar"],
        &["trust", "add", "own.pub"],
        &["open", &url, "--headless", "--for", "0s"],
    ];
    for arguments in commands {
        let began = Instant::now();
        author.succeed(arguments);
        let whole = began.elapsed();
        // Spread the kills over the time that the command takes on this machine.
        for tenths in 1..10 {
            author.succeed(&["cache", "clean"]);
            let mut child = author
                .command(arguments)
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .unwrap();
            std::thread::sleep(whole * tenths / 10);
            child.kill().and_then(|()| child.wait()).unwrap();
            assert_eq!(count_releases(&author, "registry"), 1);
            author.succeed(arguments);
        }
    }
}

#[test]
#[ignore = "needs root, to mount a small disk"]
fn a_full_disk_is_an_error_and_loses_nothing() {
    let (author, other) = (User::new(), User::new());
    author.learn_key("other", &other);
    make_scan(&author, "1.0.0", 1 << 20);
    let url = Web::start().put("scan.bar", &author.read("scan.bar"));
    author.make_data("acme/tool", "1.0.0", "");
    let said = author.shell(&format!(
        r#"mkdir disk; unshare --mount bash -ec '
            mount -t tmpfs -o size=8m none disk; cp -r home disk; export MADAKE_HOME=disk/home
            madake="{}"
            "$madake" publish tool.bar --to disk/registry; "$madake" trust add other.pub --for acme
            cat /dev/zero > disk/filler 2> /dev/null || true
            for line in "publish scan.bar --to disk/registry" "trust add other.pub" "open {url} --headless"; do
                "$madake" $line 2>&1 && exit 1
            done
            rm disk/filler
            "$madake" verify {url}; "$madake" trust list; cp -r disk/registry .'"#,
        env!("CARGO_BIN_EXE_madake")
    ));
    assert_eq!(said.matches("No space left").count(), 3, "{said}");
    assert!(
        !said.contains("check the link") && said.lines().last().unwrap().contains("for acme/*"),
        "{said}"
    );
    assert_eq!(count_releases(&author, "registry"), 1);
}
