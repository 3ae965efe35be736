//! The kernel's loading and unloading of modules that share dependencies, fail to start, or panic.

use crate::support::modules::{Probes, kernel};
use madake_kernel_native::NativeKernel;
use std::sync::mpsc::{self, Receiver};

fn observed_kernel() -> (NativeKernel, Receiver<String>) {
    let (sender, events) = mpsc::channel();
    (kernel(move |line| drop(sender.send(line))), events)
}

fn event_log(events: &Receiver<String>) -> String {
    events.try_iter().filter(|line| !line.ends_with("dropped")).collect::<Vec<_>>().join(", ")
}

#[test]
fn m4_and_m5_share_m3_which_loads_once_and_unloads_last_but_for_m1_and_m2() {
    let probes = Probes::of_the_paper();
    let (mut kernel, events) = observed_kernel();
    let m4 = kernel.load(&probes.plan("m4")).unwrap();
    assert_eq!(event_log(&events), "+m1, +m2, +m3, +m4");
    let m5 = kernel.load(&probes.plan("m5")).unwrap();
    assert_eq!(event_log(&events), "+m5");

    kernel.release(m4);
    assert_eq!(events.try_iter().collect::<Vec<_>>(), ["m4 dropped", "-m4"]);
    kernel.release(m5);
    assert_eq!(event_log(&events), "-m5, -m3, -m2, -m1");
}

#[test]
fn a_module_loaded_twice_stays_until_its_second_release() {
    let probes = Probes::of_the_paper();
    let (mut kernel, events) = observed_kernel();
    let [first, second] = [(); 2].map(|()| kernel.load(&probes.plan("m1")).unwrap());
    kernel.release(first);
    assert!(first == second && kernel.is_running(second));
    kernel.release(second);
    assert_eq!(event_log(&events), "+m1, -m1");
}

#[test]
fn a_failure_part_way_undoes_only_what_it_started() {
    for (culprit, reason) in
        [("fails-to-start", "it has no licence"), ("panics-at-start", "at the start")]
    {
        let probes = Probes::new(&[
            ("old", &[]),
            ("new", &[]),
            (culprit, &["old", "new"]),
            ("top", &[culprit]),
        ]);
        let (mut kernel, events) = observed_kernel();
        kernel.load(&probes.plan("old")).unwrap();
        let error = kernel.load(&probes.plan("top")).unwrap_err().to_string();
        assert!(error.contains(culprit) && error.contains(reason), "{error}");
        assert_eq!(event_log(&events), "+old, +new, -new");
    }
}

#[test]
fn a_panic_stops_the_module_and_its_dependants_and_nothing_else() {
    let culprit = "panics-in-callback";
    let probes = Probes::new(&[
        ("shared", &[]),
        ("own", &[]),
        (culprit, &["shared", "own"]),
        ("top", &[culprit]),
        ("other", &["shared"]),
    ]);
    let (mut kernel, events) = observed_kernel();
    let [top, other] = ["top", "other"].map(|name| kernel.load(&probes.plan(name)).unwrap());
    event_log(&events);

    kernel.turn(None);
    let event_log = event_log(&events);
    assert!(
        event_log.starts_with(
            "top lost a dependency, panics-in-callback failed: panicked at tests/probe/src/lib.rs"
        ),
        "{event_log}"
    );
    assert!(event_log.ends_with("in a callback, -own"), "{event_log}");
    assert!(!kernel.is_running(top) && kernel.is_running(other));
}

#[test]
fn a_panic_while_unloading_is_reported_and_the_rest_unloads() {
    let probes = Probes::new(&[("below", &[]), ("panics-in-drop", &["below"])]);
    let (mut kernel, events) = observed_kernel();
    let module = kernel.load(&probes.plan("panics-in-drop")).unwrap();
    kernel.release(module);
    assert!(event_log(&events).ends_with("while stopping, -below"));
}
