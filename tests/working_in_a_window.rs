//! The viewer in a real window under Xvfb, driven by mouse and keyboard.

use crate::support::modules::prebuilt_as;
use crate::support::participant::{Participant, pose};
use crate::support::pictures::{self, find, is_bone};
use crate::support::{User, eventually, screen::Screen};
use madake_world::Pose;
use serde_json::{Value, json};

/// A headless host with a model, and a guest who sees the model in a window that is too narrow for
/// the panel.
struct WindowedSession {
    host: Participant,
    guest: Participant,
    screen: Screen,
    colleague: User,
    _surgeon: User,
}

impl WindowedSession {
    fn start(options: &[&str]) -> Self {
        let surgeon = User::new();
        let colleague = User::new();
        let screen = Screen::start();
        surgeon.write_model("jaw.stl", [0.0; 3], 80.0);
        let (host, link) = surgeon.host(&["jaw.stl"]);
        let guest =
            screen.show(&colleague, &[&["open", &link, "--size", "640x480"], options].concat());
        Self { host, guest, screen, colleague, _surgeon: surgeon }
    }

    fn with_model_shown() -> Self {
        let mut pair = Self::start(&["--untrusted", "once"]);
        pair.await_model();
        pair
    }

    fn await_model(&mut self) {
        self.guest.await_live(&["jaw"]);
        pictures::take(&self.colleague, &mut self.guest);
        eventually("the model shows", || is_bone(self.screen.grab()[(320, 260)].0).then_some(()));
    }
}

fn view(session: &mut Participant) -> Value {
    session.tell(json!({ "do": "view" }))
}

#[test]
#[ignore = "needs a Vulkan driver, Xvfb, xdotool and ffmpeg"]
fn answering_the_dialog_and_dragging_moves_the_model_for_everyone() {
    let mut pair = WindowedSession::start(&[]);
    let [x, y] = pair.screen.await_dialog();
    assert_eq!(pair.host.peer_count(), 0, "it waits for the answer");
    // After a slow frame, the viewer sees any click as a long one like this.
    pair.screen.xdotool(&format!("mousemove {x:.0} {y:.0} mousedown 1 sleep 1.5 mouseup 1"));
    pair.await_model();
    let WindowedSession { host, guest, screen, .. } = &mut pair;
    let rest = pose(&host.object("jaw"));

    screen.xdotool("mousemove 320 260 mousedown 1 mousemove 360 260 mousemove 400 260");
    assert_eq!(host.await_object("jaw", "held", true)["owner"], guest.id());
    screen.xdotool("mouseup 1");
    host.await_object("jaw", "held", false);
    // A drag as long as the window's height turns an object by 180°.
    let is_turned = |pose: &Pose| (pose.angle_to(rest).to_degrees() - 30.0).abs() < 0.01;
    let turned = eventually("it has turned", || Some(pose(&host.object("jaw"))).filter(is_turned));
    assert_eq!(turned.position, rest.position, "it turns about its own centre");

    screen.xdotool("mousemove 320 260 mousedown 3 mousemove 320 200 mouseup 3");
    eventually("it has risen", || {
        (pose(&host.object("jaw")).position[1] > rest.position[1] + 0.005).then_some(())
    });

    // Dragging the backdrop moves only this participant's eye.
    let before = view(guest);
    screen.xdotool("mousemove 10 100 mousedown 1 mousemove 130 100 mouseup 1");
    eventually("the view has changed", || (view(guest)["eye"] != before["eye"]).then_some(()));
    assert!(is_turned(&pose(&guest.object("jaw"))));
    guest.quit();
}

#[test]
#[ignore = "needs a Vulkan driver, Xvfb, xdotool and ffmpeg"]
fn with_slow_frames_a_button_stays_where_it_first_appears() {
    let mut pair = WindowedSession::start(&["--set", "viewer.stall_ms=1200"]);
    pair.screen.click(pair.screen.await_dialog());
    pair.guest.await_live(&["jaw"]);
}

#[test]
#[ignore = "needs a Vulkan driver, Xvfb, xdotool and ffmpeg"]
fn escape_ignores_a_bundle_and_from_a_browser_the_window_says_so() {
    let surgeon = User::new();
    let colleague = User::new();
    let screen = Screen::start();
    surgeon.write_model("jaw.stl", [0.0; 3], 80.0);
    let (_host, link) = surgeon.host(&["jaw.stl"]);
    let mut guest =
        Participant::piped(colleague.command(&["open", &link]).env("DISPLAY", &screen.display));
    let question = screen.await_dialog();
    screen.press("Escape");
    // A screen capture can mix two frames, so look for the button again on each attempt. Never
    // press the button of the trust question.
    let status = eventually("the failure is shown, and closed", || {
        let is_another = |[x, y]: &[f64; 2]| (x - question[0]).hypot(y - question[1]) > 30.0;
        if let Some(button) = screen.primary_button_centre().filter(is_another) {
            screen.click(button);
        }
        guest.exit()
    });
    assert_eq!(status.code(), Some(1));
    guest.await_words("as you chose");
}

#[test]
#[ignore = "needs a Vulkan driver, Xvfb, xdotool and ffmpeg"]
fn from_a_browser_a_bad_link_is_explained_in_a_window() {
    let user = User::new();
    let screen = Screen::start();
    let mut guest =
        Participant::piped(user.command(&["open", "madake://%"]).env("DISPLAY", &screen.display));
    screen.click(screen.await_dialog());
    assert_eq!(guest.await_exit().code(), Some(1));
}

#[test]
#[ignore = "needs a Vulkan driver, Xvfb, xdotool and ffmpeg"]
fn pins_and_rulers_are_put_down_for_everyone() {
    let WindowedSession { host, screen, .. } = &mut WindowedSession::with_model_shown();
    screen.press("p");
    eventually("a click asks for the pin's text", || {
        screen.click([320.0, 260.0]);
        (!is_bone(screen.grab()[(320, 260)].0)).then_some(())
    });
    screen.await_dialog();
    screen.press("c u t Return");
    host.await_live(&["pin-1"]);

    screen.press("m");
    eventually("two clicks have laid a ruler", || {
        screen.xdotool("mousemove 300 270 click 1 mousemove 340 270 click 1");
        (host.object("ruler-1")["state"] == "live").then_some(())
    });
}

#[test]
#[ignore = "needs a Vulkan driver, Xvfb, xdotool and ffmpeg"]
fn a_still_scene_draws_no_frames() {
    let WindowedSession { host, guest, .. } = &mut WindowedSession::with_model_shown();
    let mut frames_over_some_heartbeats = |host: &mut Participant| {
        let frames = view(guest)["frames"].as_u64().unwrap();
        let heard = host.count("datagrams_received");
        eventually("the guest has been heard", || {
            (host.count("datagrams_received") > heard + 12).then_some(())
        });
        view(guest)["frames"].as_u64().unwrap() - frames
    };
    for degrees in [30, 0] {
        host.tell(json!({ "do": "spin", "object": "jaw", "axis": [0, 1, 0], "degrees_per_second": degrees }));
        eventually("frames follow motion", || {
            ((frames_over_some_heartbeats(host) == 0) == (degrees == 0)).then_some(())
        });
    }
}

#[test]
#[ignore = "needs a Vulkan driver and Xvfb"]
fn a_frame_that_never_ends_delays_nothing_in_the_session() {
    let WindowedSession { host, guest, .. } =
        &mut WindowedSession::start(&["--untrusted", "once", "--set", "viewer.stall_ms=3600000"]);
    guest.await_live(&["jaw"]);
    host.tell(json!({ "do": "pass", "object": "jaw", "to": guest.id() }));
    guest.tell(json!({ "do": "place", "object": "jaw", "position": [1, 2, 3] }));
    host.await_object("jaw", "position", json!([1.0, 2.0, 3.0]));
}

#[test]
#[ignore = "needs a Vulkan driver, Xvfb and xdotool"]
fn the_window_answers_the_mouse_while_two_million_triangles_load() {
    let user = User::new();
    let screen = Screen::start();
    user.write_large_model("scan.stl", 1000);
    let mut host = screen.show(&user, &["host", "scan.stl", "--size", "320x240"]);
    host.link();
    let mut places = Vec::new();
    eventually("the model shows", || {
        screen.xdotool("mousemove 160 120 click 5");
        let outlook = view(&mut host);
        places.push([outlook["frames"].clone(), outlook["eye"].clone()]);
        (outlook["triangles"].as_u64() >= Some(2_000_000)).then_some(())
    });
    places.dedup_by(|a, b| a[0] == b[0] || a[1] == b[1]);
    assert!(places.len() > 2, "{places:?}");
}

#[test]
#[ignore = "needs a Vulkan driver, Xvfb, xdotool and ffmpeg"]
fn a_window_that_is_hidden_shrunk_or_destroyed_does_not_end_the_session() {
    let WindowedSession { host, guest, screen, .. } = &mut WindowedSession::with_model_shown();
    host.tell(
        json!({ "do": "spin", "object": "jaw", "axis": [0, 1, 0], "degrees_per_second": 30 }),
    );
    screen.xdotool("search --name Madake windowunmap --sync windowsize 1 1 windowmap --sync");
    let frames = view(guest)["frames"].clone();
    eventually("it draws a pixel", || (view(guest)["frames"] != frames).then_some(()));
    screen.xdotool("search --name Madake windowsize 1200 700");
    eventually("it fills the new size", || {
        (find(&screen.grab(), is_bone).1[3] > 0.7).then_some(())
    });
    screen.xdotool("search --name Madake windowclose");
    guest.await_words("goes on in the terminal");
    host.tell(json!({ "do": "pass", "object": "jaw", "to": guest.id() }));
    guest.quit();
}

/// Hosts in a window that is wide enough for the panel, and returns once the model has been drawn.
fn host_in_a_window(user: &User, screen: &Screen) -> Participant {
    let mut host = screen.show(user, &["host", "jaw.stl"]);
    host.link();
    pictures::take(user, &mut host);
    eventually("the model shows", || is_bone(screen.grab()[(496, 400)].0).then_some(()));
    host
}

#[test]
#[ignore = "needs a Vulkan driver, Xvfb, xdotool, ffmpeg and zenity"]
fn a_ruler_asks_for_an_unlikely_unit_and_one_click_sets_it_for_models_to_come_too() {
    let user = User::new();
    let screen = Screen::start();
    user.write_model("jaw.stl", [0.0; 3], 0.1);
    let mut host = host_in_a_window(&user, &screen);
    let spot = |x: f64| json!({ "object": "jaw", "position": [x, 0, 0] });
    host.mark("width", json!({ "kind": "ruler", "at": spot(-5e-5), "to": spot(5e-5) }));
    screen.click(screen.await_dialog());
    let metres = eventually("it has a length", || host.measurement("width")["metres"].as_f64());
    assert!((metres - 0.1).abs() < 1e-7, "{metres}");

    eventually("the question has gone", || screen.primary_button_centre().is_none().then_some(()));
    screen.add(0);
    screen.choose_file(&user.path("jaw.stl"));
    screen.click(screen.await_dialog());
    host.await_words("jaw-1 is 100 × 100 × 100 mm, with its file taken to be in m\n");
}

#[test]
#[ignore = "needs a Vulkan driver, Xvfb, xdotool, ffmpeg and zenity"]
fn saving_in_the_window_asks_before_it_replaces_a_file() {
    let user = User::new();
    let screen = Screen::start();
    user.write_model("jaw.stl", [0.0; 3], 80.0);
    let mut host = host_in_a_window(&user, &screen);
    host.tell(json!({ "do": "save", "path": "session.bar" }));
    let before = user.read("session.bar");
    host.tell(json!({ "do": "place", "object": "jaw", "position": [0, 0, 0] }));

    screen.export(5);
    screen.await_file_dialog();
    screen.xdotool("sleep 1 key Return");
    eventually("it asks", || (screen.grab()[(300, 440)].0 != [255; 3]).then_some(()));
    assert!(user.read("session.bar") == before);
    eventually("it has been replaced", || {
        screen.click([680.0, 467.0]);
        (user.read("session.bar") != before).then_some(())
    });
}

#[test]
#[ignore = "needs a Vulkan driver, Xvfb, xdotool and ffmpeg"]
fn ctrl_z_undoes_a_drag_and_asks_before_it_overwrites_and_a_locked_model_stays() {
    let mut pair = WindowedSession::with_model_shown();
    let WindowedSession { host, guest, screen, .. } = &mut pair;
    let rest = host.object("jaw")["rotation"].clone();
    let drag = "mousemove 320 260 mousedown 1 mousemove 360 260 mousemove 400 260";
    screen.xdotool(drag);
    host.await_object("jaw", "held", true);
    screen.xdotool("mouseup 1");
    host.await_object("jaw", "held", false);
    let turned = guest.object("jaw")["rotation"].clone();
    assert_ne!(turned, rest);
    screen.press("ctrl+z");
    host.await_object("jaw", "rotation", rest.clone());
    screen.press("ctrl+shift+z");
    host.await_object("jaw", "rotation", turned);

    host.tell(json!({ "do": "reset", "object": "jaw" }));
    guest.await_object("jaw", "rotation", rest.clone());
    screen.press("ctrl+z");
    screen.click(screen.await_dialog());
    guest.await_words("Skipped moving jaw");

    host.tell(json!({ "do": "lock", "object": "jaw", "locked": true }));
    guest.await_object("jaw", "locked", true);
    let before = view(guest);
    eventually("a drag on it moves the view", || {
        screen.xdotool(&format!("{drag} mouseup 1"));
        (view(guest)["eye"] != before["eye"]).then_some(())
    });
}

#[test]
#[ignore = "needs a Vulkan driver, Xvfb, xdotool and ffmpeg"]
fn a_slipping_click_selects_an_arrow_slides_along_its_axis_and_a_dragged_pin_leaves_the_bone() {
    const GREEN_ARROW: [f64; 2] = [320.0, 165.0];
    let WindowedSession { host, guest, screen, .. } = &mut WindowedSession::with_model_shown();
    guest.tell(json!({ "do": "view", "eye": [0.04, 0.04, 0.4], "target": [0.04, 0.04, 0.04] }));
    host.mark(
        "canal",
        json!({ "kind": "pin", "at": { "object": "jaw", "position": [-0.02, -0.02, 0] } }),
    );
    let rest = pose(&host.object("jaw"));
    let is_red = |[red, green, _]: [u8; 3]| red > 120 && green < red / 2;
    let [left, top, right, bottom] = eventually("the pin shows", || {
        let scene = image::imageops::crop_imm(&screen.grab(), 0, 0, 480, 480).to_image();
        Some(find(&scene, is_red)).filter(|(share, _)| *share > 0.0)
    })
    .1;
    let [x, y] = [left.midpoint(right), top.midpoint(bottom)].map(|share| (share * 480.0) as u32);
    screen.xdotool(&format!(
        "mousemove {x} {y} mousedown 1 mousemove {x} {} mousemove {x} {} mouseup 1",
        y + 10,
        y + 20
    ));
    eventually("the pin has sunk", || {
        host.measurement("canal")["points"][0][1].as_f64().filter(|height| *height < 0.018)
    });

    screen.xdotool("mousemove 260 250 mousedown 1 mousemove 267 250 mouseup 1");
    let [x, y] = GREEN_ARROW;
    eventually("the arrows show", || {
        let [red, green, _] = screen.grab()[(x as u32, y as u32)].0;
        (green > red.saturating_add(50)).then_some(())
    });
    assert_eq!(pose(&host.object("jaw")), rest);
    screen.xdotool(&format!(
        "mousemove {x} {y} mousedown 1 mousemove 335 150 mousemove 350 130 mouseup 1"
    ));
    let raised = eventually("it has risen", || {
        Some(pose(&host.object("jaw"))).filter(|pose| pose.position[1] > rest.position[1] + 0.005)
    });
    assert!(
        Pose::at([rest.position[0], raised.position[1], rest.position[2]]).distance_to(raised)
            < 1e-6
    );
    assert!(raised.angle_to(rest) < 1e-6);
}

#[test]
#[ignore = "needs a Vulkan driver, Xvfb, xdotool and ffmpeg"]
fn one_signer_is_asked_about_once_and_what_was_ignored_is_loaded_later_without_moving_the_view() {
    let mut pair = WindowedSession::start(&[]);
    pair.screen.click(pair.screen.await_dialog());
    pair.await_model();
    let WindowedSession { host, guest, screen, colleague, .. } = &mut pair;
    let before = view(guest)["eye"].clone();
    let stranger = User::new();
    let mut member = stranger.join(&host.share());
    let add = |member: &mut Participant, name: &str, distance: f64| {
        let file = format!("{name}.stl");
        stranger.write_model(&file, [distance; 3], 80.0);
        member.tell(json!({ "do": "add", "name": name, "model": file }));
    };
    let await_no_dialog = || {
        eventually("the question has gone", || {
            screen.primary_button_centre().is_none().then_some(())
        })
    };

    add(&mut member, "gone", 100.0);
    screen.await_dialog();
    member.tell(json!({ "do": "remove", "object": "gone" }));
    await_no_dialog();

    add(&mut member, "plate", 500.0);
    add(&mut member, "screw", 900.0);
    screen.await_dialog();
    screen.press("Escape");
    for name in ["plate", "screw"] {
        guest.await_object(name, "state", "failed");
    }
    await_no_dialog();

    guest.tell(json!({ "do": "load", "object": "plate" }));
    screen.click(screen.await_dialog());
    guest.await_live(&["plate"]);
    pictures::take(colleague, guest);
    assert_eq!(view(guest)["eye"], before);
}

#[test]
#[ignore = "needs a Vulkan driver, Xvfb, xdotool and ffmpeg"]
fn add_browses_a_registry() {
    let user = User::new();
    let screen = Screen::start();
    let (_server, url) = user.serve_registry();
    user.write("counter.bar", std::fs::read(prebuilt_as("counter", "acme/counter")).unwrap());
    user.succeed(&["sign", "counter.bar"]);
    user.succeed(&["publish", "counter.bar", "--to", &url]);
    user.write_model("jaw.stl", [0.0; 3], 80.0);
    let mut host = host_in_a_window(&user, &screen);
    screen.add(2);
    screen.await_dialog();
    screen.press("End");
    screen.xdotool(&format!("type {url}"));
    screen.press("Return");
    eventually("the object is added", || {
        screen.click([848.0, 372.0]);
        (host.object("counter")["state"] == "live").then_some(())
    });
}
