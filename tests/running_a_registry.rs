//! Registries: publishing modules, resolving versions, yanking and updating.

use crate::support::bundles::dependency_table;
use crate::support::modules::prebuilt_as;
use crate::support::web::{Web, get};
use crate::support::{FinishedCommand, User, eventually, systems::Daemon};
use serde_json::json;

#[test]
fn a_server_takes_only_what_it_trusts_for_that_name_and_never_changes_a_version() {
    let (keeper, author) = (User::new(), User::new());
    let (_server, url) = keeper.serve_registry();
    let publish =
        |name, rest| author.run(&["publish", &author.make_data(name, "1.0.0", rest), "--to", &url]);
    publish("acme/tool", "").failed_saying(&["is not trusted", "administrator"]);

    keeper.learn_key("author", &author);
    keeper.succeed(&["trust", "add", "author.pub", "--for", "acme"]);
    let link = publish("acme/tool", "").success();
    assert!(link.starts_with(&format!("{url}acme/tool/1.0.0.bar#digest=")), "{link}");
    assert_eq!(publish("acme/tool", "").success(), link, "publishing again does no harm");
    publish("acme/tool", "description = 'other'")
        .failed_saying(&["published already", "raise the version"]);
    publish("rival/tool", "").failed_saying(&["is not trusted"]);
    let stranger = User::new();
    stranger.write("tool.bar", keeper.read("registry/acme/tool/1.0.0.bar"));
    stranger.succeed(&["sign", "tool.bar"]);
    stranger.run(&["publish", "tool.bar", "--to", &url]).failed_saying(&["is not trusted"]);
    assert_eq!(author.report(&["verify", link.trim()])["signers"].as_array().unwrap().len(), 1);
}

#[test]
fn a_server_gives_out_no_bundle_from_outside_its_folder() {
    let keeper = User::new();
    let (_server, url) = keeper.serve_registry();
    let secret = keeper.path(&keeper.make_data("acme/secret", "1.0.0", ""));
    let path = secret.display().to_string().replace('\\', "/");
    assert!(get(&format!("{url}{path}"), "*/*").starts_with(b"HTTP/1.0 404"));
}

#[test]
fn publishing_overwrites_no_home_page() {
    let author = User::new();
    author.write("site/index.html", "Welcome");
    author
        .run(&["publish", &author.make_data("acme/tool", "1.0.0", ""), "--to", "site"])
        .failed_saying(&["in the way"]);
    assert_eq!(author.read("site/index.html"), b"Welcome");
}

#[test]
fn a_session_encloses_the_local_bundles_that_it_names_and_so_opens_anywhere() {
    let (author, guest) = (User::new(), User::new());
    author.make_drone();
    let file = author.make_data(
        "ward/air",
        "1.0.0",
        "[[objects]]\nname = 'scout'\nmodule = 'example/drone'\nfrom = { url = '../drone.bar' }",
    );
    std::fs::remove_file(author.path("drone.bar")).unwrap();
    author.succeed(&["update", &file, "--to-version", "1.0.1"]);
    guest.trust(&author);
    guest
        .start(&["open", &Web::start().put(&file, &author.read(&file))])
        .await_object("scout", "state", "live");
}

#[test]
fn descriptions_stay_text_in_the_page_and_the_terminal() {
    let author = User::new();
    author.release(
        "acme/tool",
        "1.0.0",
        r#"description = "<script>x</script>\u001b[2J\nsigner forged""#,
    );
    let (_server, url) = author.serve_registry();
    let page = String::from_utf8(get(&url, "text/html")).unwrap();
    let signer = author.report(&["key", "show"])["fingerprint"].as_str().unwrap().to_owned();
    assert!(
        ["acme/tool", "1.0.0", &signer, "&lt;script&gt;"].iter().all(|text| page.contains(text)),
        "{page}"
    );

    let shown = author.succeed(&["inspect", "tool.bar"]);
    assert!(!shown.contains('\x1b') && !shown.contains("\nsigner forged"), "{shown:?}");
}

#[test]
fn a_session_keeps_its_pins_through_a_yank_until_it_is_updated() {
    let author = User::new();
    for version in ["1.0.0", "1.1.0", "2.0.0"] {
        author.release("acme/tool", version, "");
    }
    let (_server, url) = author.serve_registry();
    author.try_session(&url, &[("acme/tool", "1")]).success();
    assert_eq!(author.pins(), ["tool/1.1.0"]);

    author.succeed(&["registry", "yank", "registry", "acme/tool", "1.1.0"]);
    let mut session = author.start(&["open", "session.bar"]);
    session.expect(json!({ "event": "module", "name": "acme/tool", "state": "loaded" }));
    session.await_words("acme/tool 1.1.0 has been yanked");
    author.succeed(&["update", "session.bar"]);
    assert_eq!(author.pins(), ["tool/1.0.0"]);

    author.release("acme/tool", "1.2.0", "");
    assert_eq!(author.pins(), ["tool/1.0.0"]);
    author.succeed(&["update", "session.bar"]);
    assert_eq!(author.pins(), ["tool/1.2.0"]);
    author.succeed(&["verify", "session.bar"]);
}

#[test]
fn a_diamond_gets_versions_that_go_together_or_names_both_requirers() {
    let author = User::new();
    let web = Web::start();
    let url = web.url("registry");
    for version in ["1.0.0", "1.4.0", "2.0.0"] {
        author.release("acme/base", version, "");
    }
    for (name, version, base) in
        [("acme/left", "1.0.0", "1"), ("acme/left", "1.1.0", "2"), ("acme/right", "1.0.0", "1.2")]
    {
        author.release(name, version, &dependency_table(&url, &[("acme/base", base)]));
    }
    web.mirror("registry", &author.path("registry"));

    author.try_session(&url, &[("acme/left", "1"), ("acme/right", "1")]).success();
    assert_eq!(author.pins(), ["base/1.4.0", "left/1.0.0", "right/1.0.0"]);
    let conflict = author.try_session(&url, &[("acme/left", "1.1"), ("acme/right", "1")]);
    conflict.failed_saying(&[
        "acme/left 1.1.0 needs acme/base ^2",
        "acme/right 1.0.0 needs acme/base ^1.2",
    ]);
}

#[test]
fn a_session_gets_the_module_of_a_listed_object_from_a_registry() {
    let (author, guest) = (User::new(), User::new());
    author.make_drone();
    author.succeed(&["publish", "drone.bar", "--to", "registry"]);
    let (_server, url) = author.serve_registry();
    let object = format!(
        "[[objects]]\nname = 'scout'\nmodule = 'example/drone'\nfrom = {{ registry = '{url}' }}"
    );
    let link =
        author.succeed(&["publish", &author.make_data("ward/air", "1.0.0", &object), "--to", &url]);
    guest.trust(&author);
    guest.start(&["open", link.trim()]).await_object("scout", "state", "live");
}

const NGINX: &str = "daemon off; master_process off; pid nginx.pid; events {}
    http { access_log off; server { listen 127.0.0.1:PORT ssl; root registry;
    ssl_certificate site.crt; ssl_certificate_key site.key; } }";

#[test]
#[ignore = "needs nginx, openssl and libfaketime"]
fn a_registry_works_behind_nginx_over_https_with_a_private_authority() {
    let (author, reader) = (User::new(), User::new());
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let url = format!("https://localhost:{port}");
    author.make_certificate("DNS:localhost", 0);
    author.release("acme/base", "1.0.0", "");
    author.release("acme/tool", "1.0.0", &dependency_table("../..", &[("acme/base", "1")]));
    author.write("nginx.conf", NGINX.replace("PORT", &port.to_string()));
    let prefix = author.path("").display().to_string();
    let _nginx = Daemon::start(
        &mut author.program("nginx", &["-p", &prefix, "-c", "nginx.conf", "-e", "stderr"]),
    );
    eventually("nginx listens", || std::net::TcpStream::connect(("127.0.0.1", port)).ok());

    reader.trust(&author);
    let tool = format!("{url}/acme/tool/1.0.0.bar");
    reader.run(&["verify", &tool]).failed_saying(&["certificate", "SSL_CERT_FILE"]);
    reader.write_model("jaw.stl", [0.0; 3], 80.0);
    let mut host = reader.command(&[
        "host",
        "jaw.stl",
        "--with",
        &tool,
        "--headless",
        "--json",
        "--for",
        "0s",
    ]);
    let events = FinishedCommand::of(host.env("SSL_CERT_FILE", author.path("ca.crt"))).success();
    assert!(events.contains(r#""name":"acme/base","state":"loaded""#), "{events}");
}

/// Whether any file below `path` contains the model's name in clear, as a zip's directory would.
fn shows_the_model(path: &std::path::Path) -> bool {
    match std::fs::read(path) {
        Ok(bytes) => String::from_utf8_lossy(&bytes).contains("patient.stl"),
        Err(_) => path.read_dir().unwrap().any(|entry| shows_the_model(&entry.unwrap().path())),
    }
}

#[test]
fn a_private_session_is_sealed_on_the_server_on_the_wire_and_in_the_cache() {
    let (keeper, surgeon, colleague) = (User::new(), User::new(), User::new());
    surgeon.write_model("case/patient.stl", [0.0; 3], 80.0);
    let rest = "[pack]\ninclude = ['patient.stl']\n[[objects]]\nname = 'patient'\nmodule = 'madake/rigid'\nconfig = { model = 'patient.stl' }";
    surgeon.make_data("ward/case", "1.0.0", rest);
    assert!(shows_the_model(&surgeon.path("case.bar")));
    let (_server, url) = keeper.serve_registry();
    let publish = || surgeon.run(&["publish", "case.bar", "--to", &url, "--private"]);
    publish().failed_saying(&["is not trusted"]);
    keeper.learn_key("surgeon", &surgeon);
    keeper.succeed(&["trust", "add", "surgeon.pub", "--for", "ward/case"]);

    let (_host, hosted) = surgeon.host(&["case/patient.stl"]);
    for link in [publish().success().trim(), &hosted] {
        colleague.join(link).await_object("patient", "state", "live");
        let sent = String::from_utf8_lossy(&get(link, "*/*")).into_owned();
        assert!(sent.contains("200 OK") && !sent.contains("patient.stl"));
        let keyless = link.split("&key").next().unwrap();
        colleague
            .run(&["open", keyless, "--headless"])
            .failed_saying(&["private", "key is missing"]);
    }
    for folder in [keeper.path("registry"), surgeon.path("home"), colleague.path("home")] {
        assert!(!shows_the_model(&folder), "{}", folder.display());
    }
}

#[test]
fn the_page_shows_each_module_with_its_picture_and_a_script_adds_one_from_the_list() {
    let keeper = User::new();
    let (_server, url) = keeper.serve_registry();
    image::RgbImage::new(4, 4).save(keeper.path("small.png")).unwrap();
    keeper.write("atlas/picture.png", keeper.read("small.png"));
    let atlas = keeper.make_data("acme/atlas", "1.0.0", "description = 'Bones & <b>joints'");
    keeper.write("counter.bar", std::fs::read(prebuilt_as("counter", "acme/counter")).unwrap());
    keeper.succeed(&["sign", "counter.bar"]);
    for bundle in [&atlas, "counter.bar"] {
        keeper.succeed(&["publish", bundle, "--to", &url]);
    }
    let page = String::from_utf8(get(&url, "text/html")).unwrap();
    for words in
        ["Bones &amp; &lt;b&gt;joints", "Signed by <code>SHA256:", "acme/counter/", "runs only on"]
    {
        assert!(page.contains(words), "no {words:?} in {page}");
    }
    let picture = page
        .split_once("<img")
        .unwrap()
        .1
        .split("src=\"")
        .nth(1)
        .unwrap()
        .split('"')
        .next()
        .unwrap();
    assert!(get(&format!("{url}{picture}"), "*/*").ends_with(&keeper.read("small.png")));

    let (mut host, _) = keeper.host(&[]);
    let modules = host.tell(json!({ "do": "registry", "url": url }))["modules"].take();
    assert_eq!((modules.as_array().unwrap().len(), &modules[0]["portable"]), (1, &json!(false)));
    host.tell(json!({ "do": "add", "name": "counter", "module": modules[0]["url"] }));
    host.await_live(&["counter"]);
}
