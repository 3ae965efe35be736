//! Defences against a hostile registry, server or archive. `docs/security.md` refers to these tests
//! by name.

use crate::support::bundles::{dependency_table, noise};
use crate::support::{FinishedCommand, User, web::Web};
use std::io::{Cursor, Write};
use zip::{ZipWriter, write::SimpleFileOptions};

type Writer = ZipWriter<Cursor<Vec<u8>>>;

/// A mirrored registry with `acme/tool` 1.0.0 and 1.1.0, and a user who has already fetched its
/// index.
struct MirroredRegistry {
    author: User,
    user: User,
    web: Web,
    /// The registry's index from before 1.1.0 was published.
    old_index: Vec<u8>,
}

impl MirroredRegistry {
    fn new() -> Self {
        let author = User::new();
        let user = User::new();
        let web = Web::start();
        author.release("acme/tool", "1.0.0", "");
        let old_index = author.read("registry/index.txt");
        author.release("acme/tool", "1.1.0", "");
        user.trust(&author);
        let mirrored = Self { author, user, web, old_index };
        mirrored.copy_from(&mirrored.author);
        mirrored.choose("=1.0.0").success();
        mirrored
    }

    fn copy_from(&self, keeper: &User) {
        self.web.mirror("registry", &keeper.path("registry"));
    }

    fn choose(&self, range: &str) -> FinishedCommand {
        self.user.try_session(&self.web.url("registry"), &[("acme/tool", range)])
    }

    fn open(&self) -> FinishedCommand {
        self.user.run(&["open", "session.bar", "--headless", "--for", "0s"])
    }
}

#[test]
fn an_older_index_is_refused() {
    let scene = MirroredRegistry::new();
    scene.web.put("registry/index.txt", &scene.old_index);
    scene.choose("1").failed_saying(&["number 1, and number 2 has been seen before"]);
}

#[test]
fn an_expired_index_is_refused_but_what_is_pinned_still_opens() {
    let scene = MirroredRegistry::new();
    scene.author.succeed(&["registry", "refresh", "registry", "--expires", "2020-01-01"]);
    scene.copy_from(&scene.author);
    scene.choose("1").failed_saying(&["expired at 2020", "madake registry refresh"]);
    scene.open().success();
}

#[test]
fn a_mirror_cannot_raise_the_number_and_a_new_key_starts_it_afresh() {
    let scene = MirroredRegistry::new();
    let successor = User::new();
    let raised =
        scene.author.read_text("registry/index.txt").replace("serial = 2", "serial = 9999");
    scene.web.put("registry/index.txt", raised.as_bytes());
    scene.choose("1").failed_saying(&["altered after it was signed"]);

    successor.succeed(&[
        "publish",
        scene.author.path("tool.bar").to_str().unwrap(),
        "--to",
        "registry",
    ]);
    scene.copy_from(&successor);
    scene.choose("1").failed_saying(&["a key that is new here", "madake trust remove"]);
    scene.user.succeed(&["trust", "remove", &scene.web.url("registry/index.txt")]);
    scene.choose("1").success();
    scene.copy_from(&scene.author);
    scene.choose("1").failed_saying(&["a key that is new here"]);
}

#[test]
fn another_bundle_under_a_known_version_is_refused() {
    let scene = MirroredRegistry::new();
    let older = scene.author.read("registry/acme/tool/1.0.0.bar");
    let rewritten =
        scene.author.read(&scene.author.make_data("acme/tool", "1.1.0", "description = 'new'"));
    let unrelated = scene.author.read(&scene.author.make_data("acme/toy", "1.1.0", ""));
    for bundle in [older, rewritten, unrelated] {
        let url = scene.web.put("registry/acme/tool/1.1.0.bar", &bundle);
        scene.user.run(&["verify", &url]).failed_saying(&["altered or replaced"]);
        scene.user.run(&["open", &url, "--headless"]).failed_saying(&["altered or replaced"]);
        scene.choose("1").failed_saying(&["altered or replaced"]);
    }

    // Not even the index's own key can replace the bundle of a published version.
    std::fs::remove_dir_all(scene.author.path("registry")).unwrap();
    for version in ["1.0.0", "1.1.0", "1.2.0"] {
        scene.author.release("acme/tool", version, "description = 'new'");
    }
    scene.copy_from(&scene.author);
    scene.choose("1").failed_saying(&["other bytes under acme/tool 1.0.0"]);
}

#[test]
fn the_key_of_an_index_cannot_make_a_bundle_run() {
    let scene = MirroredRegistry::new();
    let thief = User::new();
    let stolen = scene.author.path("home/key").display().to_string();
    let folder = scene.author.path("registry").display().to_string();
    thief.succeed(&[
        "publish",
        &thief.make_data("acme/tool", "1.2.0", ""),
        "--to",
        &folder,
        "--key",
        &stolen,
    ]);
    scene.copy_from(&scene.author);
    scene.choose("1").success();
    scene.open().failed_saying(&["ignored acme/tool", "not trusted"]);
}

#[test]
fn a_dependency_comes_only_from_the_source_that_its_signed_dependant_names() {
    let scene = MirroredRegistry::new();
    scene.author.release("acme/base", "9.0.0", "");
    scene.author.release(
        "acme/tool",
        "1.2.0",
        &dependency_table(&scene.web.url("elsewhere"), &[("acme/base", "*")]),
    );
    scene.copy_from(&scene.author);
    scene.choose("1").failed_saying(&["acme/base", "elsewhere/index.txt", "404"]);
}

#[test]
fn endless_data_is_cut_off() {
    let user = User::new();
    let web = Web::start();
    let endless = |name| {
        web.handle(name, |_, stream| {
            stream.write_all(b"HTTP/1.0 200 OK\r\n\r\n")?;
            loop {
                stream.write_all(&[b'#'; 1 << 16])?;
            }
        })
    };
    user.run(&["verify", &endless("a.bar")]).failed_saying(&["not a bundle"]);
    endless("registry/index.txt");
    user.try_session(&web.url("registry"), &[("acme/tool", "1")])
        .failed_saying(&["limit of 64 MiB"]);
    let huge = web.respond("huge.bar", "200 OK\r\nContent-Length: 5000000000", b"PK");
    user.run(&["verify", &huge]).failed_saying(&["limit of 4096 MiB"]);
}

#[test]
#[ignore = "needs 5 GB of free disk"]
fn an_endless_download_that_starts_like_a_bundle_stops_at_the_limit_and_leaves_nothing() {
    let user = User::new();
    let web = Web::start();
    let url = web.handle("a.bar", |_, stream| {
        stream.write_all(b"HTTP/1.0 200 OK\r\n\r\nPK")?;
        loop {
            stream.write_all(&[0; 1 << 20])?;
        }
    });
    let ran = user.run(&["verify", &url]);
    assert!(ran.code == Some(1) && ran.stderr.contains("limit of 4096 MiB"), "{}", ran.stderr);
    assert_eq!(user.report(&["cache", "list"])["bytes"], 0);
}

#[test]
fn a_server_that_stalls_or_trickles_is_given_up() {
    let web = Web::start();
    let dripping = |name, pause| {
        web.handle(name, move |_, stream| {
            stream.write_all(b"HTTP/1.0 200 OK\r\nContent-Length: 99999\r\n\r\nPK")?;
            loop {
                std::thread::sleep(std::time::Duration::from_secs(pause));
                stream.write_all(b"x")?;
            }
        })
    };
    std::thread::scope(|threads| {
        for (url, cause) in
            [(dripping("a.bar", 600), "timed out"), (dripping("b.bar", 1), "too slowly")]
        {
            threads.spawn(move || {
                let ran = User::new().run(&["verify", &url]);
                assert!(ran.code == Some(1) && ran.stderr.contains(cause), "{}", ran.stderr);
            });
        }
    });
}

#[test]
fn entries_that_are_unlisted_doubled_escaping_linked_or_swollen_are_refused() {
    let user = User::new();
    let good = user.read(&user.make_data("acme/tool", "1.0.0", ""));
    let extended = |add: &dyn Fn(&mut Writer)| {
        let mut zip = ZipWriter::new_append(Cursor::new(good.clone())).unwrap();
        add(&mut zip);
        zip.finish().unwrap().into_inner()
    };
    let with = |name: &str, bytes: &[u8]| {
        extended(&|zip| {
            zip.start_file(name, SimpleFileOptions::default()).unwrap();
            zip.write_all(bytes).unwrap();
        })
    };
    // The zip writer refuses a duplicate name, so the entry is renamed in the finished archive.
    let mut doubled = with("MANIFEST.toml", b"");
    while let Some(at) = doubled.windows(8).position(|window| window == b"MANIFEST") {
        doubled[at..at + 8].make_ascii_lowercase();
    }
    for (bundle, cause) in [
        (with("extra.so", &noise(10)), "does not list \"extra.so\""),
        (doubled, "two entries have one name"),
        (with("signatures/../../x.sig", b""), "leads out"),
        (
            extended(&|zip| {
                zip.add_symlink("signatures/x.sig", "../..", SimpleFileOptions::default()).unwrap()
            }),
            "is a link",
        ),
        (with("zeros", &vec![0; 100 << 20]), "200 times its packed size"),
    ] {
        user.write("bad.bar", bundle);
        user.run(&["verify", "bad.bar"]).failed_saying(&[cause]);
    }
}
