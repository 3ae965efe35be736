//! `doctor`: checks that Madake can work on this machine.

use crate::{
    frontend::Verbosity, platform::desktop, session_options::LocalOptions, terminal::Terminal,
};
use anyhow::{Context, Result, anyhow, ensure};
use madake_kit::remedies::RECEIVE_BUFFER;
use madake_module::Place;
use madake_runtime::{Home, Options, Runtime, network};
use madake_signing::{Contents, SigningKey};
use madake_world::{Batch, counters::Counters, udp::Udp, viewer::Viewer};
use serde_json::{Value, json};
use std::net::{Ipv4Addr, SocketAddr};
use std::{process::Command, sync::Arc, time::Duration};

/// Fails if something is broken. What is only missing, and needed by some users, is a note.
pub(super) fn run(options: &LocalOptions, home: &Home, terminal: &Arc<Terminal>) -> Result<()> {
    let key = || match home.key_path() {
        path if path.exists() => Ok(SigningKey::read(&path)?.public().fingerprint()),
        _ => Ok("none yet; it is made on first use".into()),
    };
    let trust = || {
        let store = home.current_trust()?;
        let keys = &store.stored().trust;
        let policy = if store.stored().questions { "" } else { "; policy allows no questions" };
        if !store.stored().native {
            let count = keys.len();
            return Ok(format!(
                "{count} keys; policy allows no native code from the network{policy}"
            ));
        }
        let native = keys.iter().filter(|trust| trust.allows == Contents::Native).count();
        Ok(format!("{} keys, {native} of them for native code{policy}", keys.len()))
    };
    let cargo = || {
        let output = Command::new("cargo")
            .arg("--version")
            .output()
            .context("install Rust to pack modules that have code")?;
        Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
    };
    let glibc = madake_kernel_native::glibc_version()
        .map(|[major, minor]| format!(", glibc {major}.{minor}"));
    let checks: [(_, _, Result<String>); 10] = [
        (
            "platform",
            true,
            Ok(format!("{}{}", madake_kernel_native::TARGET, glibc.unwrap_or_default())),
        ),
        (
            "cache",
            true,
            home.scratch().map(|folder| folder.path().with_file_name("").display().to_string()),
        ),
        ("key", true, key()),
        ("trust", true, trust()),
        ("interface", true, name_interface(options)),
        ("multicast", false, try_multicast(options, terminal)),
        ("buffer", false, check_receive_buffer(terminal)),
        ("picture", false, draw_a_picture(home, terminal)),
        (
            "links",
            false,
            desktop::is_registered()
                .then(|| "madake: links open here".into())
                .ok_or(anyhow!("run `madake register` to open links from a browser")),
        ),
        ("authoring", false, cargo()),
    ];
    let mut report = Vec::<Value>::new();
    let mut lines = Vec::new();
    for (name, is_vital, outcome) in &checks {
        let (state, text) = match outcome {
            Ok(text) => ("ok", text.clone()),
            Err(error) => (if *is_vital { "broken" } else { "note" }, format!("{error:#}")),
        };
        lines.push(format!("{state:6} {name:10} {text}"));
        report.push(json!({ "check": name, "state": state, "text": text }));
    }
    terminal.report_lines(json!({ "checks": report }), lines);
    ensure!(
        checks.iter().all(|(_, is_vital, outcome)| !is_vital || outcome.is_ok()),
        "something is broken; see above"
    );
    Ok(())
}

/// Names the interface that a session with these options would use.
fn name_interface(options: &LocalOptions) -> Result<String> {
    let chosen = options.network().choose_interface(&[])?;
    Ok(match network::lan_interface() {
        Ok(outward) if outward.ip == chosen => outward.to_string(),
        Ok(outward) if options.interface.is_none() => {
            format!("{chosen}; with --lan it is {outward}, which `madake doctor --lan` tries")
        }
        _ => chosen.to_string(),
    })
}

/// Sends to a group as a session would, and listens for that. It finds a firewall or an interface
/// that stops multicast here; a switch or an access point that does shows only in a session.
fn try_multicast(options: &LocalOptions, terminal: &Arc<Terminal>) -> Result<String> {
    const ECHO_TIMEOUT: Duration = Duration::from_secs(1);
    const OTHERWISE: &str = "sessions will use unicast, which needs a link and not just a name";
    let group = SocketAddr::from((Ipv4Addr::new(239, 192, 0, 0), 23253)).into();
    let interface = options.network().choose_interface(&[])?;
    ensure!(interface.is_ipv4(), "Madake has none over IPv6; {OTHERWISE}");
    let mut runtime = Runtime::start(&options.to_options(terminal, Verbosity::Normal)?)?;
    runtime.load_standard("madake/udp")?;
    let udp = runtime.service::<Udp>()?;
    let reader = runtime.host().add_callback("doctor", Place::Root, |()| Ok(()))?;
    let sender = udp.bind_any(reader)?;
    let member = udp.join(group, None.into(), reader)?;
    udp.send(sender, &Batch::of(group, b"madake doctor"))?;

    let ours = udp.address(sender)?;
    let deadline = runtime.now() + ECHO_TIMEOUT;
    let is_heard = runtime.run_until(Some(deadline), |runtime| {
        let mut arrived = Batch::default();
        let is_heard = udp.receive(member, &mut arrived).is_ok()
            && arrived.iter().any(|(sender, _)| sender == ours);
        (is_heard || runtime.now() >= deadline).then_some(is_heard)
    })?;
    ensure!(
        is_heard,
        "it does not work on {interface}; a firewall must pass UDP port 23253, or {OTHERWISE}"
    );
    Ok(format!("works on {interface}; where the network drops it, sessions turn to unicast"))
}

/// Options without the user's settings, for the checks that are about the machine alone.
fn plain_options(terminal: &Arc<Terminal>) -> Result<Options> {
    let mut options = LocalOptions::default().to_options(terminal, Verbosity::Normal)?;
    options.reads_settings_file = false;
    Ok(options)
}

/// Asks for a UDP receive buffer as a session would.
fn check_receive_buffer(terminal: &Arc<Terminal>) -> Result<String> {
    let mut runtime = Runtime::start(&plain_options(terminal)?)?;
    let udp = runtime.load_standard("madake/udp")?;
    let counts = runtime.host().service_of::<Counters>(udp)?.counts()?;
    let count = |name: &str| {
        let found = counts.iter().find(|count| count.name == name);
        found.map(|count| count.value).with_context(|| format!("madake/udp has no count of {name}"))
    };
    judge_receive_buffer(count("receive_buffer")?, count("receive_buffer_wanted")?)
}

fn judge_receive_buffer(granted: u64, wanted: u64) -> Result<String> {
    ensure!(
        granted >= wanted,
        "the system limits a UDP receive buffer to {granted} bytes, so a burst, such as of many DIS entities, loses datagrams; {RECEIVE_BUFFER}"
    );
    Ok(format!("a UDP socket has a receive buffer of {granted} bytes"))
}

/// Shows that modules load from the cache, and that there is a graphics adapter.
fn draw_a_picture(home: &Home, terminal: &Arc<Terminal>) -> Result<String> {
    let mut options = plain_options(terminal)?;
    options.settings.insert("viewer.size".into(), "16x16".into());
    let mut runtime = Runtime::start(&options)?;
    let scratch = home.scratch()?;
    runtime.load_standard("madake/viewer")?;
    let viewer = runtime.service::<Viewer>()?;
    let path = scratch.path().join("test.png");
    runtime.wait_for(|reply| viewer.screenshot(path.to_string_lossy().as_ref().into(), reply))?;
    Ok("modules load, and the graphics adapter draws".into())
}

#[cfg(test)]
#[cfg(target_os = "linux")]
mod tests {
    use super::judge_receive_buffer;

    #[test]
    fn debians_receive_buffer_is_too_small_and_the_remedy_is_given() {
        let note = judge_receive_buffer(212_992, 4 << 20).unwrap_err().to_string();
        assert!(note.contains("212992 bytes") && note.contains("net.core.rmem_max=4194304"));
        assert!(judge_receive_buffer(4 << 20, 4 << 20).is_ok());
    }
}
