//! A user installs a third party's module, and has its command.

use crate::support::{User, modules::embedded};
use madake_registry::{Content, Draft};
use madake_runtime::standard;

/// Writes a signed bundle of the standard `models` library, under another name and with another command.
fn make_tool(author: &User, name: &str, command: &str) -> String {
    let module = embedded("madake_models");
    let (mut manifest, library) = standard::describe(module);
    manifest.module.name = name.parse().unwrap();
    manifest.commands = [(command.into(), "Measure \u{1b}[31mthings".into())].into();
    let mut draft = Draft::new(manifest);
    draft.add_library(library, Content::Bytes(module.library.into())).unwrap();
    let path = author.path(&format!("{}.bar", name.replace('/', "-")));
    draft.write(&path, None).unwrap();
    let path = path.to_str().unwrap();
    author.succeed(&["sign", path]);
    path.into()
}

#[test]
fn an_installed_modules_command_is_offered_and_runs_once_its_signer_is_trusted() {
    let (author, user) = (User::new(), User::new());
    user.write_model("jaw.stl", [0.0; 3], 80.0);
    let tool = make_tool(&author, "acme/gauge", "gauge");
    let measure = ["gauge", "info", "jaw.stl"];
    assert_eq!(user.run(&measure).code, Some(2));

    assert!(user.succeed(&["install", &tool]).contains("madake gauge"));
    let help = user.succeed(&["--help"]);
    assert!(help.contains("[acme/gauge]") && !help.contains('\u{1b}'), "{help}");
    user.run(&measure).failed_saying(&["trust"]);
    user.trust(&author);
    assert_eq!(user.report(&measure), user.report(&["models", "info", "jaw.stl"]));

    user.succeed(&["uninstall", "acme/gauge"]);
    assert_eq!(user.run(&measure).code, Some(2));
    user.run(&["uninstall", "acme/gauge"]).failed_saying(&["not installed"]);
}

#[test]
fn no_module_takes_a_command_of_madake_or_of_another_module() {
    let user = User::new();
    user.succeed(&["install", &make_tool(&user, "acme/gauge", "gauge")]);
    for (command, why) in [("host", "of its own"), ("models", "of its own"), ("gauge", "already")] {
        user.run(&["install", &make_tool(&user, "rival/gauge", command)]).failed_saying(&[why]);
    }
    let data = user.make_data("acme/data", "1.0.0", "");
    user.run(&["install", &data]).failed_saying(&["no commands"]);
}
