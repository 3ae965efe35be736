//! The release archive and the Debian package, on a machine that has no source checkout.

use crate::support::{FinishedCommand, User};
use std::process::Command;

#[test]
#[ignore = "needs dpkg-deb, and root to hide the checkout"]
fn the_archive_and_the_package_run_the_demo_with_no_checkout() {
    let user = User::new();
    let checkout = env!("CARGO_MANIFEST_DIR");
    let mut build = Command::new(format!("{checkout}/packaging/build"));
    FinishedCommand::of(build.arg(user.path("")).env("MADAKE", env!("CARGO_BIN_EXE_madake")))
        .success();
    let elsewhere = tempfile::tempdir().unwrap();
    let away = elsewhere.path().display();
    user.shell(&format!(
        "tar -xzf *.tar.gz --strip-components 1 -C {away}; dpkg-deb -x *.deb {away}; cd {away}
        desktop-file-validate usr/share/applications/madake.desktop
        grep -q '= wgpu v' THIRD-PARTY; grep -q '= web-sys v' THIRD-PARTY; grep -q madake_bg.wasm madake"
    ));
    for program in ["./madake", "usr/bin/madake"] {
        let demo = format!("mount -t tmpfs none {checkout}; env -i HOME=$PWD {program} demo 2>&1");
        let story = user.shell(&format!("cd {away}; unshare --mount bash -ec '{demo}'"));
        assert!(story.contains("downloaded, verified and loaded"), "{story}");
    }
}
