//! The Windows packages under Wine, beside participants on Linux and in a browser.

use crate::support::browser::Chromium;
use crate::support::browser_session::{LAPTOP, await_model};
use crate::support::control_stream::move_jaw_in_turn;
use crate::support::participant::Participant;
use crate::support::pictures::{find, is_bone};
use crate::support::sound::SoundServer;
use crate::support::systems::Lan;
use crate::support::wine::WindowsMachine;
use crate::support::{
    FinishedCommand, REPOSITORY, User, eventually, package, platform, screen::Screen,
};
use serde_json::json;

fn await_jaw_on(screen: &Screen) {
    eventually("the window shows the jaw", || {
        (find(&screen.grab(), is_bone).0 > 0.01).then_some(())
    });
}

#[test]
#[ignore = "needs root, Wine and the Windows packages"]
fn the_archive_runs_the_demo_and_keeps_its_files_private() {
    let lan = Lan::of(1, "zip");
    let windows = WindowsMachine::install(&lan, None);
    let user = &windows.user;
    user.shell(&format!("python3 -m zipfile -e '{}' .; mv madake-* zip", package("-windows.zip")));
    assert!(user.read_text("zip/THIRD-PARTY").contains("= cpal v"));
    let mut demo = windows.command(&["wine", "zip/madake.exe", "demo"]);
    let demo = FinishedCommand::of(demo.env_remove("MADAKE_HOME"));
    assert!(demo.stderr.contains("downloaded, verified and loaded"), "{}", demo.stderr);
    assert_eq!(demo.code, Some(0));
    // Wine turns an access list into a mode, with the system as the group.
    for name in ["key", "cache"] {
        assert_eq!(platform::mode(&windows.local_data().join("Madake").join(name)) & 0o007, 0);
    }

    // With no window and no terminal, a session must not run on unseen.
    let unseen = FinishedCommand::of(user.command(&["demo"]).env("MADAKE_NO_TERMINAL", "1"));
    assert!(unseen.stderr.contains("error: no window can be opened"), "{}", unseen.stderr);
}

#[test]
#[ignore = "needs root, Wine and the Windows packages, Xvfb and Chromium"]
fn windows_hosts_linux_and_a_browser_runs_an_object_packed_on_linux_and_leaves_on_ctrl_c() {
    let (lan, screen) = (Lan::of(3, "host"), Screen::start());
    let windows = WindowsMachine::install(&lan, Some(&screen.display));
    windows.user.write_model("jaw.stl", [0.0; 3], 80.0);
    let arguments = ["host", "jaw.stl", "--lan", "--json", "--set", "sandbox.ask=false"];
    let mut host = Participant::piped(&mut windows.user.command(&arguments));
    let link = host.link();
    await_jaw_on(&screen);
    let colleague = lan.user(1);
    let mut guest = colleague.join(&link);
    let chromium = Chromium::start(&lan.user(2), &[]);
    let mut tab = chromium.join(&link, LAPTOP);
    await_model(&tab);
    move_jaw_in_turn([&mut host, &mut guest, &mut tab]);

    let drone = format!("{REPOSITORY}/examples/drone");
    colleague.pack_wasm(drone.as_ref(), &["-o", "drone.bar"]);
    guest.tell(json!({ "do": "add", "name": "drone", "module": "drone.bar" }));
    host.await_live(&["drone"]);
    assert_eq!(host.tell(json!({ "do": "modules" }))["sandboxed"], json!(["example/drone"]));

    // Wine turns SIGINT into the console's Ctrl-C.
    host.interrupt();
    assert!(host.await_exit().success(), "{}", host.said());
    let (mut host, _) = windows.user.resume(&[]);
    host.await_place("jaw", 3.0);
}

#[test]
#[ignore = "needs root, Wine and the Windows packages, and Chromium"]
fn linux_hosts_windows_and_a_browser() {
    let lan = Lan::of(3, "guest");
    let windows = WindowsMachine::install(&lan, None);
    let surgeon = lan.user(1);
    let (mut host, link) = surgeon.host_jaw(&["--lan"]);
    let mut guest = windows.user.join(&link);
    let chromium = Chromium::start(&lan.user(2), &[]);
    move_jaw_in_turn([&mut host, &mut guest, &mut chromium.join(&link, LAPTOP)]);
}

#[test]
#[ignore = "needs root, Wine and the Windows packages, and Xvfb"]
fn the_desktop_opens_a_link_and_a_saved_session_until_madake_is_uninstalled() {
    let (lan, screen) = (Lan::of(2, "desktop"), Screen::start());
    let windows = WindowsMachine::install(&lan, Some(&screen.display));
    let surgeon = lan.user(1);
    windows.user.trust(&surgeon);
    // Wine's shell takes only 260 characters, and a private session's link has more.
    let (mut host, link) = surgeon.host_jaw(&["--lan", "--public"]);
    host.tell(json!({ "do": "save", "path": windows.user.path("plan.bar") }));
    // Windows merges a user's classes with the machine's, and Wine does not.
    windows.run_quietly(&["wine", "reg", "copy", r"HKCU\Software\Classes", "HKCR", "/s", "/f"]);
    for opened in [&format!("madake:{link}"), "plan.bar"] {
        windows.run_quietly(&["wine", "start", opened]);
        await_jaw_on(&screen);
        windows.run_quietly(&["wine", "taskkill", "/im", "madake.exe"]);
        eventually("the window closes", || (find(&screen.grab(), is_bone).0 == 0.0).then_some(()));
    }
    assert!(host.has_come(&json!({ "event": "peer", "state": "joined" })));

    let folder = windows.local_data().join("Programs/Madake");
    assert!(windows.has_registry_key(r"HKCU\Software\Classes\madake"));
    windows.run_quietly(&["wine", folder.join("uninstall.exe").to_str().unwrap(), "/S"]);
    eventually("the program is gone", || (!folder.join("madake.exe").exists()).then_some(()));
    assert!(!windows.has_registry_key(r"HKCU\Software\Classes\madake"));
}

fn write_session(author: &User, files: &[&str], included: &str) {
    let mut project = format!(
        "[module]\nname = 'aux/con'\nversion = '1.0.0'\n[pack]\ninclude = ['{included}']\n"
    );
    for (nth, file) in files.iter().enumerate() {
        author.write_model(&format!("plan/{file}"), [0.0; 3], 20.0 * (nth + 1) as f64);
        project += &format!(
            "[[objects]]\nname = 'm{nth}'\nmodule = 'madake/rigid'\nconfig = {{ model = '{file}' }}\n"
        );
    }
    author.write("plan/madake.toml", project);
    author.succeed(&["pack", "plan", "-o", "plan.bar"]);
}

/// The STL export of each of the first `count` models of `file`.
fn exports(user: &User, file: &str, count: usize) -> Vec<Vec<u8>> {
    let mut session = user.join(file);
    let export = |nth| {
        let name = format!("m{nth}");
        session.await_live(&[&name]);
        session.tell(json!({ "do": "export", "object": name, "path": "out.stl" }));
        user.read("out.stl")
    };
    (0..count).map(export).collect()
}

#[test]
#[ignore = "needs root, Wine and the Windows packages"]
fn bundles_open_on_the_other_system_whatever_their_files_names() {
    let lan = Lan::of(2, "names");
    let windows = WindowsMachine::install(&lan, None);
    let linux = lan.user(1);
    let awkward =
        ["a/jaw.stl", "a/JAW.stl", "a/CON.stl", "a/nul/x.stl", "a/c:*?.stl", "a/end./x.stl"];
    let cases: [(_, _, &[&str], _); 2] =
        [(&linux, &windows.user, &awkward, "a"), (&windows.user, &linux, &["b/c/Jaw.STL"], r"b\c")];
    for (author, reader, files, included) in cases {
        write_session(author, files, included);
        reader.write("theirs.bar", author.read("plan.bar"));
        let expected = exports(author, "plan.bar", files.len());
        assert_eq!(exports(reader, "theirs.bar", files.len()), expected);
        assert!(expected.windows(2).all(|pair| pair[0] != pair[1]));
    }
}

#[test]
#[ignore = "needs root, Wine and the Windows packages, and Rust for Windows in WINEPATH"]
fn an_object_from_new_and_pack_runs_from_a_dll_there_and_in_the_sandbox_on_linux() {
    let lan = Lan::of(2, "author");
    let windows = WindowsMachine::install(&lan, None);
    let author = &windows.user;
    author.succeed(&["new", "ball", "--name", "acme/ball"]);
    let crates = std::env::var("CARGO_HOME").unwrap();
    let mut pack = author.command(&["pack", "ball", "-o", "ball.bar"]);
    pack.env("CARGO_HOME", format!("Z:{crates}"));
    FinishedCommand::of(pack.env_remove("CARGO_TARGET_DIR").env_remove("CARGO")).success();
    author.succeed(&["sign", "ball.bar"]);

    let (mut host, link) = author.host_jaw(&["--lan"]);
    host.tell(json!({ "do": "add", "name": "ball", "module": "ball.bar" }));
    let colleague = lan.user(1);
    let mut guest = colleague.join(&link);
    for (session, sandboxed) in [(&mut host, json!([])), (&mut guest, json!(["acme/ball"]))] {
        session.await_live(&["ball"]);
        assert_eq!(session.tell(json!({ "do": "modules" }))["sandboxed"], sandboxed);
    }
}

#[test]
#[ignore = "needs root, Wine and the Windows packages, and PulseAudio"]
fn a_voice_goes_both_ways_through_the_windows_sound_devices() {
    let lan = Lan::of(2, "voice");
    let windows = WindowsMachine::install(&lan, None);
    let linux = lan.user(1);
    let users = [&windows.user, &linux];
    let servers = users.map(|user| SoundServer::start(user, 1.0));
    let (host, link) = windows.user.host_jaw(&["--lan"]);
    let mut sessions = [host, linux.join(&link)];
    let devices = sessions[0].tell(json!({ "do": "devices" }))["devices"].to_string();
    assert!(devices.contains("Headset") && devices.contains("Speakers"), "{devices}");
    for (speaker, listener) in [(1, 0), (0, 1)] {
        users[speaker].write_babble("babble.wav", 20);
        let _speech = servers[speaker].keep_speaking("babble.wav");
        sessions[speaker].set_microphone(true);
        servers[listener].await_sound();
        sessions[speaker].set_microphone(false);
    }
}
