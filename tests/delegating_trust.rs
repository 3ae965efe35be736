//! Delegated trust: an administrator trusts one company key, and the company issues grants and
//! revocation lists.

use crate::support::{FinishedCommand, User, systems::Daemon, web::Web};
use serde_json::json;

const CUBE: &str = "[[objects]]\nname = 'cube'\nmodule = 'madake/rigid'";

struct Company {
    company: User,
    team: User,
    author: User,
    /// A user who trusts the company's key for `acme`, and nothing else.
    user: User,
    web: Web,
}

impl Company {
    /// Builds a chain of two grants, company to team and team to author. Each argument holds the
    /// options of one `trust grant` command.
    fn granting(to_team: &str, to_author: &str) -> Self {
        let [company, team, author, user] = [(); 4].map(|()| User::new());
        for (issuer, name, grantee, options) in
            [(&company, "team", &team, to_team), (&team, "author", &author, to_author)]
        {
            let key = format!("{name}.pub");
            issuer.learn_key(name, grantee);
            let arguments: Vec<_> =
                ["trust", "grant", &key].into_iter().chain(options.split(' ')).collect();
            // The grant gets CRLF line ends, as if it had been mailed from Windows.
            author
                .write(&format!("{name}.grant"), issuer.succeed(&arguments).replace('\n', "\r\n"));
        }
        user.learn_key("company", &company);
        user.succeed(&["trust", "add", "company.pub", "--for", "acme"]);
        Self { company, team, author, user, web: Web::start() }
    }

    fn with_valid_chain() -> Self {
        Self::granting("--for acme --depth 1", "--for acme")
    }

    /// Serves a session that the author has signed with both grants, and returns its URL.
    fn publish(&self, name: &str) -> String {
        let file = self.author.make_data(name, "1.0.0", CUBE);
        let report = self.author.report(&[
            "sign",
            &file,
            "--grant",
            "team.grant",
            "--grant",
            "author.grant",
        ]);
        format!(
            "{}#digest={}",
            self.web.put(&file, &self.author.read(&file)),
            report["digest"].as_str().unwrap()
        )
    }

    /// Opens `link` as the user, approving everything that would only prompt a question.
    fn open(&self, link: &str) -> FinishedCommand {
        self.user.run(&["open", link, "--headless", "--for", "0s", "--untrusted", "once"])
    }

    /// Has `issuer` extend its revocation list with `trust revoke ARGUMENTS`, serves the list and
    /// returns its URL.
    fn issue_list(&self, issuer: &User, arguments: &[&str]) -> String {
        issuer.succeed(&[&["trust", "revoke", "--list", "revoked.txt"], arguments].concat());
        self.web.put("revoked.txt", &issuer.read("revoked.txt"))
    }
}

#[test]
fn an_authors_code_loads_with_no_question_until_the_middle_key_is_revoked() {
    let acme = Company::granting("--for test --depth 1", "--for test/tool");
    acme.user.succeed(&["trust", "add", "company.pub", "--for", "test"]);
    acme.author.make_probe("tool", "");
    acme.author.succeed(&["sign", "tool.bar", "--grant", "team.grant", "--grant", "author.grant"]);
    let url = acme.web.put("tool.bar", &acme.author.read("tool.bar"));
    assert_eq!(acme.user.report(&["inspect", &url])["chain"].as_array().unwrap().len(), 3);

    acme.user.write_model("jaw.stl", [0.0; 3], 80.0);
    let (mut host, _) = acme.user.host(&["jaw.stl", "--untrusted", "ignore"]);
    host.tell(json!({ "do": "add", "name": "first", "module": url }));

    acme.user.learn_key("team", &acme.team);
    acme.user.succeed(&["trust", "revoke", "team.pub"]);
    assert!(
        host.error_of(json!({ "do": "add", "name": "second", "module": url })).contains("revoked")
    );
    acme.user.run(&["trust", "remove", "team.pub"]).failed_saying(&["--revocation"]);
    acme.user.run(&["verify", &url]).failed_saying(&["refused test/tool", "revoked"]);
    acme.user.succeed(&["trust", "remove", "team.pub", "--revocation"]);
    acme.user.succeed(&["verify", &url]);
}

#[test]
fn a_followed_list_stops_a_stolen_key_even_from_the_cache_and_cannot_be_taken_back() {
    let acme = Company::with_valid_chain();
    let link = acme.publish("acme/rounds");
    acme.user.succeed(&["trust", "follow", &acme.issue_list(&acme.company, &[])]);
    let empty = acme.company.read("revoked.txt");
    acme.open(&link).success();

    acme.issue_list(&acme.company, &["team.pub"]);
    acme.open(&link).failed_saying(&["revoked"]);
    acme.web.put("revoked.txt", &empty);
    let replayed = acme.open(&link);
    assert!(
        replayed.stderr.contains("has been seen before")
            && replayed.stderr.contains("has been revoked")
    );
    std::fs::remove_file(acme.company.path("revoked.txt")).unwrap();
    for _ in 0..3 {
        acme.issue_list(&acme.company, &[]);
    }
    assert!(acme.open(&link).stderr.contains("lacks revocations"));
    acme.web.clear();
    acme.open(&link).failed_saying(&["revoked"]);
}

#[test]
fn a_team_revokes_one_bundle_within_its_scope_and_a_stale_list_is_a_warning() {
    let acme = Company::granting("--for acme/rounds --depth 1", "--for acme/rounds");
    let link = acme.publish("acme/rounds");
    let beyond = acme.company.make_data("acme/other", "1.0.0", CUBE);
    acme.team.write("team.grant", acme.author.read("team.grant"));
    acme.team.write("other.bar", acme.company.read(&beyond));
    acme.issue_list(&acme.team, &["other.bar", "--grant", "team.grant"]);
    let list =
        acme.issue_list(&acme.team, &[link.rsplit('=').next().unwrap(), "--expires", "2020-01-01"]);
    acme.user.succeed(&["trust", "follow", &list]);

    let refused = acme.open(&link);
    assert!(
        refused.code == Some(1) && refused.stderr.contains("has been revoked"),
        "{}",
        refused.stderr
    );
    let spared = acme.user.run(&["verify", acme.company.path(&beyond).to_str().unwrap()]);
    assert!(
        spared.code == Some(0) && spared.stderr.contains("stale since 2020"),
        "{}",
        spared.stderr
    );
}

#[test]
fn a_stolen_key_cannot_revoke_the_company_that_has_revoked_it() {
    let acme = Company::with_valid_chain();
    acme.team.learn_key("company", &acme.company);
    acme.team.write("team.grant", acme.author.read("team.grant"));
    acme.issue_list(&acme.team, &["company.pub", "--grant", "team.grant"]);
    acme.user.succeed(&[
        "trust",
        "follow",
        &acme.web.put("team.txt", &acme.team.read("revoked.txt")),
    ]);
    acme.user.succeed(&["trust", "follow", &acme.issue_list(&acme.company, &["team.pub"])]);
    let own = acme.company.path(&acme.company.make_data("acme/other", "1.0.0", CUBE));
    acme.user.succeed(&["verify", own.to_str().unwrap()]);
}

#[test]
fn a_grant_wider_or_deeper_than_its_parent_is_refused() {
    for (to_team, to_author) in
        [("--for acme/rounds --depth 1", "--for acme"), ("--for acme", "--for acme")]
    {
        let acme = Company::granting(to_team, to_author);
        acme.open(&acme.publish("acme/rounds")).failed_saying(&["wider than its parent"]);
    }
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs a pseudo-terminal")]
fn an_expired_grant_is_a_question() {
    let acme = Company::granting("--for acme --depth 1 --expires 2020-01-01", "--for acme");
    let link = acme.publish("acme/rounds");
    acme.user.run(&["verify", &link]).failed_saying(&["grant expired at 2020"]);
    acme.open(&link).success();

    // Answering "trust" trusts the key that had the grant, and not a stranger who signed first.
    let stranger = User::new();
    acme.author.write("both.bar", stranger.read(&stranger.make_data("acme/rounds", "1.0.0", CUBE)));
    acme.author.succeed(&["sign", "both.bar", "--grant", "team.grant", "--grant", "author.grant"]);
    let mut session =
        acme.user.start_in_terminal(&["open", acme.author.path("both.bar").to_str().unwrap()]);
    session.await_words("[i]gnore?");
    session.type_line("t");
    session.expect(json!({ "event": "joined" }));
    acme.user.succeed(&["verify", &link]);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs a pseudo-terminal")]
fn a_new_key_for_a_known_owner_is_a_loud_warning() {
    let acme = Company::with_valid_chain();
    let impostor = User::new();
    let url =
        acme.web.put("a.bar", &impostor.read(&impostor.make_data("acme/rounds", "1.0.0", CUBE)));
    acme.user.start_in_terminal(&["open", &url]).await_words("THIS IS A NEW KEY FOR acme");
    assert!(acme.open(&url).stderr.contains("THIS IS A NEW KEY FOR acme"));
}

#[test]
fn a_machines_policy_carries_the_keys_and_its_users_cannot_override_it() {
    let acme = Company::with_valid_chain();
    let student = User::new();
    let stranger = User::new();
    let theirs =
        acme.web.put("a.bar", &stranger.read(&stranger.make_data("other/rounds", "1.0.0", CUBE)));
    student.trust(&stranger);
    student.write("ours.toml", acme.user.succeed(&["trust", "export"]));
    student.succeed(&["trust", "import", "ours.toml", "--machine", "--no-questions"]);

    student.succeed(&["verify", &acme.publish("acme/rounds")]);
    student.run(&["open", &theirs, "--headless", "--untrusted", "once"]).failed_saying(&["policy"]);
    student.run(&["trust", "add", "other.pub"]).failed_saying(&["policy"]);
    student.make_probe("own", "");
    student.run(&["verify", "own.bar"]).failed_saying(&["policy"]);
    assert!(student.succeed(&["trust", "list"]).contains("overruled by policy"));
}

#[test]
fn an_imported_key_is_trusted_until_it_is_removed() {
    let acme = Company::with_valid_chain();
    let colleague = User::new();
    let link = acme.publish("acme/rounds");
    colleague.write("ours.toml", acme.user.succeed(&["trust", "export"]));
    assert_eq!(colleague.report(&["trust", "import", "ours.toml"])["key_count"], 1);
    assert_eq!(colleague.report(&["verify", &link])["trusted"], true);

    let store = colleague.report(&["trust", "export"]);
    let key = acme.company.report(&["key", "show"]);
    let keys = json!([
        { "key": key["key"], "fingerprint": key["fingerprint"], "scope": "acme/*", "allows": "native" }
    ]);
    assert_eq!((&store["keys"], &store["revocations"]), (&keys, &json!([])));
    assert_eq!(colleague.report(&["trust", "list"])["user"], store);

    let listed = colleague.succeed(&["trust", "list"]);
    colleague.succeed(&["trust", "remove", listed.split_whitespace().nth(1).unwrap()]);
    colleague.run(&["verify", &link]).failed_saying(&["not trusted"]);
}

#[test]
#[ignore = "needs ssh-keygen"]
fn ssh_keygen_checks_each_link_of_a_chain() {
    let acme = Company::with_valid_chain();
    acme.publish("acme/rounds");
    zip::ZipArchive::new(std::io::Cursor::new(acme.author.read("rounds.bar")))
        .unwrap()
        .extract(acme.author.path(""))
        .unwrap();
    acme.author.write("company", format!("acme/* {}", acme.company.succeed(&["key", "show"])));
    acme.author.shell(
        r#"verify() { ssh-keygen -Y verify -I acme/rounds -f "$1" -n "$2" -s "$3" < "$4"; }
        for link in team author; do
            tr -d '\r' < $link.grant | head -1 > $link; tr -d '\r' < $link.grant | tail -n +2 > $link.sig
        done
        verify company madake-grant team.sig team
        verify team madake-grant author.sig author
        verify author madake-module signatures/*.sig manifest.toml"#,
    );
}

#[test]
#[ignore = "needs ssh-keygen and ssh-agent"]
fn a_key_may_have_a_passphrase_or_be_in_an_agent_but_not_be_rsa() {
    let author = User::new();
    let file = author.make_data("acme/tool", "1.0.0", "");
    author.shell(
        "ssh-keygen -t ed25519 -N secret -f locked; ssh-keygen -t ed25519 -N '' -f held; ssh-keygen -t rsa -N '' -f old
         printf '#!/bin/sh\necho secret' > askpass; chmod +x askpass",
    );
    let _agent = Daemon::start(
        author.program("ssh-agent", &["-D", "-a", "agent"]).stdout(std::process::Stdio::null()),
    );
    crate::support::eventually("the agent listens", || author.path("agent").exists().then_some(()));
    author.shell("SSH_AUTH_SOCK=agent ssh-add held; rm held");

    author.write("locked", format!("\u{feff}{}", author.read_text("locked").replace('\n', "\r\n")));
    for key in ["locked", "held.pub"] {
        let mut sign = author.command(&["sign", &file, "--key", key]);
        sign.env("SSH_AUTH_SOCK", "agent")
            .env("SSH_ASKPASS", "./askpass")
            .env("SSH_ASKPASS_REQUIRE", "force");
        FinishedCommand::of(&mut sign).success();
    }
    assert_eq!(author.report(&["verify", &file])["signers"].as_array().unwrap().len(), 3);
    author.run(&["sign", &file, "--key", "old"]).failed_saying(&[
        "ssh-rsa",
        "only ed25519",
        "ssh-keygen -t ed25519",
    ]);
    author.run(&["trust", "add", "old.pub"]).failed_saying(&[
        "ssh-rsa",
        "only ed25519",
        "ssh-keygen -t ed25519",
    ]);
}
