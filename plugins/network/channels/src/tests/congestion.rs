//! A download shares a slow line with a stream of poses.

use super::{SECOND, TestNetwork};
use madake_udp::Line;
use madake_world::channels::Delivery;
use std::time::Duration;

static PIECE: [u8; 1 << 16] = [0; 1 << 16];
const FRAME_TIME: Duration = Duration::from_millis(16);

struct Outcome {
    /// The download's rate, as a share of the line's.
    share: f64,
    /// The 95th percentile of the poses' delay beyond the line's own, in milliseconds.
    queueing: f64,
}

/// The first member sends pieces to the second for `seconds`. Other traffic keeps the line's queue at
/// `other_queue` or more, as a TCP connection would.
fn download(network: &mut TestNetwork, seconds: u32, other_queue: Duration) -> Outcome {
    let receiver = network.members[1].id();
    network.members[1].messages.clear();
    let end = network.now + SECOND * seconds;
    while network.now < end {
        while network.members[0].endpoint.backlog(super::CHANNEL, receiver) < 16 * PIECE.len() {
            network.send(0, Delivery::ReliableTo(receiver), &PIECE);
        }
        let line = network.first_line.as_mut().unwrap();
        let full_at = network.now + line.impairment.delay + other_queue;
        while !other_queue.is_zero() && line.arrivals(network.now, 500).any(|at| at < full_at) {}
        network.send(0, Delivery::Unreliable, &network.now.as_nanos().to_le_bytes());
        network.run(FRAME_TIME);
        network.recording.iter_mut().rev().take(1000).for_each(|datagram| *datagram = Vec::new());
    }
    let impairment = network.first_line.as_ref().unwrap().impairment;
    let member = &network.members[1];
    let (pieces, poses): (Vec<_>, Vec<_>) =
        member.messages.iter().partition(|(envelope, _)| envelope.is_reliable);
    let mut delays = Vec::from_iter(poses.iter().map(|(envelope, bytes)| {
        let arrived = envelope.arrived - member.clock_offset - impairment.delay;
        (arrived.as_nanos() - i64::from_le_bytes(*bytes.first_chunk().unwrap())) as f64 / 1e6
    }));
    delays.sort_by(f64::total_cmp);
    Outcome {
        share: (pieces.len() * PIECE.len() * 8) as f64
            / f64::from(seconds)
            / impairment.rate.unwrap(),
        queueing: delays[delays.len() * 95 / 100],
    }
}

fn behind(impairment: &str, seed: u64) -> TestNetwork {
    let mut network = TestNetwork::of(&[], seed);
    network.first_line = Some(Line::new(impairment.parse().unwrap(), seed));
    network.join("holder", super::KEY);
    network.join("downloader", super::KEY);
    network.run(3 * SECOND);
    network
}

#[test]
fn a_download_fills_the_line_and_leaves_its_queue_short() {
    for (line, least_share, most_queueing) in [
        ("rate=4Mbit", 0.87, 10.0),
        ("rate=4Mbit,delay=50ms", 0.87, 10.0),
        ("rate=4Mbit,delay=50ms,loss=2%", 0.85, 10.0),
        ("rate=4Mbit,delay=20ms,jitter=10ms", 0.75, 35.0),
        ("rate=1Mbit,delay=10ms", 0.75, 35.0),
        ("rate=1Mbit,delay=150ms", 0.75, 40.0),
        ("rate=30Mbit,delay=10ms,loss=10%", 0.75, 5.0),
        ("rate=50Mbit,delay=2ms", 0.87, 5.0),
    ] {
        let Outcome { share, queueing } = download(&mut behind(line, 1), 30, Duration::ZERO);
        println!("{line}: {share:.3} of the line, and poses wait {queueing:.1} ms");
        assert!(share >= least_share && queueing <= most_queueing);
    }
}

#[test]
fn a_download_keeps_a_share_beside_traffic_that_fills_the_queue_and_yields_again_afterwards() {
    let mut network = behind("rate=10Mbit,delay=10ms", 2);
    download(&mut network, 5, Duration::ZERO);
    let beside = download(&mut network, 30, Duration::from_millis(100));
    download(&mut network, 15, Duration::ZERO);
    let afterwards = download(&mut network, 20, Duration::ZERO);
    println!(
        "{:.2} beside; then {:.2}, with {:.1} ms",
        beside.share, afterwards.share, afterwards.queueing
    );
    assert!(beside.share > 0.4 && afterwards.share > 0.87 && afterwards.queueing < 10.0);
}

#[test]
fn a_download_that_pauses_goes_on_at_the_same_rate() {
    let mut network = behind("rate=4Mbit,delay=50ms", 3);
    download(&mut network, 5, Duration::ZERO);
    network.run(6 * SECOND);
    let Outcome { share, queueing } = download(&mut network, 4, Duration::ZERO);
    println!("{share:.3} of the line, and poses wait {queueing:.1} ms");
    assert!(share > 0.8 && queueing < 20.0);
}

#[test]
fn a_download_speeds_up_when_its_line_does() {
    let mut network = behind("rate=2Mbit,delay=1ms", 4);
    download(&mut network, 5, Duration::ZERO);
    network.first_line.as_mut().unwrap().impairment.rate = Some(40e6);
    download(&mut network, 3, Duration::ZERO);
    let Outcome { share, queueing } = download(&mut network, 3, Duration::ZERO);
    println!("{share:.3} of the line, and poses wait {queueing:.1} ms");
    assert!(share > 0.85 && queueing < 5.0);
}

#[test]
fn a_download_recovers_from_a_spell_in_which_its_line_crawls() {
    for (seed, crawl) in [60e3, 100e3, 150e3, 200e3].into_iter().enumerate() {
        let mut network = behind("rate=4Mbit,delay=100ms", seed as u64);
        download(&mut network, 5, Duration::ZERO);
        network.first_line.as_mut().unwrap().impairment.rate = Some(crawl);
        download(&mut network, 5, Duration::ZERO);
        network.first_line.as_mut().unwrap().impairment.rate = Some(4e6);
        download(&mut network, 10, Duration::ZERO);
        let Outcome { share, .. } = download(&mut network, 5, Duration::ZERO);
        assert!(share > 0.85, "{share:.3} of the line, after {crawl} bit/s");
    }
}
