//! The release archive, the Debian package and the wheel, on a machine that has no source checkout.

use crate::support::browser::Chromium;
use crate::support::browser_session::{END_OF_FIRST_SLIDER, WIDE};
use crate::support::systems::{Daemon, Lan};
use crate::support::{FinishedCommand, REPOSITORY, User, eventually, pictures::find};
use serde_json::json;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

/// A user with the packages in their folder.
fn with_packages() -> User {
    let user = User::new();
    let mut build = Command::new(format!("{REPOSITORY}/packaging/build"));
    build.arg(user.path("")).env("MADAKE", env!("CARGO_BIN_EXE_madake"));
    FinishedCommand::of(&mut build).success();
    user
}

#[test]
#[ignore = "needs dpkg-deb, and root to hide the checkout"]
fn the_archive_and_the_package_run_the_demo_with_no_checkout() {
    let user = with_packages();
    let elsewhere = tempfile::tempdir().unwrap();
    let away = elsewhere.path().display();
    user.shell(&format!(
        "tar -xzf *.tar.gz --strip-components 1 -C {away}; dpkg-deb -x *.deb {away}; cd {away}
        desktop-file-validate usr/share/applications/madake.desktop
        grep -q '= wgpu v' THIRD-PARTY; grep -q '= web-sys v' THIRD-PARTY; grep -q madake_bg.wasm madake"
    ));
    for program in ["./madake", "usr/bin/madake"] {
        let demo =
            format!("mount -t tmpfs none {REPOSITORY}; env -i HOME=$PWD {program} demo 2>&1");
        let story = user.shell(&format!("cd {away}; unshare --mount bash -ec '{demo}'"));
        assert!(story.contains("downloaded, verified and loaded"), "{story}");
    }
}

#[test]
#[ignore = "needs dpkg-deb, Python with venv and its package index, root and Chromium"]
fn the_wheel_alone_runs_the_manuals_script_whose_slider_a_browser_moves() {
    let packager = with_packages();
    packager.shell("python3 -m venv clean; clean/bin/pip install -q madake-*.whl");
    assert!(packager.shell("env -i clean/bin/madake --version").starts_with("madake "));
    let script = include_str!("../docs/python.md").split("```python\n").nth(1).unwrap();
    let script = script.split("```").next().unwrap();
    assert!(script.lines().count() <= 10);

    let lan = Lan::of(1, "wheel");
    let researcher = lan.user(0);
    researcher.write("wave_script.py", script);
    let python = packager.path("clean/bin/python");
    let words = ["-i", "HOME=.", "PATH=/nowhere", python.to_str().unwrap(), "-u", "wave_script.py"];
    let mut running = Daemon::start(researcher.program("env", &words).stdout(Stdio::piped()));
    let link = BufReader::new(running.0.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();

    let chromium = Chromium::start(&researcher, &[]);
    let mut tab = chromium.join(&link, WIDE);
    tab.await_live(&["wave", "controls"]);
    let is_wave = |[red, _, blue]: [u8; 3]| blue > 150 && red < 60;
    eventually("the wave shows", || (find(&tab.picture(), is_wave).0 > 0.02).then_some(()));
    let arrays = json!({ "do": "arrays", "object": "wave" });
    let before = tab.tell(arrays.clone());
    eventually("the wave changes", || {
        tab.click(END_OF_FIRST_SLIDER);
        (tab.tell(arrays.clone()) != before).then_some(())
    });
    assert!(tab.control("controls", "height").as_f64().unwrap() > 0.3);
}
