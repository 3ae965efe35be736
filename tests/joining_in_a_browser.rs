//! A guest who has installed nothing, and opens the link on a laptop or a phone.

use crate::support::browser::{Chromium, Device, Tab};
use crate::support::browser_session::{BrowserSession, LAPTOP, ON_THE_MODEL, await_model};
use crate::support::guests::greeter;
use crate::support::participant::pose;
use crate::support::pictures::{self, find, is_bone};
use crate::support::{control_stream::ControlStream, eventually, systems::Lan};
use madake_world::Pose;
use serde_json::{Value, json};

/// The toolbar's buttons, in a view as wide as [`LAPTOP`]'s.
const PIN_BUTTON: [f64; 2] = [95.0, 30.0];
const MEASURE_BUTTON: [f64; 2] = [155.0, 30.0];
/// The toolbar's button on [`Device::PHONE`].
const PIN_BUTTON_ON_A_PHONE: [f64; 2] = [76.0, 24.0];
const MARKUP: &str = "<img src=x onerror=report(1)> 下顎";

/// The eye and the target.
fn view(tab: &mut Tab) -> [Pose; 2] {
    let view = tab.tell(json!({ "do": "view" }));
    ["eye", "target"].map(|field| Pose::at(serde_json::from_value(view[field].clone()).unwrap()))
}

fn await_turned(session: &mut ControlStream, from: Pose, degrees: f64) {
    eventually("the model has turned", || {
        ((pose(&session.object("jaw")).angle_to(from).to_degrees() - degrees).abs() < 0.5)
            .then_some(())
    });
}

fn await_mark(session: &mut ControlStream, name: &str) -> Value {
    eventually("the mark has come", || {
        Some(session.measurement(name)).filter(|mark| !mark.is_null())
    })
}

#[test]
#[ignore = "needs root, Chromium and Rust's WebAssembly target"]
fn on_a_plain_link_drags_and_marks_go_both_ways() {
    let BrowserSession { host, link, chromium, .. } = &mut BrowserSession::start("mouse", &[]);
    let mut tab = chromium.join(link, LAPTOP);
    assert_eq!(tab.evaluate("[isSecureContext, location.hostname]"), json!([false, "ward.test"]));
    await_model(&tab);
    let rest = pose(&host.object("jaw"));

    let [x, y] = ON_THE_MODEL;
    tab.press_and_move(&[[x, y], [x + 40.0, y], [x + 80.0, y]]);
    assert_eq!(host.await_object("jaw", "held", true)["owner"], tab.id());
    tab.release([x + 80.0, y]);
    host.await_object("jaw", "held", false);
    await_turned(host, rest, 30.0);
    tab.tell(json!({ "do": "undo" }));
    await_turned(host, rest, 0.0);

    tab.click(PIN_BUTTON);
    tab.click(ON_THE_MODEL);
    let accept = tab.await_element("prompt-accept");
    tab.insert_text(MARKUP);
    tab.click(accept);
    assert_eq!(await_mark(host, "pin-1")["text"], MARKUP);

    tab.click(MEASURE_BUTTON);
    eventually("two clicks have laid a ruler", || {
        tab.click([x - 20.0, y + 25.0]);
        tab.click([x + 20.0, y + 25.0]);
        host.measurement("ruler-1")["metres"].as_f64()
    });

    host.tell(json!({ "do": "place", "object": "jaw", "rotation": [0, 0.6, 0, 0.8] }));
    await_turned(&mut tab, rest, 2.0 * 0.6_f64.asin().to_degrees());
    host.mark("canal", json!({ "kind": "pin", "text": "canal", "at": { "object": "jaw" } }));
    assert_eq!(await_mark(&mut tab, "canal")["text"], "canal");

    assert_eq!(tab.evaluate("document.images.length"), 0);
    assert!(!tab.said().contains("Content Security Policy"), "{}", tab.said());
    tab.tell(json!({ "do": "quit" }));
    host.expect(json!({ "event": "peer", "state": "left" }));
    assert_eq!(tab.await_failure(), "You have left the session.");
}

#[test]
#[ignore = "needs root, Chromium, a Vulkan driver and Rust's WebAssembly target"]
fn the_pages_picture_is_the_native_one() {
    let BrowserSession { host, link, chromium, surgeon, .. } =
        &mut BrowserSession::start("picture", &["--size", "640x480"]);
    let mut tab = chromium.new_tab(LAPTOP);
    tab.go(link);
    surgeon.write_large_model("sheet.stl", 40);
    host.tell(json!({ "do": "add", "name": "sheet", "model": "sheet.stl" }));
    surgeon.write_model("inlay.stl", [50.0, 40.0, -20.0], 50.0);
    host.tell(json!({ "do": "add", "name": "inlay", "model": "inlay.stl" }));
    let tint =
        json!({ "kind": "tint", "colour": [0.9, 0.2, 0.1, 0.5], "at": { "object": "sheet" } });
    host.mark("tint", tint);
    // The inlay crosses the sheet, so only the right order of layers gives the right colours.
    host.mark(
        "glass",
        json!({ "kind": "tint", "colour": [0.1, 0.4, 0.9, 0.6], "at": { "object": "inlay" } }),
    );
    host.mark("canal", json!({ "kind": "pin", "text": "canal", "at": { "object": "jaw", "position": [0.04, 0, 0] } }));
    tab.expect(json!({ "event": "joined" }));
    tab.await_live(&["jaw", "sheet", "inlay", "tint", "glass", "canal"]);
    tab.tell(json!({ "do": "view", "eye": [0.2, 0.15, 0.25], "target": [0.04, 0.04, 0.02] }));
    // The host would otherwise see the guest's avatar from inside.
    host.tell(json!({ "do": "view", "follow": tab.id() }));

    eventually("the pictures match, between the toolbar and the guest's label", || {
        let native = pictures::take(surgeon, host);
        let page = tab.picture();
        // Only the page has the talk bar, at the top right, and the orientation marker below it.
        let is_scene =
            |x: u32, y: u32| (60..440).contains(&y) && (x < 500 || y > 95) && (x < 550 || y < 390);
        let pixels = Vec::from_iter(native.enumerate_pixels().filter(|(x, y, _)| is_scene(*x, *y)));
        let is_different = |&&(x, y, pixel): &&(u32, u32, &image::Rgb<u8>)| {
            pixel.0.iter().zip(page[(x, y)].0).any(|(ours, theirs)| ours.abs_diff(theirs) > 8)
        };
        let share = pixels.iter().filter(is_different).count() as f64 / pixels.len() as f64;
        println!("{:.2}% of the pixels differ", 100.0 * share);
        // Two rasterisers smooth edges differently. A missing shadow would be three times this share.
        (share < 0.006 && find(&native, is_bone).0 > 0.1).then_some(())
    });
}

#[test]
#[ignore = "needs root, Chromium and Rust's WebAssembly target"]
fn on_a_phone_one_finger_turns_and_two_zoom_and_pan_and_the_keyboard_types_a_pin() {
    let BrowserSession { host, link, chromium, .. } = &mut BrowserSession::start("phone", &[]);
    let mut tab = chromium.join(link, Device::PHONE);
    await_model(&tab);
    assert_eq!(tab.evaluate("document.documentElement.scrollWidth"), Device::PHONE.width);
    let rest = pose(&host.object("jaw"));
    let [x, y] = [180.0, 315.0];

    tab.tap(PIN_BUTTON_ON_A_PHONE);
    tab.tap([x, y]);
    let accept = tab.await_element("prompt-accept");
    assert_eq!(tab.evaluate("document.activeElement.id"), "prompt-text");
    tab.insert_text("nerve");
    tab.tap(accept);
    assert_eq!(await_mark(host, "pin-1")["text"], "nerve");

    tab.tap([30.0, PIN_BUTTON_ON_A_PHONE[1]]);
    tab.swipe(&[[[x, y + 30.0]], [[x + 50.0, y + 30.0]], [[x + 100.0, y + 30.0]]]);
    await_turned(host, rest, 30.0);
    host.await_object("jaw", "held", false);

    let [eye, target] = view(&mut tab);
    let spread = |half: f64| [[x - half, y], [x + half, y]];
    tab.swipe(&[spread(40.0), spread(60.0), spread(80.0)]);
    let [_, zoomed_target] = eventually("the view is twice as near", || {
        Some(view(&mut tab)).filter(|[near, centre]| {
            (eye.distance_to(target) / near.distance_to(*centre) - 2.0).abs() < 0.05
        })
    });
    let lowered = |by: f64| [[x - 40.0, y + by], [x + 40.0, y + by]];
    tab.swipe(&[lowered(0.0), lowered(50.0), lowered(100.0)]);
    eventually("the view has risen", || {
        (view(&mut tab)[1].position[1] > zoomed_target.position[1] + 0.005).then_some(())
    });
    await_turned(host, rest, 30.0);
}

#[test]
#[ignore = "needs root, Chromium and Rust's WebAssembly target"]
fn a_guest_takes_a_name_and_adds_a_file_which_outlasts_the_page() {
    let BrowserSession { host, link, chromium, guest, .. } =
        &mut BrowserSession::start("adding", &["--untrusted", "once"]);
    let mut tab = chromium.join(link, LAPTOP);
    tab.click(tab.await_element("name"));
    let accept = tab.await_element("prompt-accept");
    tab.insert_text("<b>Guest</b>");
    tab.click(accept);
    host.expect(json!({ "event": "peer", "name": "<b>Guest</b>", "state": "joined" }));
    tab.expect(json!({ "event": "joined" }));
    assert_eq!(tab.evaluate("document.querySelectorAll('b').length"), 0);

    guest.write_model("Implant.STL", [10.0; 3], 20.0);
    tab.choose_files(guest, &["Implant.STL"]);
    host.await_live(&["Implant"]);
    tab.tell(json!({ "do": "quit" }));
    assert_eq!(tab.await_failure(), "You have left the session.");
    chromium.join(link, Device::TINY).await_live(&["Implant"]);
}

#[test]
#[ignore = "needs root, Chromium and Rust's WebAssembly target"]
fn a_strangers_sandboxed_object_works_unasked_and_a_native_one_says_why_not() {
    let session = &mut BrowserSession::start("stranger", &["--untrusted", "once"]);
    let mut tab = session.chromium.join(&session.link, Device::TINY);
    let stranger = session.lan.user(2);
    let mut author = stranger.join(&session.native_link);
    stranger.make_drone();
    let greeter = stranger.make_guest("greeter", greeter("hello from the sandbox"));
    author.tell(json!({ "do": "add", "name": "greeter", "module": greeter }));
    author.tell(json!({ "do": "add", "name": "drone", "module": "drone.bar" }));

    tab.await_live(&["greeter"]);
    tab.tell(json!({ "do": "grab", "object": "greeter" }));
    tab.expect(json!({ "event": "object-log", "text": "hello from the sandbox" }));
    let reason = tab.await_object("drone", "state", "failed")["reason"].to_string();
    assert!(reason.contains("example/drone is native code, which no browser can run"), "{reason}");
}

#[test]
#[ignore = "needs root, Chromium and Rust's WebAssembly target"]
fn a_browser_plays_handball_against_native_bots() {
    const AIM_RING: u32 = 4;
    let lan = Lan::of(2, "court");
    let [owner, guest] = [0, 1].map(|nth| lan.user(nth));
    let chromium = Chromium::start(&guest, &[]);
    let mut demo = owner.start(&["demo", "handball", "--bots", "2", "--lan"]);
    let mut tab = chromium.join(&demo.link(), Device::TINY);
    tab.await_live(&["handball"]);
    let name = tab.tell(json!({ "do": "peers" }))["me"]["name"].clone();
    let bricks_of = |session: &mut ControlStream, name: &Value| {
        let parts = session.parts("handball");
        let row = parts.iter().position(|part| part["text"] == *name)?;
        parts[row + 1]["text"].as_str()?.parse::<u32>().ok().filter(|bricks| *bricks > 0)
    };
    eventually("the browser and a bot have scored, as the other sees it", || {
        let ring = tab.part("handball", AIM_RING)["position"].take();
        tab.tell(json!({ "do": "place", "object": "handball", "position": ring }));
        let bot = ["Bot 1", "Bot 2"].into_iter().find_map(|bot| bricks_of(&mut tab, &json!(bot)));
        bricks_of(&mut demo, &name).and(bot)
    });
}

#[test]
#[ignore = "needs root, Chromium and Rust's WebAssembly target"]
fn a_page_has_its_links_role_and_keeps_up_when_the_key_changes() {
    let BrowserSession { host, link, chromium, .. } = &mut BrowserSession::start("roles", &[]);
    let viewers_link = host.viewers_link().replacen(&Lan::address(0), "ward.test", 1);
    let mut student = chromium.join(&viewers_link, Device::TINY);
    let mut unwanted = chromium.join(link, Device::TINY);
    student.await_live(&["jaw"]);
    let place = json!({ "do": "place", "object": "jaw", "position": [0, 0, 0] });
    assert!(student.error_of(place).contains("you are a viewer"));
    unwanted.await_live(&["jaw"]);
    unwanted.place("jaw", 1.0);
    student.await_place("jaw", 1.0);

    host.await_role_of(&student.id(), "viewer");
    host.tell(json!({ "do": "dismiss", "peer": unwanted.id() }));
    assert!(unwanted.await_failure().contains("dismissed you"));
    host.place("jaw", 2.0);
    student.await_place("jaw", 2.0);

    let address = student.evaluate("location.href");
    assert_ne!(address, viewers_link);
    let mut reloaded = chromium.join(address.as_str().unwrap(), Device::TINY);
    reloaded.await_place("jaw", 2.0);
    assert_eq!(reloaded.tell(json!({ "do": "peers" }))["me"]["role"], "viewer");
}

#[test]
#[ignore = "needs root, Chromium and Rust's WebAssembly target"]
fn the_page_joins_from_a_frame_of_another_site_as_in_a_notebook() {
    let BrowserSession { host, chromium, link, .. } = &mut BrowserSession::start("framed", &[]);
    let tab = chromium.new_tab(Device::TINY);
    let frame = format!("Object.assign(document.createElement('iframe'), {{ src: {link:?} }})");
    tab.evaluate(&format!("void document.body.append({frame})"));
    host.expect(json!({ "event": "peer", "state": "joined" }));
}
