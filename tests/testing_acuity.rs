//! A simulated observer takes the acuity and contrast tests, while an examiner's session keeps the results.

use crate::support::participant::{Participant, pose};
use crate::support::{User, eventually, pictures};
use madake_kit::to_linear;
use serde_json::json;

const RING: u32 = 1;
const DIRECTIONS: [&str; 8] =
    ["right", "up right", "up", "up left", "left", "down left", "down", "down right"];
/// The observer's distance from the screen, and the length there of the chart's bar of 0.1 m.
const DISTANCE: f64 = 2.5;
const BAR: f64 = 0.08;

fn host_chart(user: &User) -> (Participant, String) {
    user.write_session_of("acuity", "");
    let (mut host, link) = user.host(&["acuity", "--untrusted", "once"]);
    host.await_live(&["acuity"]);
    host.set("acuity", "distance", DISTANCE);
    host.set("acuity", "bar", BAR * 1e3);
    (host, link)
}

fn press(session: &mut Participant, button: &str) {
    session.tell(json!({ "do": "set", "object": "acuity", "control": button }));
}

/// The ring's gap in logMAR, its Weber contrast, and its direction.
fn look(session: &mut Participant) -> (f64, f64, usize) {
    let ring = session.part("acuity", RING);
    let arc_minutes =
        (ring["scale"].as_f64().unwrap() * 0.001 * BAR / 0.1 / DISTANCE).atan().to_degrees() * 60.0;
    let contrast = 1.0 - f64::from(to_linear(ring["colour"][0].as_f64().unwrap() as f32)) / 0.5;
    let [x, y, _] = madake_world::Pose { position: [0.0; 3], ..pose(&ring) }.place([1.0, 0.0, 0.0]);
    (arc_minutes.log10(), contrast, (y.atan2(x).to_degrees() / 45.0 + 8.0).round() as usize % 8)
}

#[test]
fn an_observer_of_known_acuity_and_contrast_sensitivity_is_measured_and_the_results_are_exported() {
    let [examiner, observer] = [(); 2].map(|()| User::new());
    let (mut host, link) = host_chart(&examiner);
    let mut session = observer.join(&link);
    session.await_live(&["acuity"]);
    eventually("the setup has come", || {
        (session.control("acuity", "bar") == BAR * 1e3).then_some(())
    });
    session.set("acuity", "observer", "left eye");
    let mut random = fastrand::Rng::with_seed(1);
    for (number, (button, unit, known)) in
        (1..).zip([("test acuity", "logMAR", -0.2), ("test contrast", "logCS", 1.4)])
    {
        press(&mut session, button);
        for trial in 1..=40 {
            session.await_text("acuity", &format!(" {trial} of 40"));
            let (logmar, contrast, direction) = look(&mut session);
            let margin = if unit == "logMAR" { logmar - known } else { contrast.log10() + known };
            let is_seen = margin + 0.1 * (random.f64() - random.f64()) > 0.0;
            // The chart's rings are not seeded, so a wrong answer stands in for a guess.
            session.set("acuity", "gap", DIRECTIONS[(direction + usize::from(!is_seen)) % 8]);
        }
        let result = eventually("the examiner has the result", || {
            host.control("acuity", &format!("result {number}")).as_str().map(String::from)
        });
        let found: f64 = result
            .strip_prefix(unit)
            .unwrap()
            .strip_suffix(", left eye")
            .unwrap()
            .trim()
            .parse()
            .unwrap();
        assert!((found - known).abs() < 0.1, "{result}");

        host.tell(json!({ "do": "export", "path": "results.csv" }));
        assert!(
            examiner
                .read_text("results.csv")
                .contains(&format!("result {number},readout,\"{result}\",acuity,"))
        );
    }
}

#[test]
#[ignore = "needs Vulkan"]
fn the_viewer_draws_the_contrast_that_the_chart_asks_for() {
    let user = User::new();
    let (mut host, _) = host_chart(&user);
    press(&mut host, "test contrast");
    for trial in 1..=7 {
        host.await_text("acuity", &format!(" {trial} of 40"));
        let (_, contrast, direction) = look(&mut host);
        let picture = pictures::take(&user, &mut host);
        let luminance = |x, y| f64::from(to_linear(f32::from(picture[(x, y)][1]) / 255.0));
        let across = (540..740).map(|x| luminance(x, 360));
        let drawn = 1.0 - across.fold(1.0, f64::min) / luminance(640, 360);
        println!("{contrast:.3} is drawn as {drawn:.3}");
        // Highlights take 5% of the contrast, and one step of 8 bits is 1.2%.
        assert!((drawn - 0.95 * contrast).abs() < 0.012);
        host.set("acuity", "gap", DIRECTIONS[direction]);
    }
}
