//! A surgeon's whole job, from the start window, with mouse and keys alone.

use crate::support::participant::{Participant, pose};
use crate::support::pictures::SELECTED;
use crate::support::{User, eventually, pictures, screen::Screen, systems::Lan};
use std::time::Instant;

/// The colour of a field while it is being typed in.
const TEXT_FIELD: [u8; 3] = [10; 3];

/// Opens both models from the start window.
fn open_case(surgeon: &User, screen: &Screen) -> Participant {
    const HOME_FOLDER: [f64; 2] = [55.0, 60.0];
    let mut host = screen.show(surgeon, &[]);
    screen.click(screen.await_dialog());
    screen.await_file_dialog();
    eventually("both files have been chosen", || {
        screen.click(HOME_FOLDER);
        screen.xdotool("sleep 0.5 mousemove 230 83 click 1 keydown shift mousemove 230 106 click 1 keyup shift key Return sleep 0.5");
        (!screen.focus_file_dialog()).then_some(())
    });
    assert!(host.link().starts_with("http://127.0.0.1"));
    host.await_live(&["jaw", "skull"]);
    pictures::take(surgeon, &mut host);
    host
}

/// Opens the session to the network, and returns the link in the QR code.
fn invite(surgeon: &User, screen: &Screen) -> String {
    let open_to_network = eventually("the invitation shows", || {
        screen.click([1038.0, 24.0]);
        screen.primary_button_centre()
    });
    screen.click(open_to_network);
    let link = eventually("the code shows", || {
        screen.grab().save(surgeon.path("screen.png")).unwrap();
        pictures::scan(surgeon, "screen.png")
    });
    screen.press("Escape");
    eventually("the invitation has gone", || {
        screen.primary_button_centre().is_none().then_some(())
    });
    link
}

/// Does `act` until `ask` has an answer. Doing it twice does harm, so each attempt gets ample time to show.
#[track_caller]
fn attempt<T>(what: &str, act: impl Fn(), mut ask: impl FnMut() -> Option<T>) -> T {
    let mut last_attempt: Option<Instant> = None;
    eventually(what, || {
        let answer = ask();
        if answer.is_none() && last_attempt.is_none_or(|time| time.elapsed().as_secs() >= 25) {
            act();
            last_attempt = Some(Instant::now());
        }
        answer
    })
}

/// Clicks a button until it is switched on. `place` is between its edge and its text.
#[track_caller]
fn switch_on(screen: &Screen, place @ [x, y]: [f64; 2]) {
    let is_on = || screen.grab()[(x as u32, y as u32)].0 == SELECTED;
    attempt("the button is on", || screen.click(place), || is_on().then_some(()));
}

#[test]
#[ignore = "needs root, a Vulkan driver, Xvfb, xdotool, ffmpeg, zenity and zbarimg"]
fn a_case_is_opened_shared_split_advanced_measured_exported_and_carried_on() {
    const FIRST_OBJECT: [f64; 2] = [1055.0, 191.0];
    const SECOND_OBJECT: [f64; 2] = [1055.0, 220.0];
    const CUT_Z: [f64; 2] = [1157.0, 289.0];
    const SPLIT: [f64; 2] = [1100.0, 347.0];
    const SHIFT_Z: [f64; 2] = [1096.0, 434.0];
    const ANGLE_TOOL: [f64; 2] = [202.0, 30.0];
    const RECENT_SESSION: [f64; 2] = [120.0, 317.0];
    let lan = Lan::of(2, "window");
    let [surgeon, colleague] = [0, 1].map(|nth| lan.user(nth));
    let screen = Screen::start();
    surgeon.write_model("documents/jaw.stl", [0.0; 3], 80.0);
    surgeon.write_model("documents/skull.stl", [0.0, 90.0, 0.0], 80.0);
    let mut host = open_case(&surgeon, &screen);
    let link = invite(&surgeon, &screen);
    assert_eq!(link, host.share());
    let mut guest = colleague.join(&link);
    guest.await_live(&["jaw", "skull"]);
    host.await_words("is here");
    pictures::take(&surgeon, &mut host);

    switch_on(&screen, FIRST_OBJECT);
    switch_on(&screen, CUT_Z);
    screen.click(SPLIT);
    guest.await_live(&["jaw-1", "jaw-2"]);
    host.await_live(&["jaw-1", "jaw-2"]);
    let rest = pose(&guest.object("jaw-2")).position;

    switch_on(&screen, SECOND_OBJECT);
    screen.click(SHIFT_Z);
    screen.await_colour("the field takes keys", SHIFT_Z, TEXT_FIELD);
    screen.press("ctrl+a 5 Return");
    let advanced = [rest[0], rest[1], rest[2] + 0.005];
    guest.await_position("jaw-2", advanced);

    switch_on(&screen, ANGLE_TOOL);
    let degrees = attempt(
        "three clicks have laid an angle",
        || {
            screen.xdotool(
                "mousemove 490 450 click 1 mousemove 490 500 click 1 mousemove 540 500 click 1",
            )
        },
        || guest.measurement("angle-1")["degrees"].as_f64(),
    );
    screen.press("ctrl+z ctrl+z");
    guest.await_position("jaw-2", rest);
    screen.press("ctrl+shift+z");
    guest.await_position("jaw-2", advanced);
    screen.press("ctrl+shift+z");
    guest.await_reading("angle-1", "degrees", degrees);

    screen.export(0);
    screen.choose_file(&surgeon.path("piece.stl"));
    host.await_words("Exported");
    let lowest = surgeon.report(&["models", "info", "piece.stl"])["min"][2].as_f64().unwrap();
    assert!((lowest - 45.0).abs() < 1e-3, "{lowest}");

    guest.quit();
    screen.press("ctrl+q");
    assert!(host.await_exit().success());
    let mut host = screen.show(&surgeon, &[]);
    screen.await_dialog();
    screen.click(RECENT_SESSION);
    assert_eq!(host.link(), link);
    host.await_position("jaw-2", advanced);
    host.await_reading("angle-1", "degrees", degrees);
}
