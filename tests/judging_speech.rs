//! Other people's measures judge the signal processing, in simulated time. `benches/talking.rs` measures
//! the same through real processes.

use crate::support::User;
use madake_sound::{
    BLOCK_SAMPLES, CapturedFrame, INPUT_RATE, Mixer, MixerCommand, OUTPUT_RATE, Preprocessor,
    VoiceEncoder, VoicePacket,
};

/// What is sent of `microphone`, while `played` comes from the speakers over and over.
fn capture(microphone: &[f32], played: &[f32]) -> Vec<CapturedFrame> {
    let mut preprocessor = Preprocessor::default();
    let mut encoder = VoiceEncoder::new(INPUT_RATE);
    let mut played = played.iter().copied().cycle();
    let mut cleaned = Vec::new();
    for block in microphone.as_chunks().0 {
        preprocessor.add_output(&[[0.0; BLOCK_SAMPLES].map(|_| played.next().unwrap()); 2]);
        cleaned.extend(preprocessor.process(block));
    }
    cleaned.chunks_exact(320).map(|frame| encoder.encode(frame)).collect()
}

/// What a listener hears of `frames`, across 40 ± 10 ms.
fn transmit(frames: &[CapturedFrame], loss: f64, seed: u64) -> Vec<f32> {
    let mut random = fastrand::Rng::with_seed(seed);
    let phase = random.u32(..10);
    let mut in_flight = Vec::new();
    for (sequence, frame) in (0..).zip(frames) {
        if let Some(opus) = frame.opus.clone().filter(|_| random.f64() >= loss) {
            let packet = VoicePacket { sequence, ends_talkspurt: frame.ends_talkspurt, opus };
            in_flight.push((20 * sequence + phase + random.u32(30..=50), packet));
        }
    }
    let mut mixer = Mixer::default();
    let mut heard = Vec::new();
    for block in 0..2 * frames.len() as u32 + 20 {
        for (_, packet) in in_flight.extract_if(.., |(arrival, _)| *arrival <= 10 * block) {
            mixer.handle(MixerCommand::Voice(1, packet, [1.0; 2]));
        }
        heard.extend(mixer.next_block()[0]);
    }
    heard
}

fn score(user: &User, said: &str, heard: &[f32], measure: &str) -> f64 {
    user.write_wav("heard.wav", OUTPUT_RATE, heard);
    let scores = user.speech(&["score", said, "heard.wav"]);
    println!("{scores}");
    scores[measure].as_f64().unwrap()
}

#[test]
#[ignore = "needs espeak-ng, libopus and MADAKE_TEST_PYTHON"]
fn speech_stays_clear_through_jitter_and_loss_and_libopus_decodes_it() {
    let user = User::new();
    user.speech(&["say", "said.wav"]);
    let frames = capture(&user.read_wav("said.wav"), &[0.0]);
    for seed in 1..=2 {
        assert!(score(&user, "said.wav", &transmit(&frames, 0.0, seed), "pesq") >= 3.5);
        assert!(score(&user, "said.wav", &transmit(&frames, 0.1, seed), "stoi") >= 0.9);
    }
    let packets = Vec::from_iter(frames.iter().map(|frame| &frame.opus));
    user.write("packets.json", serde_json::to_string(&packets).unwrap());
    user.speech(&["decode", "packets.json", "decoded.wav"]);
    assert!(user.speech(&["score", "said.wav", "decoded.wav"])["pesq"].as_f64().unwrap() >= 3.5);
}

#[test]
#[ignore = "needs espeak-ng and MADAKE_TEST_PYTHON"]
fn an_echo_is_cancelled_and_speech_over_it_stays_intelligible() {
    let user = User::new();
    user.speech(&["say", "far.wav"]);
    user.speech(&["say", "near.wav", "en-us+f3"]);
    user.speech(&["echo", "far.wav", "near.wav", "microphone.wav"]);
    let heard =
        transmit(&capture(&user.read_wav("microphone.wav"), &user.read_wav("played.wav")), 0.0, 1);
    assert!(score(&user, "near.wav", &heard, "stoi") >= 0.75);
    let loss = user.speech(&["echo_loss", "far.wav", "heard.wav"]);
    println!("{loss}");
    assert!(loss["decibels"].as_f64().unwrap() >= 30.0);
}
