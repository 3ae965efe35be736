//! The `scan` object: a CT or MR scan in patient space. Anyone can move it, or change how it is shown.
//!
//! Its own bundle has only a coarse preview. The whole scan comes with a mark of the kind `voxels`.
//! Each message is the object's whole state.

use madake_object::{
    Context, Input, Message, Motion, MotionUpdate, Object, Part, Rendering, Result, ScanAdjustment,
    ScanView, Setup, Shape,
};
use serde::{Deserialize, Serialize};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Config {
    /// The path of the preview's header in the bundle.
    preview: String,
    /// The corners of the box around the voxels, in LPS millimetres. Its centre is the body's origin.
    bounds: [[f64; 3]; 2],
    rendering: Rendering,
    window: f32,
    level: f32,
}

#[derive(Serialize, Deserialize)]
struct State {
    motion: MotionUpdate,
    view: ScanView,
}

struct Scan {
    config: Config,
    motion: Motion,
    view: ScanView,
}

impl Config {
    fn centre(&self) -> [f64; 3] {
        let [min, max] = self.bounds;
        [0, 1, 2].map(|axis| min[axis].midpoint(max[axis]))
    }
}

impl Scan {
    fn show(&self, context: &mut Context) {
        let path = self.config.preview.clone();
        context.set_shape(
            Part::BODY,
            Shape::Scan { path, centre: self.config.centre(), view: self.view },
        );
        context.set_motion(Part::BODY, self.motion);
    }

    fn adjusted(&self, adjustment: ScanAdjustment) -> ScanView {
        let mut view = self.view;
        match adjustment {
            ScanAdjustment::Rendering(rendering) => view.rendering = rendering,
            ScanAdjustment::Window(window) => view.window = window,
            ScanAdjustment::Level(level) => view.level = level,
            ScanAdjustment::Planes(has_planes) => view.has_planes = has_planes,
            ScanAdjustment::Slice(axis, position) => {
                if let Some(coordinate) = view.crosshair.get_mut(usize::from(axis)) {
                    *coordinate = position;
                }
            }
            ScanAdjustment::Scroll(step) => {
                view.crosshair = [0, 1, 2].map(|axis| view.crosshair[axis] + step[axis])
            }
        }
        let [min, max] = self.config.bounds;
        view.crosshair =
            [0, 1, 2].map(|axis| view.crosshair[axis].max(min[axis] as f32).min(max[axis] as f32));
        if view.is_valid() { view } else { self.view }
    }
}

impl Object for Scan {
    fn create(context: &mut Context, setup: Setup) -> Result<Self> {
        let config: Config = setup.config()?;
        let Config { rendering, window, level, .. } = config;
        let crosshair = config.centre().map(|coordinate| coordinate as f32);
        let view = ScanView { rendering, window, level, crosshair, has_planes: false };
        if !view.is_valid() {
            return Err("bad config: the window must be above 0, and every number finite".into());
        }
        let scan = Self { config, motion: Motion::still(setup.pose), view };
        scan.show(context);
        Ok(scan)
    }

    fn input(&mut self, context: &mut Context, input: Input) {
        match input {
            Input::Touch { .. } => self.motion = self.motion.stopped_at(context.now()),
            Input::Move(motion) => self.motion = motion,
            Input::AdjustScan(adjustment) => self.view = self.adjusted(adjustment),
            _ => return,
        }
        self.show(context);
        context.send(&self.save(context));
    }

    fn receive(&mut self, context: &mut Context, message: Message) {
        // A message that reaches the owner is a late one from a former owner, and is ignored.
        if !context.is_owner() {
            self.restore(context, message);
        }
    }

    fn save(&self, context: &Context) -> Vec<u8> {
        let state =
            State { motion: MotionUpdate::new(&self.motion, context.now()), view: self.view };
        postcard::to_stdvec(&state).expect("numbers serialise")
    }

    fn restore(&mut self, context: &mut Context, message: Message) {
        if let Ok(State { motion, view }) = postcard::from_bytes(message.bytes)
            && let Some(motion) = motion.motion(message.sent)
            && view.is_valid()
        {
            self.motion = motion;
            self.view = view;
            self.show(context);
        }
    }
}

madake_object::export_object!(Scan);

#[cfg(test)]
mod tests {
    use super::*;
    use madake_object::{Pair, Pose, Time};

    const CONFIG: &str = r#"{"preview":"scan","bounds":[[0,0,0],[10,20,30]],"rendering":"bone","window":400,"level":40}"#;

    #[test]
    fn a_late_joiner_sees_the_same_slices_and_none_is_outside_the_scan() {
        let mut pair = Pair::<Scan>::new(CONFIG).unwrap();
        for adjustment in [
            ScanAdjustment::Slice(0, 2.0),
            ScanAdjustment::Scroll([1.0, 0.0, 99.0]),
            ScanAdjustment::Window(-1.0),
            ScanAdjustment::Slice(7, 1.0),
        ] {
            pair.input(Input::AdjustScan(adjustment));
        }
        pair.join_late().unwrap();
        assert_eq!(pair.replica().view.crosshair, [3.0, 10.0, 30.0]);
        assert_eq!(pair.replica().view.window, 400.0);
    }

    #[test]
    fn a_state_is_as_released() {
        let motion = MotionUpdate::new(&Motion::still(Pose::at([1.0, 2.0, 3.0])), Time::default());
        let view = Pair::<Scan>::new(CONFIG).unwrap().replica().view;
        madake_fuzz::pin_serialised("src/state.pinned", &[("scan", State { motion, view })]);
    }

    #[test]
    fn a_damaged_config_is_refused_or_gives_a_valid_view() {
        madake_fuzz::text(&[CONFIG], 3000, |config| {
            let Ok(mut pair) = Pair::<Scan>::new(config) else { return false };
            pair.input(Input::AdjustScan(ScanAdjustment::Scroll([1.0, 0.0, 99.0])));
            assert!(pair.replica().view.is_valid());
            true
        });
    }
}
