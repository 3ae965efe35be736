use super::*;

/// What a listener has heard of a voice that never pauses.
#[derive(Default)]
struct PlayoutStats {
    /// For each frame that was played from its own packet, how many blocks it had waited.
    waits: Vec<i64>,
    skipped: usize,
    recovered: usize,
    concealed: usize,
}

/// `arrival` gives the block at which a frame's packet comes, unless it is lost.
fn listen(frames: u32, mut arrival: impl FnMut(u32) -> Option<f64>) -> PlayoutStats {
    let arrivals = Vec::from_iter((0..frames).map(|frame| Some(arrival(frame)?.ceil() as i64)));
    let mut coming = Vec::from_iter((0..frames).filter_map(|n| Some((arrivals[n as usize]?, n))));
    coming.sort_by(|a, b| b.cmp(a));
    let mut buffer = JitterBuffer::default();
    let mut heard = PlayoutStats::default();
    let mut last = None;
    for now in 0..coming[0].0 {
        while let Some((_, sequence)) = coming.pop_if(|(block, _)| *block <= now) {
            let opus = sequence.to_le_bytes().into();
            buffer.insert(now, VoicePacket { sequence, ends_talkspurt: false, opus });
        }
        match buffer.poll(now, false) {
            Some(Playout::Frame(opus)) => {
                let sequence = u32::from_le_bytes(opus.try_into().unwrap());
                assert!(last.replace(sequence) < Some(sequence), "frames are played in order");
                heard.waits.push(now - arrivals[sequence as usize].unwrap());
            }
            Some(Playout::Merged(..)) => heard.skipped += 1,
            Some(Playout::Recovered(_)) => heard.recovered += 1,
            Some(Playout::Concealed) => heard.concealed += 1,
            Some(Playout::Silence) | None => {}
        }
    }
    heard
}

fn sent_at(frame: u32) -> f64 {
    2.0 * f64::from(frame)
}

#[test]
fn clocks_that_are_200_ppm_apart_add_no_delay_in_20_minutes() {
    for rate in [1.0002, 0.9998] {
        let heard = listen(60_000, |frame| Some(sent_at(frame) * rate));
        assert!(heard.waits.iter().all(|wait| *wait <= 3));
        // The clocks part by twelve frames.
        assert!((10..=14).contains(&(heard.skipped + heard.concealed + heard.recovered)));
    }
}

#[test]
fn the_delay_grows_with_the_jitter_and_shrinks_after_it() {
    let mut random = fastrand::Rng::with_seed(1);
    let jitter = |frame| if (500..3500).contains(&frame) { 12.0 } else { 0.0 };
    let heard = listen(5000, |frame| Some(sent_at(frame) + random.f64() * jitter(frame)));
    assert!(heard.concealed + heard.recovered < 150, "{} {}", heard.concealed, heard.recovered);
    assert!(heard.waits.iter().rev().take(200).all(|wait| *wait <= 1));
}

#[test]
fn on_a_lossy_path_most_missing_frames_are_recovered() {
    let mut random = fastrand::Rng::with_seed(2);
    let heard = listen(5000, |frame| (frame < 1000 || random.f64() > 0.1).then(|| sent_at(frame)));
    assert!(heard.recovered > 4 * heard.concealed, "{} {}", heard.recovered, heard.concealed);
}

#[test]
fn the_backlog_of_a_stalled_connection_is_soon_gone() {
    for stall in [30.0, 500.0] {
        let end = sent_at(500) + stall;
        let is_held = |frame| (sent_at(500)..end).contains(&sent_at(frame));
        let heard = listen(1600, |frame| Some(if is_held(frame) { end } else { sent_at(frame) }));
        assert!(heard.waits.iter().rev().take(50).all(|wait| *wait <= 3));
    }
}

#[test]
fn no_sequence_numbers_make_the_buffer_grow() {
    let mut random = fastrand::Rng::with_seed(3);
    let mut buffer = JitterBuffer::default();
    for now in 0..20_000 {
        let near = (now / 2) as u32 + random.u32(..40);
        let sequence = if random.u8(..) == 0 { random.u32(..) } else { near };
        buffer.insert(now, VoicePacket { sequence, ends_talkspurt: random.bool(), opus: vec![] });
        buffer.poll(now, random.bool());
        assert!(buffer.packets.len() <= MAX_DEVIATION as usize);
    }
}
