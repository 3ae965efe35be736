//! `lab bench wire`: round-trip latency and message throughput between an object's owner and a
//! guest's copy. Both are in an ordinary session of `madake host` and `madake open`.

use super::two_processes::TwoProcessOptions;
use crate::{ExperimentRunner, Findings, peer_process::PeerProcess};
use madake_bundle::{Content, Draft};
use madake_kernel_native::{TARGET, describe_library};
use madake_module::{Error, Result};
use serde_json::json;
use std::env::consts::DLL_SUFFIX;
use std::path::Path;
use std::time::{Duration, Instant};

/// How long after the measurements should have ended each process exits by itself.
const PROCESS_GRACE_TIME: Duration = Duration::from_secs(60);

pub(super) fn run(options: &TwoProcessOptions, runner: &ExperimentRunner) -> Result<Findings> {
    let folder = tempfile::tempdir()?;
    write_echo_bundle(&folder.path().join("echo.bar"))?;
    let lifetime = format!("--for={}s", (2 * options.spell + PROCESS_GRACE_TIME).as_secs());
    let common = [lifetime.as_str(), "--untrusted=once"];
    let transport = format!("--transport={}", options.transport.name());
    let mut host =
        PeerProcess::start(folder.path(), 0, &[&["host", &transport], &common[..]].concat())?;
    let link = host.await_link()?;
    // Whoever adds an object owns it. One that the session lists could be adopted by the guest.
    let config = json!({ "spell": options.spell });
    host.send_command(
        &json!({ "do": "add", "name": "echo", "module": "echo.bar", "config": config }),
    )?;
    let mut guest =
        PeerProcess::start(folder.path(), 1, &[&["open", &link], &common[..]].concat())?;
    runner.sleep_until(Instant::now() + 2 * options.spell)?;
    let mut logged_number = || {
        let line = guest.await_line("event", "object-log")?;
        line["text"].as_str().unwrap_or_default().parse::<f64>().map_err(Error::new)
    };
    Ok(summarise(logged_number()?, logged_number()?))
}

fn write_echo_bundle(path: &Path) -> Result<()> {
    let (crate_name, _, code) = madake_embed::shared_library!(madake_echo);
    let module =
        json!({ "name": "lab/echo", "version": "1.0.0", "tier": "object", "offers": ["object/1"] });
    let manifest =
        serde_json::from_value(json!({ "format": 1, "module": module })).map_err(Error::new)?;
    let library = describe_library(crate_name, TARGET, &format!("echo{DLL_SUFFIX}"));
    let mut draft = Draft::new(manifest);
    draft.add_library(library, Content::Bytes(code.into())).map_err(Error::new)?;
    draft.write(path, None).map_err(Error::new)?;
    Ok(())
}

/// Reports the median round trip and the messages a second. Either figure is zero if it had no
/// samples, which is a failure.
fn summarise(round_trip_seconds: f64, rate: f64) -> Findings {
    let microseconds = round_trip_seconds * 1e6;
    let mut failures = Vec::new();
    if round_trip_seconds <= 0.0 {
        failures.push("no round trip was measured".into());
    }
    if rate <= 0.0 {
        failures.push("no messages were delivered".into());
    }
    Findings {
        json: json!({ "round_trip_us": microseconds, "messages_per_second": rate }),
        lines: vec![
            format!("a round trip of 64 bytes: {microseconds:.1} µs, in the median"),
            format!("messages of 64 bytes delivered: {:.2} million a second", rate / 1e6),
        ],
        failures,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_measurement_with_no_samples_fails() {
        let failures = |seconds, rate| summarise(seconds, rate).failures.len();
        assert_eq!([failures(36e-6, 2e6), failures(0.0, 2e6), failures(36e-6, 0.0)], [0, 1, 1]);
    }
}
