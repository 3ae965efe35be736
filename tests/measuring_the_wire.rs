//! The lab's benchmark of messages between two real participants.

use crate::support::User;

#[test]
fn the_bench_gets_echoes_and_bursts_through_a_real_session() {
    let report = User::new().report(&["lab", "bench", "wire", "--spell", "200ms"]);
    for figure in ["round_trip_us", "messages_per_second"] {
        assert!(report[figure].as_f64().unwrap() > 0.0, "{report}");
    }
}
