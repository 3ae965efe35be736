//! An author who has only the binary and Rust writes a module, and gets it into other people's
//! sessions.

use crate::support::browser_session::{BrowserSession, END_OF_FIRST_SLIDER, WIDE};
use crate::support::modules::{describe_probe, prebuilt_as};
use crate::support::participant::Participant;
use crate::support::{
    FinishedCommand, User, build_alone, eventually, reader::Reader, systems::Lan, web::Web,
};
use madake_registry::{Bundle, Content, Draft};
use madake_signing::Library;
use serde_json::json;

#[test]
#[ignore = "needs root, Chromium and Rust's WebAssembly target"]
fn the_manual_followed_word_for_word_puts_a_slider_into_a_strangers_session_and_a_browser() {
    let _alone = build_alone();
    let BrowserSession {
        mut host,
        chromium,
        link,
        native_link,
        lan,
        surgeon: _surgeon,
        guest: _guest,
    } = BrowserSession::start("manual", &["--set", "sandbox.ask=false"]);
    let mut tab = chromium.join(&link, WIDE);
    let author = lan.user(2);
    let mut reader = Reader::new(&author, &native_link);
    let (first_object, rest) =
        include_str!("../docs/modules.md").split_once("\n## Controls").unwrap();
    reader.follow(first_object);

    tab.await_live(&["ball"]);
    assert_eq!(tab.control("ball", "size"), 60.0);
    let size = eventually("a click moves the slider", || {
        tab.click(END_OF_FIRST_SLIDER);
        host.control("ball", "size").as_f64().filter(|size| *size > 150.0)
    });
    tab.tell(json!({ "do": "place", "object": "ball", "position": [0, 1, 0] }));
    host.await_position("ball", [0.0, 1.0, 0.0]);

    reader.follow(rest);
    host.expect(json!({ "event": "module", "name": "maths/sum", "state": "loaded" }));
    for other in [&mut *host, &mut *tab] {
        other.expect(json!({ "event": "object-log", "text": "the sum is 42" }));
        assert_eq!(other.control("ball", "size"), size);
    }
}

#[test]
#[ignore = "needs root, for a network namespace in which the manual's ports are free"]
fn the_guide_followed_step_by_step_builds_a_trainer_that_works() {
    let _alone = build_alone();
    let machines = Lan::of(1, "guide");
    let [author, instructor, trainee] = [(); 3].map(|()| User::on(&machines.names[0]));
    instructor.write_model("jaw.stl", [0.0; 3], 80.0);
    instructor.trust(&author);
    let (mut host, link) = instructor.host(&["jaw.stl"]);

    let mut reader = Reader::new(&author, &link);
    for step in include_str!("../docs/trainer.md").split("\n## ") {
        reader.follow(step);
        author.shell("test ! -d lung || bin/madake pack lung -o step.bar");
    }

    host.await_live(&["lung"]);
    host.set("lung", "rate", 16);
    let mut guest = trainee.join(&link);
    guest.await_live(&["lung"]);
    guest.await_text("lung", "Rate 16 /min");
    guest.tell(json!({ "do": "place", "object": "lung", "position": [-0.01, -0.02, 0] }));
    host.await_text("lung", "Only the right lung inflates");
}

#[test]
#[ignore = "needs minutes, to build the interface afresh"]
fn a_new_service_moves_an_object_of_a_new_session() {
    let _alone = build_alone();
    let author = User::new();
    author.succeed(&["new", "nod", "--name", "acme/nod", "--kind", "service"]);
    author.succeed(&["new", "stage", "--name", "acme/stage", "--kind", "session"]);
    author.succeed(&["new", "sum", "--name", "trial/sum", "--kind", "library"]);
    for folder in ["nod", "sum"] {
        assert!(
            author
                .shell(&format!("cd {folder}; cargo fmt --check; cargo test"))
                .contains("1 passed")
        );
    }
    author.succeed(&["pack", "--debug", "nod", "-o", "nod.bar"]);
    author.succeed(&["sign", "nod.bar"]);

    let (_host, link) =
        author.host(&["stage", "--with", "nod.bar", "--set", "acme/nod.object=cube"]);
    let colleague = User::new();
    let mut guest = colleague.join(&link);
    let before = guest.await_object("cube", "state", "live")["rotation"].clone();
    eventually("it nods", || (guest.object("cube")["rotation"] != before).then_some(()));
}

#[test]
#[ignore = "needs minutes, to build the interface afresh"]
fn two_authors_pack_the_same_bytes() {
    let bundles = [("ball", true), ("elsewhere/deeper", false)].map(|(folder, shares_builds)| {
        let _alone = shares_builds.then(build_alone);
        let author = User::new();
        author.succeed(&["new", folder, "--name", "acme/ball"]);
        let mut pack = author.command(&["pack", folder, "-o", "ball.bar"]);
        // In the shared build folder, the second author would reuse the first author's library.
        if !shares_builds {
            pack.env_remove("CARGO_TARGET_DIR");
        }
        FinishedCommand::of(&mut pack).success();
        let libraries = &author.report(&["inspect", "ball.bar"])["manifest"]["libraries"];
        assert_eq!(libraries[0]["target"], Library::SANDBOX);
        let library = &libraries[1];
        assert_eq!(
            (&library["target"], &library["glibc"][0]),
            (&json!(madake_kernel_native::TARGET), &json!(2))
        );
        author.read("ball.bar")
    });
    assert!(bundles[0] == bundles[1]);
}

#[test]
#[ignore = "needs minutes, to build the interface afresh"]
fn saving_an_edit_swaps_the_module_for_everyone_and_keeps_its_state() {
    let _alone = build_alone();
    let (author, colleague) = (User::new(), User::new());
    author.succeed(&["new", "ball", "--name", "watched/ball"]);
    // An author has rustfmt's defaults, and not those of the repository around this folder.
    author.write("rustfmt.toml", "");
    author.shell("cd ball; cargo fmt --check; cargo build");
    author.succeed(&["pack", "ball", "-o", "first.bar"]);
    let show = "let clicks = self.clicks;";
    author.edit(
        "ball/src/lib.rs",
        show,
        &format!(r#"{show} context.log(format!("first {{clicks}}"));"#),
    );
    let (mut host, link) = author.host(&["ball", "--watch"]);
    let mut guest = colleague.join(&link);
    let sees = |who: &mut Participant, text: &str| {
        who.expect(json!({ "event": "object-log", "text": text }))
    };
    guest.await_object("ball", "state", "live");
    guest.tell(json!({ "do": "grab", "object": "ball" }));
    sees(&mut host, "first 1");

    author.edit("ball/src/lib.rs", "first", "\"");
    host.await_words("ball stays as it was");
    author.edit("ball/src/lib.rs", "\"\" {", "\"second {");
    for participant in [&mut host, &mut guest] {
        sees(participant, "second 1");
        participant
            .expect(json!({ "event": "module", "name": "watched/ball", "state": "unloaded" }));
    }
    sees(&mut User::new().join(&link), "second 1");
}

#[test]
fn a_standard_module_under_another_name_works_in_place_of_the_built_in_one() {
    let author = User::new();
    let surgeon = User::new();
    let web = Web::start();
    std::fs::copy(prebuilt_as("madake_directory", "acme/directory"), author.path("ours.bar"))
        .unwrap();
    author.succeed(&["sign", "ours.bar"]);
    surgeon.trust(&author);
    surgeon.write_model("jaw.stl", [0.0; 3], 80.0);

    let (mut host, link) =
        surgeon.host(&["jaw.stl", "--with", &web.put("ours.bar", &author.read("ours.bar"))]);
    let modules = host.tell(json!({ "do": "modules" }))["modules"].to_string();
    assert!(
        modules.contains("acme/directory") && !modules.contains("madake/directory"),
        "{modules}"
    );
    let colleague = User::new();
    let mut guest = colleague.join(&link);
    guest.tell(json!({ "do": "place", "object": "jaw", "position": [0, 1, 0] }));
    host.await_object("jaw", "position", json!([0.0, 1.0, 0.0]));
}

#[test]
fn builds_for_two_targets_merge_only_if_they_are_of_one_source() {
    let author = User::new();
    author.write("code/madake.toml", "[module]\nname = 'test/code'\nversion = '1.0.0'");
    let cargo = "[package]\nname = 'twin'\n[lib]\ncrate-type = ['cdylib']\n[workspace]";
    author.write("code/Cargo.toml", cargo);
    author.write("code/src/lib.rs", "");
    let pack = |more: &[&str]| {
        let mut command = author.command(&["pack", "--debug", "code", "--name", "test/twin"]);
        // The crate has no dependencies, so it need not wait for the shared build folder.
        FinishedCommand::of(command.args(more).env_remove("CARGO_TARGET_DIR")).success();
    };
    pack(&["-o", "native.bar"]);
    let native = Bundle::open(&author.path("native.bar"), None).unwrap();
    let mut foreign = Draft::new(native.signed().manifest().clone());
    (foreign.manifest.libraries, foreign.manifest.files) = Default::default();
    let library = Library {
        target: "aarch64-apple-darwin".into(),
        file: "mac/probe.dylib".into(),
        ..describe_probe()
    };
    foreign.add_library(library, Content::Bytes(b"Mach-O".into())).unwrap();
    foreign.write(&author.path("mac.bar"), None).unwrap();

    pack(&["-o", "merged.bar", "--merge", "mac.bar"]);
    let shown = author.succeed(&["inspect", "merged.bar"]);
    assert!(
        shown.contains("aarch64-apple-darwin") && shown.contains(madake_kernel_native::TARGET),
        "{shown}"
    );

    author.make_data("test/twin", "1.0.1", "");
    author
        .run(&["pack", "twin", "-o", "both.bar", "--merge", "mac.bar"])
        .failed_saying(&["pack both from one source"]);
}

#[test]
fn new_overwrites_nothing() {
    let author = User::new();
    author.write("ball/notes.txt", "mine");
    author.run(&["new", "ball", "--name", "acme/ball"]).failed_saying(&["not empty"]);
}

#[test]
fn a_new_service_says_which_abi_stable_an_interface_needs() {
    let author = User::new();
    author.succeed(&["new", "nod", "--name", "acme/nod", "--kind", "service"]);
    assert!(author.read_text("nod/Cargo.toml").contains("# abi_stable = { version = \"=0.11.3\""));
}
