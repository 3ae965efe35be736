//! Limited trust (data only, sandboxed code only, machine policy), and revocation while a session
//! runs.

use crate::support::{FinishedCommand, User, guests::greeter, participant::Participant, web::Web};
use serde_json::json;

/// Hosts a session as `user`, with three objects: the author's native drone, the author's sandboxed
/// greeter, and a sandboxed object that `user` has signed.
fn session_with_modules_of(author: &User, user: &User, options: &[&str]) -> Participant {
    author.make_drone();
    author.succeed(&["sign", &author.make_guest("greeter", greeter("hi"))]);
    user.succeed(&["sign", &user.make_guest("own", greeter("still here"))]);
    user.write_model("jaw.stl", [0.0; 3], 80.0);
    let (mut host, _) = user.host(&[&["jaw.stl"], options].concat());
    for (name, maker) in [("drone", author), ("greeter", author), ("own", user)] {
        host.tell(
            json!({ "do": "add", "name": name, "module": maker.path(&format!("{name}.bar")) }),
        );
    }
    host
}

#[track_caller]
fn await_stop(host: &mut Participant, object: &str, module: &str) {
    let event = host.expect(json!({ "event": "module", "name": module, "state": "refused" }));
    assert!(event["reason"].to_string().contains("has been revoked"), "{event}");
    host.await_words(&format!("{module} has been stopped"));
    host.await_object(object, "state", "failed");
    crate::support::eventually("it is unloaded", || {
        (!host.tell(json!({ "do": "modules" })).to_string().contains(module)).then_some(())
    });
}

#[test]
fn running_modules_stop_when_a_followed_list_revokes_them() {
    let [author, company, user] = [(); 3].map(|()| User::new());
    let web = Web::start();
    user.trust(&author);
    user.trust(&company);
    let issue = |arguments: &[&str]| {
        company.succeed(&[&["trust", "revoke", "--list", "revoked.txt"], arguments].concat());
        web.put("revoked.txt", &company.read("revoked.txt"))
    };
    user.succeed(&["trust", "follow", &issue(&[])]);
    let mut host = session_with_modules_of(&author, &user, &["--set", "bundles.list_interval=1s"]);

    company.learn_key("author", &author);
    issue(&["author.pub"]);
    await_stop(&mut host, "drone", "example/drone");
    await_stop(&mut host, "greeter", "test/greeter");
    host.tell(json!({ "do": "grab", "object": "own" }));
    host.expect(json!({ "event": "object-log", "text": "still here" }));
    host.quit();
}

#[test]
fn a_running_module_stops_when_it_is_revoked_here_and_the_others_run_on() {
    let [author, user] = [(); 2].map(|()| User::new());
    user.trust(&author);
    let mut host = session_with_modules_of(&author, &user, &[]);
    let revoke =
        |file: &str| user.succeed(&["trust", "revoke", author.path(file).to_str().unwrap()]);
    revoke("greeter.bar");
    await_stop(&mut host, "greeter", "test/greeter");
    assert_eq!(host.object("drone")["state"], "live");
    revoke("drone.bar");
    await_stop(&mut host, "drone", "example/drone");
    assert_eq!(["own", "jaw"].map(|name| host.object(name)["state"].clone()), ["live", "live"]);
}

#[test]
fn a_session_ends_with_revoked_code_that_it_needs_and_outlasts_revoked_data() {
    let user = User::new();
    let cube = "[[objects]]\nname = 'cube'\nmodule = 'madake/rigid'";
    let mut session = user.join(&user.make_data("ward/plain", "1.0.0", cube));
    user.succeed(&["trust", "revoke", "plain.bar"]);
    session.await_words("ward/plain is only data and stays");
    session.quit();

    user.make_probe("tool", "");
    let rest = format!("[dependencies]\n'test/tool' = {{ url = '../tool.bar' }}\n{cube}");
    let mut session = user.join(&user.make_data("ward/rounds", "1.0.0", &rest));
    user.succeed(&["trust", "revoke", "tool.bar"]);
    assert_eq!(session.await_exit().code(), Some(1));
    session.await_words("test/tool has been stopped");
}

#[test]
fn a_policy_that_is_named_and_missing_is_an_error() {
    let user = User::new();
    let bundle = user.make_data("acme/tool", "1.0.0", "");
    user.write_model("jaw.stl", [0.0; 3], 80.0);
    for line in [
        &["verify", &bundle][..],
        &["trust", "list"],
        &["host", "jaw.stl", "--headless", "--for", "0s"],
    ] {
        FinishedCommand::of(user.command(line).env("MADAKE_POLICY", "polcy.toml"))
            .failed_saying(&["MADAKE_POLICY", "polcy.toml"]);
    }
}

#[test]
fn under_a_policy_against_native_code_no_key_is_said_to_allow_it() {
    let user = User::new();
    user.write("policy.toml", "format = 1\nnative = false");
    user.learn_key("other", &User::new());
    let added = user.succeed(&["trust", "add", "other.pub"]);
    assert!(added.contains("data and sandboxed code"), "{added}");
    let listed = user.succeed(&["trust", "list"]);
    assert!(
        listed.contains("(sandboxed code)") && listed.contains("policy allows no native code"),
        "{listed}"
    );
    assert_eq!(user.report(&["trust", "list"])["native"], false);
}

#[test]
fn a_key_is_trusted_for_as_much_as_was_last_said() {
    let [author, user] = [(); 2].map(|()| User::new());
    author.make_data("acme/model", "1.0.0", "");
    author.succeed(&["sign", &author.make_guest("greeter", greeter("hi"))]);
    author.make_probe("probe", "");
    user.learn_key("author", &author);
    for (options, words, expected) in [
        (&[][..], "data and native code", [true, true, true]),
        (&["--sandboxed"], "data and sandboxed code", [true, true, false]),
        (&["--data-only"], "to sign data for", [true, false, false]),
    ] {
        let said = user.succeed(&[&["trust", "add", "author.pub"], options].concat());
        assert!(said.contains(words), "{said}");
        let is_trusted =
            |file| user.run(&["verify", author.path(file).to_str().unwrap()]).code == Some(0);
        assert_eq!(["model.bar", "greeter.bar", "probe.bar"].map(is_trusted), expected, "{said}");
    }
    user.succeed(&["trust", "add", "author.pub", "--for", "test"]);
    let ran = user.run(&["trust", "add", "author.pub", "--data-only"]);
    assert!(ran.stderr.contains("still trusted for test/* (native code)"), "{}", ran.stderr);
}
