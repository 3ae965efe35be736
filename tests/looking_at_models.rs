//! What a participant sees, in a picture and in a window.

use crate::support::participant::{Participant, pose};
use crate::support::systems::Screen;
use crate::support::{User, data, eventually};
use image::RgbImage;
use madake_world::Pose;
use serde_json::json;

fn picture(user: &User, name: &str) -> RgbImage {
    image::open(user.path(name)).unwrap().into_rgb8()
}

/// The pixels that `is_wanted`: their share of the picture, and their bounds as shares of its sides.
fn find(picture: &RgbImage, is_wanted: impl Fn([u8; 3]) -> bool) -> (f64, [f64; 4]) {
    let (width, height) = (f64::from(picture.width()), f64::from(picture.height()));
    let (mut count, mut bounds) = (0.0, [1.0, 1.0, 0.0, 0.0_f64]);
    for (x, y, _) in picture.enumerate_pixels().filter(|(.., pixel)| is_wanted(pixel.0)) {
        let (x, y) = (f64::from(x) / width, f64::from(y) / height);
        bounds = [bounds[0].min(x), bounds[1].min(y), bounds[2].max(x), bounds[3].max(y)];
        count += 1.0;
    }
    (count / (width * height), bounds)
}

/// The backdrop is dark and bluish.
fn is_bone([red, _, blue]: [u8; 3]) -> bool {
    red > 80 && red >= blue
}

#[test]
fn with_no_display_one_line_says_so_and_the_session_goes_on() {
    let user = User::new();
    user.write_model("jaw.stl", [0.0; 3], 80.0);
    let mut host = Participant::piped(&mut user.command(&["host", "jaw.stl", "--json"]));
    host.await_words("goes on in the terminal");
    assert_eq!(host.object("jaw")["state"], "live");
    host.quit();
    assert_eq!(
        host.said()
            .lines()
            .filter(|line| line.contains("no display") && line.contains("install"))
            .count(),
        1
    );
}

#[test]
fn with_no_adapter_a_screenshot_names_the_package_and_the_session_goes_on() {
    let user = User::new();
    user.write_model("jaw.stl", [0.0; 3], 80.0);
    let mut command = user.command(&["host", "jaw.stl", "--json", "--headless"]);
    let mut host = Participant::piped(command.env("WGPU_BACKEND", "noop"));
    assert!(
        host.error_of(json!({ "do": "screenshot", "path": "a.png" }))
            .contains("mesa-vulkan-drivers")
    );
    host.quit();
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn a_model_of_any_size_and_offset_gives_the_same_picture() {
    let user = User::new();
    let shots = [([0.0; 3], 80.0), ([0.0; 3], 1e-3), ([4e6, 0.0, -4e6], 64.0), ([0.0; 3], 1e9)]
        .map(|(corner, size)| {
            user.write_model("jaw.stl", corner, size);
            user.succeed(&[
                "host",
                "jaw.stl",
                "--headless",
                "--for",
                "0s",
                "--size",
                "320x200",
                "--screenshot",
                "a.png",
            ]);
            picture(&user, "a.png")
        });
    let (share, [left, top, right, bottom]) = find(&shots[0], is_bone);
    assert!(share > 0.05 && left > 0.0 && top > 0.0 && right < 0.99 && bottom < 0.99, "{share}");
    for shot in &shots[1..] {
        let unlike = shot.iter().zip(shots[0].iter()).filter(|(a, b)| a.abs_diff(**b) > 8).count();
        assert!(unlike < 200, "{unlike} channels differ");
    }
}

#[test]
#[ignore = "needs a Vulkan driver and MADAKE_TEST_DATA"]
fn the_joiner_sees_a_lit_skull_with_its_jaw_in_place() {
    let (surgeon, colleague) = (User::new(), User::new());
    let (_host, link) = surgeon.host(&[
        &data("anatomy/hat_jaw.stl"),
        &data("anatomy/hat_skull.stl"),
        "--units",
        "m",
    ]);
    let mut guest = colleague.join(&link);
    guest.tell(json!({ "do": "screenshot", "path": "skull.png" }));
    let picture = picture(&colleague, "skull.png");
    let (share, [_, top, _, bottom]) = find(&picture, is_bone);
    assert!(
        share > 0.1 && top > 0.02 && bottom < 0.98 && bottom - top > 0.6,
        "{share} {top} {bottom}"
    );
    let (highlights, _) = find(&picture, |[red, ..]| red > 200);
    assert!(
        (0.1..0.8).contains(&(highlights / share)),
        "both light and shade: {highlights} of {share}"
    );

    let (jaw, skull) = (pose(&guest.object("hat_jaw")), pose(&guest.object("hat_skull")));
    assert!(jaw.distance_to(Pose::at([0.0446, 0.5001, 0.0004])) < 1e-4);
    assert!(skull.distance_to(Pose::at([0.0033, 0.5698, 0.0])) < 1e-4);
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn the_joiner_sees_a_texture_the_right_way_up() {
    let (surgeon, colleague) = (User::new(), User::new());
    surgeon.write(
        "card.obj",
        "mtllib card.mtl\nusemtl card\nv 0 0 0\nv 9 0 0\nv 9 9 0\nv 0 9 0\n\
        vt 0 0\nvt 1 0\nvt 1 1\nvt 0 1\nf 1/1 2/2 3/3 4/4\n",
    );
    surgeon.write("card.mtl", "newmtl card\nmap_Kd card.png\n");
    let red_over_green = RgbImage::from_fn(64, 64, |_, y| {
        image::Rgb(if y < 32 { [255, 0, 0] } else { [0, 255, 0] })
    });
    red_over_green.save(surgeon.path("card.png")).unwrap();
    let (_host, link) = surgeon.host(&["card.obj"]);
    colleague.join(&link).tell(json!({ "do": "screenshot", "path": "card.png" }));

    let picture = picture(&colleague, "card.png");
    let (red, [_, red_top, ..]) = find(&picture, |[red, green, _]| red > 120 && green < 70);
    let (green, [_, green_top, ..]) = find(&picture, |[red, green, _]| green > 120 && red < 70);
    assert!(
        red > 0.03 && green > 0.03 && red_top + 0.15 < green_top,
        "{red} {green} {red_top} {green_top}"
    );
}

#[test]
#[ignore = "needs a Vulkan driver, Xvfb and xdotool"]
fn dragging_in_a_window_turns_and_moves_the_model_for_everyone() {
    let (surgeon, colleague, screen) = (User::new(), User::new(), Screen::start());
    surgeon.write_model("jaw.stl", [0.0; 3], 80.0);
    let (mut host, link) = surgeon.host(&["jaw.stl"]);
    let mut command =
        colleague.command(&["open", &link, "--json", "--untrusted", "once", "--size", "640x480"]);
    let mut guest = Participant::piped(command.env("DISPLAY", &screen.display));
    let guest_id = guest.expect(json!({ "event": "joined" }))["peer"].clone();
    guest.tell(json!({ "do": "screenshot", "path": "before.png" }));
    let rest = pose(&host.object("jaw"));

    screen.xdotool("mousemove 320 260 mousedown 1 mousemove 360 260 mousemove 400 260");
    assert_eq!(host.await_object("jaw", "held", true)["owner"], guest_id);
    screen.xdotool("mouseup 1");
    host.await_object("jaw", "held", false);
    // A drag across the window's height is half a turn.
    let is_turned = |pose: &Pose| (pose.angle_to(rest).to_degrees() - 30.0).abs() < 0.01;
    let turned = eventually("it has turned", || Some(pose(&host.object("jaw"))).filter(is_turned));
    assert_eq!(turned.position, rest.position, "it turns about its own centre");

    screen.xdotool("mousemove 320 260 mousedown 3 mousemove 320 200 mouseup 3");
    eventually("it has risen", || {
        (pose(&host.object("jaw")).position[1] > rest.position[1] + 0.005).then_some(())
    });

    // Dragging the backdrop moves only this participant's eye.
    guest.tell(json!({ "do": "screenshot", "path": "before.png" }));
    screen.xdotool("mousemove 10 10 mousedown 1 mousemove 130 10 mouseup 1");
    eventually("the view has changed", || {
        guest.tell(json!({ "do": "screenshot", "path": "after.png" }));
        (picture(&colleague, "before.png") != picture(&colleague, "after.png")).then_some(())
    });
    assert!(is_turned(&pose(&guest.object("jaw"))));
    guest.quit();
}
