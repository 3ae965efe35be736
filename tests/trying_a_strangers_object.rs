//! Untrusted objects, which run as WebAssembly in the sandbox.

use crate::support::guests::{BadGuest, greeter, guest, guests_that_exceed_limits, invalid_guests};
use crate::support::modules::{describe_probe, prebuilt, probe_library};
use crate::support::participant::{Participant, pose};
use crate::support::{User, eventually, web::Web};
use madake_object::records::{self, Query};
use serde_json::{Value, json};
use std::path::Path;

fn add(name: &str, module: &str) -> Value {
    json!({ "do": "add", "name": name, "module": module })
}

fn sandboxed(session: &mut Participant) -> Value {
    session.tell(json!({ "do": "modules" }))["sandboxed"].clone()
}

/// Packs and signs `test/NAME` from a WebAssembly file, as an author in another language would.
/// `rest` is appended to the `[module]` table of its `madake.toml`. With `is_native`, the bundle
/// also gets native code.
fn publish(author: &User, name: &str, code: &[u8], rest: &str, is_native: bool) -> String {
    let kind = if name.ends_with("library") { "library" } else { "object" };
    let rest = format!("offers = ['{kind}/1']\n{rest}");
    let bundle = format!("{name}.bar");
    let project = format!(
        "[module]\nname = 'test/{name}'\nversion = '1.0.0'\n{rest}\n[pack]\nwasm = 'a.wasm'"
    );
    author.write(&format!("{name}/madake.toml"), project);
    author.write(&format!("{name}/a.wasm"), code);
    let mut line = vec!["pack", name, "-o", &bundle];
    if is_native {
        author
            .write("half.bar", author.make_module(name, &rest, describe_probe(), probe_library()));
        line.extend(["--merge", "half.bar"]);
    }
    author.succeed(&line);
    author.succeed(&["sign", &bundle]);
    bundle
}

#[test]
fn each_bad_guest_is_stopped_by_name_and_the_session_goes_on() {
    let user = User::new();
    let (mut host, _) = user.host_jaw(&[]);
    host.tell(add("ticker", prebuilt("ticker").to_str().unwrap()));
    host.tell(add("friend", &user.make_guest("friend", greeter("still here"))));
    for BadGuest { name, code, words } in guests_that_exceed_limits() {
        let bundle = user.make_guest(name, code);
        let twin = format!("{name}'s twin");
        host.tell(add(name, &bundle));
        host.tell(add(&twin, &bundle));
        let ticks = pose(&host.object("ticker")).position[0];
        host.tell(json!({ "do": "grab", "object": name }));
        for object in [name, &twin] {
            let reason = host.await_object(object, "state", "failed")["reason"].to_string();
            assert!(
                reason.contains(&format!("test/{name} was stopped")) && reason.contains(words),
                "{reason}"
            );
        }
        host.await_words(&format!("test/{name} was stopped"));
        host.expect(
            json!({ "event": "module", "name": format!("test/{name}"), "state": "unloaded" }),
        );
        eventually("the ticker goes on", || {
            (pose(&host.object("ticker")).position[0] > ticks).then_some(())
        });
        host.tell(json!({ "do": "grab", "object": "friend" }));
        host.expect(json!({ "event": "object-log", "text": "still here" }));
        host.catch_up();
    }
    assert_eq!(sandboxed(&mut host), json!(["test/friend"]));
}

#[test]
fn a_guest_that_cannot_run_is_not_added() {
    let user = User::new();
    let (mut host, _) = user.host_jaw(&[]);
    for BadGuest { name, code, words } in invalid_guests() {
        let error = host.error_of(add(name, &user.make_guest(name, code)));
        assert!(error.contains(&format!("test/{name}")) && error.contains(words), "{error}");
        assert_eq!(host.object(name), Value::Null);
    }
}

#[test]
fn a_guest_that_answers_everything_with_a_hand_over_does_not_end_the_session() {
    let user = User::new();
    let (mut host, _) = user.host_jaw(&[]);
    let text = r#"(module (import "madake" "write" (func $write (param i32 i32)))
        (memory (export "memory") 1) (data (i32.const 0) "\02\00\00\00\0b\07")
        (func (export "madake_handle") (param i32 i64 i32) (call $write (i32.const 0) (i32.const 6))))"#;
    host.tell(add("potato", &user.make_guest("potato", wat::parse_str(text).unwrap())));
    host.tell(json!({ "do": "grab", "object": "potato" }));
    host.await_words(r#"the object "potato" of test/potato"#);
    host.quit();
}

#[test]
fn of_two_forms_only_a_trusted_signers_native_code_runs() {
    let (author, friend, stranger) = (User::new(), User::new(), User::new());
    let bundle = publish(&author, "both", &greeter("from the sandbox"), "", true);
    let (mut host, link) = author.host_jaw(&[]);
    host.tell(add("thing", &bundle));
    friend.trust(&author);
    let mut guests = [&friend, &stranger].map(|user| user.join(&link));
    for guest in guests.iter_mut() {
        guest.await_live(&["thing"]);
    }
    assert_eq!(guests.each_mut().map(sandboxed), [json!([]), json!(["test/both"])]);
    guests[1].tell(json!({ "do": "grab", "object": "thing" }));
    guests[1].expect(json!({ "event": "object-log", "text": "from the sandbox" }));

    host.tell(json!({ "do": "remove", "object": "thing" }));
    guests[1].expect(json!({ "event": "module", "name": "madake/sandbox", "state": "unloaded" }));
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs a pseudo-terminal")]
fn the_question_names_the_sandbox_and_its_answer_covers_no_native_code() {
    let author = User::new();
    let user = User::new();
    let web = Web::start();
    let url =
        |name| web.put(name, &author.read(&publish(&author, name, &greeter("hello"), "", true)));
    user.write_model("jaw.stl", [0.0; 3], 80.0);
    let mut host = user.start_in_terminal(&["host", "jaw.stl"]);
    host.link();
    host.type_line(add("first", &url("first")));
    host.await_words("this signer for test/* (sandboxed code)");
    assert!(!host.said().contains("NATIVE"));
    host.type_line("t");
    host.expect(json!({ "reply": "add", "ok": true }));
    host.tell(add("second", &url("second")));
    assert_eq!(sandboxed(&mut host), json!(["test/first", "test/second"]));
    host.type_line(add(
        "third",
        &web.put("third", &author.make_probe("third", "offers = ['object/1']")),
    ));
    host.await_words("NATIVE CODE");
}

#[test]
fn a_setting_waives_the_question_and_a_policy_forbids_native_code() {
    let (author, trusting, careful) = (User::new(), User::new(), User::new());
    author.make_probe("native", "offers = ['object/1']");
    let bundle = publish(&author, "both", &greeter("hello"), "", true);
    let (mut host, link) = author.host_jaw(&[]);
    host.tell(add("both", &bundle));
    host.tell(add("native", "native.bar"));

    trusting.write("home/settings.toml", "[sandbox]\nask = false");
    careful.trust(&author);
    careful.write("ours.toml", careful.succeed(&["trust", "export"]));
    careful.succeed(&["trust", "import", "ours.toml", "--machine", "--no-native"]);
    for (user, words) in [
        (&trusting, "ignored test/native (native code)"),
        (&careful, "policy allows no native code"),
    ] {
        let mut guest = user.start(&["open", &link]);
        guest.await_live(&["jaw", "both"]);
        assert_eq!(sandboxed(&mut guest), json!(["test/both"]));
        let reason = guest.await_object("native", "state", "failed")["reason"].to_string();
        assert!(reason.contains(words), "{reason}");
    }
}

#[test]
fn a_sandboxed_object_calls_only_sandboxed_libraries_and_pays_for_them() {
    let user = User::new();
    let (mut host, _) = user.host_jaw(&[]);
    let question = records::one(&Query::Call("test/library", &[0, 0, 0, 0, 4]));
    let data = String::from_iter(question.iter().map(|byte| format!("\\{byte:02x}")));
    let ask = format!("(drop (call $ask (i32.const 512) (i32.const {})))", question.len());
    let caller = guest(&format!("(data (i32.const 512) \"{data}\")"), &ask, &[]);
    let needs = "[dependencies]\n'test/library' = { url = 'library.bar' }";

    user.make_probe("library", "offers = ['library/1']");
    let error = host.error_of(add("first", &publish(&user, "first", &caller, needs, false)));
    assert!(
        error.contains("test/library: a sandboxed object calls only sandboxed libraries"),
        "{error}"
    );

    publish(&user, "library", &guest("", "unreachable", &[]), "", false);
    host.tell(add("second", &publish(&user, "second", &caller, needs, false)));
    host.tell(json!({ "do": "grab", "object": "second" }));
    host.await_words("test/second was stopped: in its library test/library, it trapped");
}

#[test]
fn the_manuals_guest_in_another_language_works() {
    let user = User::new();
    let text =
        include_str!("../docs/sandbox.md").split("```wat").nth(1).unwrap().split("```").next();
    let (mut host, _) = user.host_jaw(&[]);
    host.tell(add(
        "ball",
        &publish(&user, "ball", &wat::parse_str(text.unwrap()).unwrap(), "", false),
    ));
    assert_eq!(host.part("ball", 1)["text"], "hello");
    host.tell(json!({ "do": "grab", "object": "ball" }));
    host.expect(json!({ "event": "object-log", "text": "ouch" }));
}

#[test]
fn with_no_such_target_pack_says_how_to_install_it() {
    let author = User::new();
    author.succeed(&["new", "ball", "--name", "acme/ball"]);
    author
        .run(&["pack", "ball", "-o", "ball.bar", "--target", "wasm32v1-none"])
        .failed_saying(&["rustup target add wasm32v1-none"]);
}

/// Serves an example with both native and WebAssembly code, signed by `author`, and returns its
/// URL.
fn in_both_forms(author: &User, web: &Web, name: &str) -> String {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples").join(name);
    let file = format!("{name}.bar");
    let native = prebuilt(name);
    author.pack_wasm(&folder, &["-o", &file, "--merge", native.to_str().unwrap()]);
    author.succeed(&["sign", &file]);
    web.put(&file, &author.read(&file))
}

#[test]
#[ignore = "needs Rust's WebAssembly target"]
fn the_examples_agree_between_a_native_copy_and_a_sandboxed_one() {
    let author = User::new();
    let stranger = User::new();
    let web = Web::start();
    let [_, lung, handball, drone] =
        ["breath", "lung", "handball", "drone"].map(|name| in_both_forms(&author, &web, name));
    author.write_model("jaw.stl", [0.0; 3], 80.0);
    let bot = ["--set", "example/handball.bot=true"];
    let (mut native, link) = author.host(&[&["jaw.stl"], &bot[..]].concat());
    let mut guest = stranger.start(&[&["open", &link, "--untrusted", "once"], &bot[..]].concat());
    native.tell(json!({ "do": "add", "name": "court", "module": handball, "config": { "players": 2, "speed": 10 } }));
    native.tell(add("lung", &lung));
    native.tell(add("drone", &drone));
    guest.await_live(&["court", "lung", "drone"]);
    assert_eq!(sandboxed(&mut native), json!([]));
    assert_eq!(sandboxed(&mut guest).as_array().unwrap().len(), 4);

    guest.tell(json!({ "do": "place", "object": "lung", "position": [-0.0106, -0.017, 0] }));
    native.set("lung", "rate", 16);
    native.await_text("lung", "Tip 2.0 cm into the right bronchus");
    guest.await_text("lung", "Rate 16 /min");
    let gap = crate::breathing_together::phase_difference(&mut native, &mut guest, 16.0);
    assert!(gap < 0.01, "{gap}");

    let results = [&mut native, &mut guest].map(|player| {
        let id = player.object("court")["id"].clone();
        player.expect(json!({ "event": "object-log", "id": id }))["text"].to_string()
    });
    assert!(results[0] == results[1] && results[0].matches("scored").count() == 2, "{results:?}");
    assert!(!results[0].contains("scored 0 "), "both have played: {results:?}");
    assert_eq!(guest.object("drone")["state"], "live");
}

#[test]
#[ignore = "needs Rust's WebAssembly target"]
fn the_template_builds_unchanged_and_a_panic_says_why() {
    let author = User::new();
    author.succeed(&["new", "ball", "--name", "acme/ball"]);
    author.pack_wasm(&author.path("ball"), &["-o", "ball.bar"]);
    author.pack_wasm(
        &Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/ticker"),
        &["-o", "ticker.bar"],
    );
    let (mut host, _) = author.host_jaw(&[]);
    host.tell(add("ball", "ball.bar"));
    host.tell(json!({ "do": "grab", "object": "ball" }));
    assert_eq!(sandboxed(&mut host), json!(["acme/ball"]));
    let error = host.error_of(add("doomed", "ticker.bar"));
    assert!(
        error.contains("test/ticker was stopped") && error.contains("as it was asked to"),
        "{error}"
    );
}
