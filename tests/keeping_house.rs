//! Desktop registration, shell completion, `madake doctor` and checks on settings.

use crate::support::{FinishedCommand, User, web::get};

#[test]
#[ignore = "needs xdg-utils, shared-mime-info and desktop-file-utils"]
fn after_register_the_desktop_opens_links_and_bundles_with_madake() {
    let user = User::new();
    user.make_data("acme/tool", "1.0.0", "");
    let said = user.shell(concat!(
        r#"export XDG_DATA_HOME="$PWD/data" XDG_CONFIG_HOME="$PWD/config"; '"#,
        env!("CARGO_BIN_EXE_madake"),
        "' register >&2
        desktop-file-validate data/applications/madake.desktop
        grep -h bar$ data/mime/globs
        xdg-mime query default application/x-bamboo-archive
        xdg-mime query default x-scheme-handler/madake"
    ));
    assert_eq!(said, "application/x-bamboo-archive:*.bar\nmadake.desktop\nmadake.desktop\n");
}

#[test]
fn a_browser_gets_a_page_whose_link_opens_the_session() {
    let surgeon = User::new();
    surgeon.write_model("jaw.stl", [0.0; 3], 80.0);
    let (_host, link) = surgeon.host(&["jaw.stl"]);
    let page = String::from_utf8(get(&link, "text/html,*/*")).unwrap();
    assert!(page.contains("Open in Madake"), "{page}");
    User::new().join(&format!("madake:{link}")).await_object("jaw", "state", "live");
}

#[test]
fn doctor_fails_only_when_something_is_broken_and_says_what() {
    let user = User::new();
    user.succeed(&["doctor"]);
    user.write("home/trust.toml", "format = 1\ntrsut = []");
    let ran = user.run(&["doctor"]);
    assert_eq!(ran.code, Some(1));
    assert!(
        ran.stdout.lines().any(|line| line.starts_with("broken") && line.contains("line 2")),
        "{}",
        ran.stdout
    );
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs a Unix shell")]
fn bash_completes_our_commands_and_those_of_modules() {
    let user = User::new();
    user.write("completions", user.succeed(&["completions", "bash"]));
    let complete = |word: &str| {
        let line = format!(
            r#". ./completions; COMP_WORDS=(madake {word}); COMP_CWORD=1; _madake madake {word} madake; echo "${{COMPREPLY[@]}}""#
        );
        FinishedCommand::of(&mut user.program("bash", &["-c", &line])).success()
    };
    assert_eq!([complete("pub"), complete("mod")], ["publish\n", "models\n"]);
}

#[test]
fn a_setting_of_a_misspelt_module_is_wrong_usage() {
    let ran = User::new().run(&["demo", "--set", "viewr.ipd=60mm"]);
    assert_eq!(ran.code, Some(2));
    assert!(ran.stderr.contains("there is no module viewr"), "{}", ran.stderr);
}

#[test]
fn a_misspelt_setting_gets_a_warning_and_a_sound_one_does_not() {
    let user = User::new();
    user.write_model("jaw.stl", [0.0; 3], 80.0);
    let (host, _) = user.host(&["jaw.stl", "--set=asa.method=none", "--set=asa.metod=none"]);
    host.await_words("--set asa.metod has no effect");
    assert!(!host.said().contains("asa.method"), "{}", host.said());
}
