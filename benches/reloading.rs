//! Measures how much memory 10,000 cycles of loading and unloading five modules leak.

#[allow(dead_code)]
#[path = "../tests/support/modules.rs"]
mod modules;

const CYCLES: usize = 10_000;
const GOAL_KILOBYTES: i64 = 5_000;

fn resident_kilobytes() -> i64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
    line.trim_end_matches("kB").trim().parse().unwrap()
}

fn main() {
    let probes = modules::Probes::of_the_paper();
    let mut kernel = modules::kernel(drop);
    let plans = ["m4", "m5"].map(|name| probes.plan(name));
    let mut cycle = || {
        let loaded = plans.each_ref().map(|plan| kernel.load(plan).unwrap());
        kernel.turn(Some(kernel.now()));
        for module in loaded {
            kernel.release(module);
        }
    };
    cycle();
    let before = resident_kilobytes();
    for _ in 0..CYCLES {
        cycle();
    }
    let growth = resident_kilobytes() - before;
    println!(
        "{CYCLES} cycles grew resident memory by {growth} kB, from {before} kB after the first"
    );
    assert!(growth < GOAL_KILOBYTES, "the goal is {GOAL_KILOBYTES} kB");
}
