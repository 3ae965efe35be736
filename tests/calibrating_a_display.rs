//! A simulated user calibrates a see-through display in a real window, and then looks at a bead through it.

use crate::support::openigtlink::{Peer, floats};
use crate::support::{User, eventually, pictures, screen::Screen};
use image::{GenericImageView, RgbImage};
use madake_world::Pose;
use serde_json::json;
use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// Each eye's image, in pixels.
const SIZE: [f64; 2] = [640.0, 720.0];
/// The optics' focal length and the centre of projection, in pixels, and each eye's distortion.
const FOCAL_LENGTH: f64 = 900.0;
const CENTRE: [f64; 2] = [300.0, 380.0];
const DISTORTION: [f64; 2] = [0.08, -0.06];

fn eye_on_glasses(eye: usize) -> Pose {
    Pose::at([0.05, -0.08, 0.02]).turned([0.4, 1.0, -0.3]).then(Pose::at([
        0.064 * eye as f64,
        0.0,
        0.0,
    ]))
}

/// The point at `distance` that an eye sees behind a pixel, in the frame of the tool on the glasses.
fn seen_behind(eye: usize, pixel: [f64; 2], distance: f64) -> [f64; 3] {
    let offset = [0, 1].map(|axis| pixel[axis] - SIZE[axis] / 2.0);
    let radius = 2.0 * offset[0].hypot(offset[1]) / SIZE[0].hypot(SIZE[1]);
    let apparent = |axis: usize| {
        SIZE[axis] / 2.0 + offset[axis] * (1.0 + DISTORTION[eye] * radius * radius) - CENTRE[axis]
    };
    let direction = [apparent(0), -apparent(1), -FOCAL_LENGTH];
    let length = Pose::at(direction).distance_to(Pose::default());
    eye_on_glasses(eye).place(direction.map(|coordinate| coordinate * distance / length))
}

#[derive(Default)]
struct Tools {
    /// None while they are out of the tracker's sight.
    glasses: Option<Pose>,
    probe: Pose,
    frames_sent: u64,
}

/// Starts an OpenIGTLink server that streams the tools, and puts it in the user's settings.
fn start_tracker(user: &User) -> Arc<Mutex<Tools>> {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let settings =
        format!("[openigtlink]\nconnect = '{}'\nras = false\n", server.local_addr().unwrap());
    user.write(
        "home/settings.toml",
        settings + "[tracking]\nhead = 'glasses'\n[viewer]\nstereo = 'side-by-side'",
    );
    let tools = Arc::new(Mutex::new(Tools { probe: Pose::at([1.0; 3]), ..Tools::default() }));
    let shared = Arc::downgrade(&tools);
    server.set_nonblocking(true).unwrap();
    std::thread::spawn(move || {
        let mut clients = Vec::new();
        while let Some(tools) = shared.upgrade() {
            std::thread::sleep(Duration::from_millis(10));
            clients.extend(server.accept().map(|(stream, _)| Peer(stream)));
            let mut tools = tools.lock().unwrap();
            tools.frames_sent += 1;
            for (name, pose) in tools
                .glasses
                .map(|pose| ("glasses", pose))
                .into_iter()
                .chain([("probe", tools.probe)])
            {
                let turn = Pose { position: [0.0; 3], ..pose };
                let axes = [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]]
                    .map(|axis| turn.place(axis));
                let matrix =
                    [axes.as_flattened(), &pose.position.map(|metres| metres * 1e3)].concat();
                for client in &mut clients {
                    client.send(
                        "TRANSFORM",
                        name,
                        &floats(&Vec::from_iter(matrix.iter().map(|number| *number as f32))),
                        &[],
                    );
                }
            }
        }
    });
    tools
}

/// The centroid of the pixels of one eye's image that `is_wanted` accepts.
fn centroid(picture: &RgbImage, eye: usize, is_wanted: fn([u8; 3]) -> bool) -> Option<[f64; 2]> {
    let view = picture.view(640 * eye as u32, 0, 640, 720);
    let pixels = Vec::from_iter(
        view.pixels().filter(|(.., pixel)| is_wanted(pixel.0)).map(|(x, y, _)| [x, y]),
    );
    let mean = |axis: usize| {
        pixels.iter().map(|pixel| f64::from(pixel[axis]) + 0.5).sum::<f64>() / pixels.len() as f64
    };
    (!pixels.is_empty()).then(|| [mean(0), mean(1)])
}

fn is_green([red, green, _]: [u8; 3]) -> bool {
    green > 100 && red < 30
}

#[test]
#[ignore = "needs Vulkan, Xvfb, xdotool and ffmpeg"]
fn after_its_calibration_a_display_draws_a_bead_where_each_eye_sees_the_real_one() {
    let (user, screen) = (User::new(), Screen::start());
    let tools = start_tracker(&user);
    let glasses = Pose::at([0.3, 1.5, -1.0]).turned([0.2, -0.7, 0.1]);
    tools.lock().unwrap().glasses = Some(glasses);
    let mut command =
        screen.show(&user, &["tracking", "display", "glasses", "probe", "--with", "openigtlink"]);
    let mut last_cross = None;
    for (eye, name) in ["left", "right"].into_iter().enumerate() {
        for step in 0..20 {
            let (distance, words) = if step % 2 == 0 { (0.6, "at") } else { (0.3, "at half an") };
            command.await_words(&format!("{name} eye alone, line up the cross with the origin of probe, {words} arm's length ({} of 20)", step + 1));
            let cross = eventually("the next cross shows", || {
                let picture = screen.grab();
                let cross =
                    centroid(&picture, eye, is_green).filter(|cross| last_cross != Some(*cross))?;
                assert_eq!(centroid(&picture, 1 - eye, is_green), None);
                Some(cross)
            });
            last_cross = Some(cross);
            tools.lock().unwrap().probe =
                Pose::at(glasses.place(seen_behind(eye, cross, distance)));
            let sent = tools.lock().unwrap().frames_sent;
            eventually("the tracker reports it", || {
                (tools.lock().unwrap().frames_sent > sent + 5).then_some(())
            });
            if eye == 0 { screen.press("Return") } else { command.type_line("") }
        }
    }
    let report = command.expect(json!({ "tool": "glasses" }));
    assert!(command.await_exit().success(), "{}", command.said());
    for (eye, found) in report["eyes"].as_array().unwrap().iter().enumerate() {
        let position = Pose::at(serde_json::from_value(found["position"].clone()).unwrap());
        assert!(position.distance_to(eye_on_glasses(eye)) < 0.001, "{found}");
        assert!((found["distortion"].as_f64().unwrap() - DISTORTION[eye]).abs() < 0.005, "{found}");
        assert!(found["residual_pixels"].as_f64().unwrap() < 0.5);
    }

    let (mut host, _) = user.host(&["--with", "openigtlink"]);
    let config = json!({ "shape": { "sphere": { "radius": 0.003 } } });
    host.tell(json!({ "do": "add", "name": "bead", "module": "madake/rigid", "config": config }));
    host.await_live(&["bead"]);
    let is_lit = |[red, ..]: [u8; 3]| red > 20;
    let moved = Pose::at([-0.4, 1.0, 0.3]).turned([-0.5, 2.0, 0.6]);
    tools.lock().unwrap().glasses = Some(moved);
    for pixel in [[600.0, 50.0], [330.0, 400.0], [170.0, 680.0]] {
        let bead = seen_behind(0, pixel, 0.6);
        host.tell(json!({ "do": "place", "object": "bead", "position": moved.place(bead) }));
        let misses = eventually("the bead is drawn in its place", || {
            let picture = pictures::take(&user, &mut host);
            let miss = |eye| {
                let distance = eye_on_glasses(eye).distance_to(Pose::at(bead));
                Some(
                    Pose::at(seen_behind(eye, centroid(&picture, eye, is_lit)?, distance))
                        .distance_to(Pose::at(bead)),
                )
            };
            Some([miss(0)?, miss(1)?]).filter(|misses| misses.iter().all(|miss| *miss < 0.001))
        });
        println!("{pixel:?}: {misses:.5?} m");
    }

    // A scene that cannot be drawn in its place is not drawn.
    tools.lock().unwrap().glasses = None;
    eventually("the bead is hidden", || {
        centroid(&pictures::take(&user, &mut host), 0, is_lit).is_none().then_some(())
    });
}

#[test]
fn the_command_says_what_it_lacks() {
    let user = User::new();
    let _tools = start_tracker(&user);
    let fails = |more: &[&str], words: &str| {
        let ran = user.run(&[&["tracking", "display"], more].concat());
        assert!(ran.code == Some(1) && ran.stderr.contains(words), "{}", ran.stderr);
    };
    fails(&["glasses", "probe"], "name a tracker");
    fails(&["--with", "openigtlink"], "another that you hold");
    let with_tools = ["glasses", "probe", "--with", "openigtlink"];
    fails(&[&with_tools[..], &["--set", "viewer.stereo=anaglyph"]].concat(), "side-by-side");
    if cfg!(target_os = "linux") {
        fails(&with_tools, "the crosses need a window");
    }
}
