//! The scene in a headset. It floats where a screen would stand, in front of the user's first place.

use crate::bridge::Request;
use crate::camera::Eye;
use crate::display::Display;
use crate::geometry::isometry;
use crate::gpu::{Arrangement, Gpu};
use crate::hands::{Hand, Hands};
use crate::settings::Background;
use crate::shot::Vantage;
use madake_headset::{Frame, Headset, State};
use madake_module::{Result, catch_panic};
use madake_world::viewer::Size;
use nalgebra::{Similarity3, Translation3};
use std::time::Duration;

/// How often a runtime that wants no frames is asked again.
const REST: Duration = Duration::from_millis(20);
/// How large a point of a label appears, in radians.
const POINT: f64 = 0.0013;

pub(crate) struct Immersion {
    headset: Headset,
    hands: Hands,
}

impl Immersion {
    /// Gives the display the headset's adapter, or says why there is no headset.
    pub(crate) fn begin(display: &mut Display) -> Option<Self> {
        let connected = catch_panic(|| Headset::connect(Gpu::wishes)).flatten();
        let (headset, graphics) = connected.inspect_err(|why| go_without(display, why)).ok()?;
        display.gpu = Some(Gpu::new(graphics, display.settings.multiview, &display.requests));
        if headset.is_see_through() {
            display.settings.background = Background::Black;
        }
        Some(Self { headset, hands: Hands::default() })
    }

    /// Waits for the headset's next frame and draws it. Takes a headset away that has ended or failed.
    pub(crate) fn step(slot: &mut Option<Self>, display: &mut Display) {
        let Some(Self { headset, hands }) = slot else { return };
        let mut drawn = Ok(());
        let state =
            catch_panic(|| headset.show(|frame| drawn = draw(&frame, hands, display))).flatten();
        match drawn.and(state) {
            Ok(State::Running) => return,
            Ok(State::Resting) => return std::thread::sleep(REST),
            Ok(State::Ended) => display.requests.send(Request::Quit),
            Err(why) => go_without(display, &why),
        }
        hands.follow([None; 2], display);
        *slot = None;
    }
}

fn go_without(display: &mut Display, why: &madake_module::Error) {
    let text = format!("{why}; the session goes on without a headset");
    // The window may not be there yet to hear it.
    display.notices.note(madake_module::Level::Warning, &text);
    display.requests.warn(text);
}

fn draw(frame: &Frame, hands: &mut Hands, display: &mut Display) -> Result<()> {
    display.advance(display.clock.now() + frame.lead);
    display.guide.camera.level();
    let in_room =
        |pose| Translation3::new(0.0, 0.0, display.settings.screen.distance) * isometry(pose);
    let eyes = frame.sights.map(|sight| Eye { pose: in_room(sight.pose), edges: sight.edges });
    let controllers =
        frame.hands.map(|hand| hand.map(|it| Hand { aim: in_room(it.aim), grips: it.grips }));
    let pointer = hands.follow(controllers, display);

    let (camera, size) =
        (display.guide.camera, Size { width: frame.target.width(), height: frame.target.height() });
    let mut vantage =
        Vantage { eyes: eyes.into(), size, to_room: camera.to_room(), magnification: 1.0 };
    vantage.magnification = POINT / vantage.pixel()[1];
    display.appear(
        Similarity3::from_isometry(vantage.head().isometry, camera.presence().scaling()),
        pointer,
    );
    let gpu = display.render(vantage, 0.0)?;
    (0..2).for_each(|eye| gpu.compose(frame.target, eye, Arrangement::Only(eye), None));
    display.frames += 1;
    display.requests.send(Request::Snapshot);
    Ok(())
}
