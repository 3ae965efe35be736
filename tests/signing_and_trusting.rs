//! Packing, signing and verifying bundles, and the trust decision of those who open them.

use crate::support::{User, web::Web};
use serde_json::{Value, json};
use std::process::{Command, Stdio};

const SESSION: &str = r#"
[module]
name = "ward/rounds"
version = "1.2.0"

[pack]
include = ["models"]

[[objects]]
name = "jaw"
module = "madake/rigid"
position = [0, 1, 0]
config = { model = "models/jaw.stl", scale = 0.001 }
"#;

/// An author who has packed `rounds.bar`.
fn author_of(project: &str) -> User {
    let author = User::new();
    author.write("rounds/madake.toml", project);
    author.write_model("rounds/models/jaw.stl", [0.0; 3], 80.0);
    author.succeed(&["pack", "rounds", "-o", "rounds.bar"]);
    author
}

fn bundle_of(author: &User) -> Vec<u8> {
    std::fs::read(author.path("rounds.bar")).unwrap()
}

#[test]
fn verify_passes_only_once_a_signer_is_trusted_for_the_name() {
    let author = author_of(SESSION);
    let company = User::new();
    let reader = User::new();
    let bundle = author.path("rounds.bar");
    let bundle = bundle.to_str().unwrap();
    reader.run(&["verify", bundle]).failed_saying(&["intact", "not signed"]);

    let digests = [&author, &company].map(|signer| {
        serde_json::from_str::<Value>(&signer.succeed(&["sign", bundle, "--json"])).unwrap()["digest"].clone()
    });
    assert_eq!(digests[0], digests[1], "co-signing keeps the identity");
    reader
        .write("company.pub", format!("\u{feff}{}\r\n", company.succeed(&["key", "show"]).trim()));
    reader.succeed(&["trust", "add", "company.pub", "--for", "acme"]);
    reader.run(&["verify", bundle]).failed_saying(&["is not trusted", "madake trust add"]);

    reader.succeed(&["trust", "add", "company.pub", "--for", "ward"]);
    let url = Web::start().put("rounds.bar", &bundle_of(&author));
    let report: Value = serde_json::from_str(&reader.succeed(&["verify", &url, "--json"])).unwrap();
    assert_eq!((&report["ok"], report["signers"].as_array().unwrap().len()), (&json!(true), 2));
}

#[test]
fn the_same_inputs_give_the_same_bytes_however_the_toml_was_saved() {
    let windows = format!("\u{feff}{}", SESSION.replace('\n', "\r\n"));
    assert!(bundle_of(&author_of(SESSION)) == bundle_of(&author_of(&windows)));
}

#[test]
fn a_misspelt_field_is_reported_with_its_line() {
    let author = User::new();
    author.write("rounds/madake.toml", SESSION.replace("position", "positon"));
    author.run(&["pack", "rounds", "-o", "a.bar"]).failed_saying(&[
        "madake.toml",
        "line 12",
        "positon",
    ]);
}

#[test]
fn a_key_is_never_replaced() {
    let user = User::new();
    let key = user.succeed(&["key", "new"]);
    user.run(&["key", "new"]).failed_saying(&["a key already"]);
    assert_eq!(user.succeed(&["key", "show"]), key);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs a pseudo-terminal")]
fn trust_is_remembered_and_once_is_not() {
    let author = author_of(SESSION);
    let reader = User::new();
    author.succeed(&["sign", "rounds.bar"]);
    reader.write("rounds.bar", bundle_of(&author));
    for (answer, opens, is_remembered) in
        [("ignore", false, false), ("o", true, false), ("T", true, true)]
    {
        let mut session = reader.start_in_terminal(&["open", "rounds.bar", "--for", "0s"]);
        session.await_words("[i]gnore?");
        session.type_line(answer);
        assert_eq!(session.await_exit().success(), opens, "{answer}: {}", session.said());
        assert_eq!(
            reader.run(&["verify", "rounds.bar"]).code == Some(0),
            is_remembered,
            "{answer}"
        );
    }
}

#[test]
fn a_hosted_folder_brings_its_dependencies_and_each_is_its_own_question() {
    let author = author_of(SESSION);
    let toolmaker = User::new();
    let guest = User::new();
    author.write(
        "rounds/madake.toml",
        format!("{SESSION}\n[dependencies]\n'test/tool' = {{ url = '../tool.bar' }}"),
    );
    author.write("tool.bar", toolmaker.make_probe("tool", ""));
    let (_host, link) = author.host(&["rounds", "--untrusted", "once"]);

    guest.trust(&author);
    guest.run(&["open", &link, "--headless"]).failed_saying(&["ignored test/tool (native code)"]);
    guest.trust(&toolmaker);
    let mut session = guest.start(&["open", &link]);
    session.expect(json!({ "event": "module", "name": "test/tool", "state": "loaded" }));
    assert_eq!(session.object("jaw")["position"], json!([0.0, 1.0, 0.0]));
}

#[test]
fn relative_urls_follow_a_redirect_and_a_trusted_copy_opens_without_its_server() {
    let author = author_of(SESSION);
    let web = Web::start();
    web.put("v2/tool.bar", &author.make_probe("tool", ""));
    web.put(
        "v2/top.bar",
        &author.make_probe("top", "[dependencies]\n'test/tool' = { url = 'tool.bar' }"),
    );
    let latest = web.respond("latest.bar", "302 Found\r\nLocation: /v2/top.bar", b"");
    let (mut host, link) = author.host(&["rounds", "--with", &latest]);
    host.expect(json!({ "event": "module", "name": "test/tool", "state": "loaded" }));

    let guest = User::new();
    guest.trust(&author);
    guest.join(&link).quit();
    host.quit();
    guest.succeed(&["open", &link, "--headless", "--for", "0s"]);

    let digest = author.report(&["inspect", "top.bar"])["digest"].clone();
    let cached = format!("{latest}#digest={}", digest.as_str().unwrap());
    let (mut host, _) = author.host(&["rounds", "--with", &cached]);
    host.expect(json!({ "event": "module", "name": "test/tool", "state": "loaded" }));
}

#[test]
#[ignore = "needs ssh-keygen"]
fn ssh_keygen_and_madake_accept_each_others_keys_and_signatures() {
    let author = author_of(SESSION);
    let ssh_keygen = |line: &str, input: Stdio| {
        let arguments = line.split(' ').map(|word| word.trim_matches('\''));
        let output = Command::new("ssh-keygen")
            .args(arguments)
            .current_dir(author.path(""))
            .stdin(input)
            .output()
            .unwrap();
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
    };
    ssh_keygen("-t ed25519 -N '' -f id", Stdio::null());
    author.succeed(&["sign", "rounds.bar", "--key", "id"]);
    let mut archive = zip::ZipArchive::new(std::io::Cursor::new(bundle_of(&author))).unwrap();
    archive.extract(author.path("out")).unwrap();
    let ours =
        author.path("out/signatures").read_dir().unwrap().next().unwrap().unwrap().file_name();
    author.write(
        "allowed",
        format!("author {}", std::fs::read_to_string(author.path("id.pub")).unwrap()),
    );
    let manifest = std::fs::File::open(author.path("out/manifest.toml")).unwrap();
    ssh_keygen(
        &format!(
            "-Y verify -f allowed -I author -n madake-module -s out/signatures/{}",
            ours.display()
        ),
        manifest.into(),
    );

    // ssh-keygen signs with the key that Madake made, and its signature replaces Madake's in the
    // bundle.
    author.succeed(&["key", "new"]);
    ssh_keygen("-Y sign -f home/key -n madake-module out/manifest.toml", Stdio::null());
    let theirs = std::fs::read(author.path("out/manifest.toml.sig")).unwrap();
    author.write(
        "theirs.bar",
        crate::support::bundles::rezip(&bundle_of(&author), "signatures", |signature| {
            signature.clone_from(&theirs)
        }),
    );
    author.succeed(&["verify", "theirs.bar"]);
}
