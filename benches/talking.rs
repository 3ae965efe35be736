//! Measures voice through real processes: its `quality`, its `delay`, the `echo`, and what a `crowd` costs.
//! The `drift` takes 20 minutes. It needs root, PulseAudio, espeak-ng, libfaketime and `MADAKE_TEST_PYTHON`.

#[expect(unused, reason = "other benchmarks use the rest")]
mod meters;
#[path = "../tests/support/mod.rs"]
#[expect(unused, reason = "the tests use the rest")]
mod support;

use serde_json::json;
use std::thread::sleep;
use std::time::Duration;
use support::sound::SoundServer;
use support::{User, eventually, systems::Lan};

const JITTER: &str = "delay=40ms,jitter=10ms";
const NETWORK_MILLISECONDS: f64 = 40.0;
const CROWD: usize = 30;

fn main() {
    let parts = [
        ("quality", quality as fn() -> bool),
        ("delay", delay),
        ("echo", echo),
        ("crowd", crowd),
        ("drift", drift),
    ];
    let missed = parts.iter().filter(|(name, measure)| meters::is_wanted(name) && !measure());
    let missed = Vec::from_iter(missed.map(|(name, _)| name));
    assert!(missed.is_empty(), "these miss their goals: {missed:?}");
}

/// Writes speech, and returns how long it takes with a second to spare.
fn say(user: &User, arguments: &[&str]) -> Duration {
    let seconds = user.speech(&[&["say"], arguments].concat())["seconds"].as_f64().unwrap();
    Duration::from_secs_f64(seconds + 1.0)
}

fn quality() -> bool {
    let score = |faults: &str, measure: &str| {
        let user = User::new();
        let duration = say(&user, &["said.wav"]);
        let (mut host, link) = user.host_jaw(&["--set", "voice.output=heard.wav"]);
        let mut guest =
            user.join_with(&link, &["--set", "voice.input=said.wav", "--impair", faults]);
        host.expect(json!({ "event": "peer", "state": "joined" }));
        guest.set_microphone(true);
        sleep(duration);
        host.quit();
        let scores = user.speech(&["score", "said.wav", "heard.wav"]);
        println!("with {faults}: {scores}");
        scores[measure].as_f64().unwrap()
    };
    [score(JITTER, "pesq") >= 3.5, score(&format!("{JITTER},loss=10%"), "stoi") >= 0.9] == [true; 2]
}

/// Returns whether Madake adds at most 100 ms at first, and after each of `waits`.
fn measure_delay(faults: &str, speeds: [f64; 2], waits: &[Duration]) -> bool {
    let [speaker, listener] = [(); 2].map(|()| User::new());
    let servers =
        [SoundServer::start(&speaker, speeds[0]), SoundServer::start(&listener, speeds[1])];
    let addresses =
        [&speaker, &listener].map(|user| format!("unix:{}", user.path("pulse/native").display()));
    say(&speaker, &["said.wav"]);
    let (_host, link) = listener.host_jaw(&[]);
    let mut guest = speaker.join_with(&link, &["--impair", faults]);
    guest.set_microphone(true);
    let _speech = servers[0].keep_speaking("said.wav");
    let mut is_met = true;
    for wait in waits {
        sleep(*wait);
        let measured = speaker.speech(&["delay", &addresses[0], &addresses[1]]);
        let added = measured["milliseconds"].as_f64().unwrap() - NETWORK_MILLISECONDS;
        println!(
            "with {faults} and clocks at {speeds:?}, after {wait:?} more: {added:.0} ms are added"
        );
        is_met &= added <= 100.0;
    }
    is_met
}

fn delay() -> bool {
    let waits = [Duration::from_secs(3); 2];
    ["delay=40ms", JITTER].map(|faults| measure_delay(faults, [1.0; 2], &waits)) == [true; 2]
}

fn drift() -> bool {
    let waits = [3, 300, 300, 300, 300].map(Duration::from_secs);
    std::thread::scope(|scope| {
        let run = |speeds| scope.spawn(move || measure_delay("delay=40ms", speeds, &waits));
        [[1.0002, 1.0], [1.0, 1.0002]].map(run).map(|thread| thread.join().unwrap()) == [true; 2]
    })
}

/// The far participant speaks twice, and the near one joins in the second time.
fn echo() -> bool {
    let user = User::new();
    let duration = say(&user, &["far.wav"]);
    say(&user, &["near.wav", "en-us+f3"]);
    let devices = SoundServer::start(&user, 1.0);
    let mut room = user.python("speech.py", &["room"]);
    room.expect(json!({ "event": "listening" }));
    let (mut near, link) = user.host_jaw(&[]);
    let mut listener = user.join_with(&link, &["--set", "voice.output=none"]);
    let mut far =
        user.join_with(&link, &["--set", "voice.input=far.wav", "--set", "voice.output=none"]);
    near.set_microphone(true);
    let far_id = far.id();
    eventually("the listener knows the far participant", || {
        listener.attempt(json!({ "do": "volume", "peer": far_id, "volume": 0 }))["ok"]
            .as_bool()?
            .then_some(())
    });
    for (recording, is_interrupted) in [("echo.wav", false), ("both.wav", true)] {
        listener.tell(json!({ "do": "device", "kind": "output", "device": recording }));
        far.set_microphone(true);
        let _speech = is_interrupted.then(|| devices.client("exec paplay -d mouth near.wav"));
        sleep(duration);
        far.set_microphone(false);
    }
    listener.quit();
    let decibels = user.speech(&["echo_loss", "far.wav", "echo.wav"])["decibels"].as_f64().unwrap();
    let stoi = user.speech(&["score", "near.wav", "both.wav"])["stoi"].as_f64().unwrap();
    println!("the echo is {decibels:.0} dB down, and speech over it has a STOI of {stoi:.2}");
    decibels >= 30.0 && stoi >= 0.75
}

/// The listener has a machine of its own, and all that its network card receives is counted.
fn crowd() -> bool {
    let lan = Lan::of(2, "crowd");
    let [others, listener] = [0, 1].map(|nth| lan.user(nth));
    let duration = say(&others, &["said.wav"]) - Duration::from_secs(3);
    let options = [
        "--lan",
        "--avatar",
        "madake/avatar",
        "--set",
        "voice.input=said.wav",
        "--set",
        "voice.output=none",
    ];
    let (host, link) = others.host_jaw(&options);
    let mut members =
        Vec::from_iter((2..CROWD).map(|_| others.join_with(&link, &options)).chain([host]));
    let _devices = SoundServer::start(&listener, 1.0);
    let mut session = listener.join_with(&link, &options[..3]);
    eventually("all are here", || (session.peer_count() == CROWD - 1).then_some(()));
    sleep(Duration::from_secs(20));
    let received = || {
        listener
            .shell("cat /sys/class/net/cable/statistics/rx_bytes")
            .trim()
            .parse::<f64>()
            .unwrap()
    };
    let mut is_met = true;
    for speaking in [0, 3, CROWD - 1] {
        for member in &mut members[..speaking] {
            member.set_microphone(false);
            member.set_microphone(true);
        }
        sleep(Duration::from_secs(1));
        let before = [meters::processor_time(&session), received()];
        sleep(duration);
        let core = (meters::processor_time(&session) - before[0]) / duration.as_secs_f64();
        let kilobits = (received() - before[1]) * 8e-3 / duration.as_secs_f64();
        println!(
            "while {speaking} speak, listening takes {:.1}% of a core and {kilobits:.0} kbit/s",
            100.0 * core
        );
        is_met &= speaking != 3 || core < 0.1 && kilobits < 150.0;
    }
    is_met
}
