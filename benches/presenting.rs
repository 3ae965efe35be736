//! Measures what a relay's web port adds to the delay from a presenter to 200 viewers, over TLS, and the
//! processor time that it takes. It needs openssl and libfaketime.

#[path = "../tests/support/mod.rs"]
#[expect(unused, reason = "the tests use the rest")]
mod support;

use madake_gateway::Call;
use madake_registry::HttpAccess;
use madake_relay::{RelayConnection, RelayEvent};
use madake_world::PeerId;
use madake_world::transport::{ChannelId, Destination};
use serde_json::json;
use std::sync::mpsc;
use std::time::{Duration, Instant};
use support::web_port::admission_of;
use support::{User, participant::Participant};

const VIEWERS: usize = 200;
const DURATION: Duration = Duration::from_secs(10);
const POSES_PER_SECOND: u32 = 60;
/// After each of the presenter's poses this many viewers, in turn, send one of their own.
const MOVING_VIEWERS: usize = 2;
const POSE_BYTES: usize = 120;
const POSES: ChannelId = ChannelId(4);
const DELAY_GOAL: Duration = Duration::from_millis(20);

fn main() {
    // Certificates are named in the environment, so the participants are a second process.
    if let Ok(link) = std::env::var("MADAKE_BENCH_LINK") {
        return present(&link);
    }
    let [operator, teacher] = [(); 2].map(|()| User::new());
    operator.trust(&teacher);
    operator.make_certificate("IP:127.0.0.1", 0);
    let mut relay = operator.start_web_relay(&[
        "--https",
        "127.0.0.1:0",
        "--cert",
        "site.crt",
        "--key",
        "site.key",
    ]);
    teacher.write_model("jaw.stl", [0.0; 3], 80.0);
    let mut command =
        teacher.command(&["host", "jaw.stl", "--json", "--headless", "--relay", &relay.url]);
    let link = Participant::piped(command.env("SSL_CERT_FILE", operator.path("ca.crt"))).link();

    let mut command = std::process::Command::new(std::env::current_exe().unwrap());
    command
        .env("MADAKE_BENCH_LINK", link)
        .env("SSL_CERT_FILE", operator.path("ca.crt"))
        .env_remove("SSL_CERT_DIR");
    let status = command.status().unwrap();
    relay.process.interrupt();
    let reports = relay.process.last_lines();
    let seconds =
        Vec::from_iter(reports.iter().filter_map(|line| line["processor_seconds"].as_f64()));
    let busiest = seconds.windows(2).map(|pair| pair[1] - pair[0]).fold(0.0, f64::max);
    println!("in its busiest second the relay takes {busiest:.2} of a core");
    assert!(status.success() && busiest < 1.0, "{}", json!(reports));
}

fn present(link: &str) {
    let (folder, admission_key) = admission_of(link);
    let (wake, woken) = mpsc::channel();
    let connect = |nth: usize| {
        let wake = wake.clone();
        let wake = move || _ = wake.send(nth);
        let mut connection = RelayConnection::start(
            &folder,
            PeerId(nth as u64),
            admission_key,
            HttpAccess::default(),
            None,
            wake,
        )
        .unwrap();
        while woken.recv().unwrap() != nth {}
        assert!(matches!(connection.poll_event(), Some(RelayEvent::Admitted)));
        connection.send(&[Call::Subscribe(POSES, true)]);
        connection
    };
    let mut connections = Vec::from_iter((0..=VIEWERS).map(connect));
    let began = Instant::now();
    let pose = |is_presenters: bool| {
        let mut bytes = vec![0; POSE_BYTES];
        bytes[0] = is_presenters.into();
        bytes[1..17].copy_from_slice(&began.elapsed().as_nanos().to_le_bytes());
        [Call::Send(Destination::Channel(POSES), bytes)]
    };
    let ticks = DURATION.as_secs() as u32 * POSES_PER_SECOND;
    let mut delays = Vec::new();
    // The first and the last second only wait.
    for tick in 0..ticks + 2 * POSES_PER_SECOND {
        if (POSES_PER_SECOND..ticks + POSES_PER_SECOND).contains(&tick) {
            connections[0].send(&pose(true));
            for turn in 0..MOVING_VIEWERS {
                connections[1 + (tick as usize * MOVING_VIEWERS + turn) % VIEWERS]
                    .send(&pose(false));
            }
        }
        let next = began + Duration::from_secs(u64::from(tick) + 1) / POSES_PER_SECOND;
        while let Ok(nth) = woken.recv_timeout(next.saturating_duration_since(Instant::now())) {
            let Some(RelayEvent::Arrivals(arrivals)) = connections[nth].poll_event() else {
                panic!("connection {nth} has failed")
            };
            for arrival in arrivals.iter().filter(|arrival| arrival.datagram[0] == 1) {
                let sent = u128::from_le_bytes(arrival.datagram[1..17].try_into().unwrap());
                delays.push(began.elapsed() - Duration::from_nanos(sent as u64));
            }
        }
    }
    assert_eq!(delays.len(), ticks as usize * VIEWERS, "no pose is lost");
    delays.sort();
    let [median, tail] = [50, 99].map(|percent| delays[delays.len() * percent / 100]);
    println!(
        "a pose reaches {VIEWERS} viewers after {median:.1?} in the median, and {tail:.1?} at the 99th percentile"
    );
    assert!(tail < DELAY_GOAL, "the goal is {DELAY_GOAL:?}");
}
