//! Short runs of the lab's experiments on latency compensation. Time is simulated in all but the
//! last test.

use crate::support::User;
use serde_json::Value;

/// Runs `lab drift` at 100°/s with `options`, and returns the cases of its report.
fn drift<const CASES: usize>(user: &User, options: &str) -> [Value; CASES] {
    let arguments: Vec<_> =
        ["lab", "drift", "--speeds", "100"].into_iter().chain(options.split(' ')).collect();
    user.report(&arguments)["cases"].as_array().unwrap().clone().try_into().unwrap()
}

fn number(value: &Value, pointer: &str) -> f64 {
    value
        .pointer(pointer)
        .and_then(Value::as_f64)
        .unwrap_or_else(|| panic!("no {pointer} in {value}"))
}

#[test]
fn each_method_drifts_less_than_the_one_before() {
    let user = User::new();
    let cases = drift(&user, "--passive 1 --seeds 8 --out results");
    let [none, event, asa, clock] = cases.each_ref().map(|case| number(case, "/before_actions"));
    assert!(none > event && (4.5..5.5).contains(&event), "{cases:?}");
    assert!(asa <= event / 4.0 && clock <= 0.1, "{cases:?}");
    assert!(number(&cases[3], "/over_time") > clock + 0.1, "the gap after an action is missing");

    let read = |name| std::fs::read_to_string(user.path(&format!("results/{name}"))).unwrap();
    assert_eq!(
        ["table.txt", "drift.csv", "actions.csv"].map(|name| read(name).lines().count()),
        [6, 5, 201]
    );
    assert!(read("actions.svg").contains("clock") && read("passive.svg").contains("published"));
}

#[test]
fn loss_and_company_do_not_upset_the_clocks() {
    let options = "--active 6 --methods clock --seeds 2 --actions 20 --warm-up 20 --impair delay=50ms,jitter=10ms,loss=5%";
    let [case] = drift(&User::new(), options);
    assert!(number(&case, "/before_actions") <= 0.25, "{case}");
}

#[test]
fn a_spin_of_minutes_follows_a_skewed_clock_which_the_published_method_does_not() {
    let cases =
        drift(&User::new(), "--passive 3 --methods asa,clock --seeds 2 --actions 1 --interval 240");
    let [asa, clock] = cases.each_ref().map(|case| number(case, "/before_actions"));
    assert!(asa > 1.0 && clock <= 0.1, "{cases:?}");
}

#[test]
fn local_lag_closes_the_gap_after_an_action_and_behind_a_tracker() {
    let [[instant], [lagging]] = ["0ms", "auto"].map(|lag| {
        drift(
            &User::new(),
            &format!("--active 3 --methods clock --seeds 2 --actions 15 --warm-up 30 --lag {lag}"),
        )
    });
    for measure in ["/over_time", "/streamed"] {
        assert!(
            number(&lagging, measure) < number(&instant, measure) / 2.0,
            "{lagging} against {instant}"
        );
    }
}

#[test]
fn the_adaptive_rate_saves_probes_and_still_follows_a_step() {
    let report = User::new().simulate(&["probes", "--seeds", "10"]);
    assert!(
        number(&report, "/adaptive/probes") < number(&report, "/fixed/probes") / 3.0,
        "{report}"
    );
    assert!((0.2..3.0).contains(&number(&report, "/adaptive/seconds/worst")), "{report}");
}

#[test]
fn dead_reckoning_holds_its_tolerance_with_few_packets() {
    let report = User::new().simulate(&["reckoning", "--reaches", "50"]);
    let second = |measure| number(&report["second"], measure);
    assert!(
        second("/packets") <= 0.4 && second("/cubic/error") < number(&report, "/first/cubic/error"),
        "{report}"
    );
    assert!(second("/millimetres") <= 1.0 && second("/degrees") <= 0.5, "{report}");
    assert!(second("/cubic/roughness") < second("/snap/roughness"), "{report}");
}

#[test]
fn real_processes_play_the_same_script() {
    let [case] = drift(
        &User::new(),
        "--processes --methods event --actions 3 --warm-up 0 --impair delay=200ms",
    );
    assert!(number(&case, "/before_actions") > 10.0, "{case}");
}
