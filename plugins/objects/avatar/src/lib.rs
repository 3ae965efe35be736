//! The `avatar` object: a participant's head, name and pointer. It is invisible until it gets its
//! first head pose.
//!
//! Each message is the whole state. Receivers interpolate towards it from what they were showing.

mod body;

use madake_object::{
    Colour, Context, Convergence, Input, Message, Motion, Object, Part, Pose, Result, Setup,
    Thinning,
};
use serde::{Deserialize, Serialize};
use std::time::Duration;

const VISOR: Part = Part(1);
const SHOULDERS: Part = Part(2);
const STYLUS: Part = Part(3);
/// How receivers interpolate from the shown pose to a new one.
const SMOOTHING: Convergence = Convergence::Linear(Duration::from_millis(80));
const DARK: Colour = [0.1, 0.11, 0.13, 1.0];
const PALETTE: [Colour; 6] = [
    [0.25, 0.62, 0.95, 1.0],
    [0.95, 0.52, 0.20, 1.0],
    [0.30, 0.76, 0.45, 1.0],
    [0.80, 0.45, 0.90, 1.0],
    [0.92, 0.78, 0.22, 1.0],
    [0.22, 0.78, 0.78, 1.0],
];

/// The content of every message and saved state.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct AvatarState {
    /// An index into `PALETTE`, modulo its length. It follows the order of joining, so that few
    /// avatars share a colour.
    colour: u8,
    head: Pose,
    scale: f64,
    /// The pointer's origin and its target, in world coordinates.
    pointer: Option<[[f64; 3]; 2]>,
}

impl AvatarState {
    fn head(&self) -> Motion {
        Motion { scale: self.scale, ..Motion::still(self.head) }
    }

    /// The stylus's pose relative to the head, or `None` if there is no valid pointer.
    fn stylus(&self) -> Option<Motion> {
        let [from, tip] =
            self.pointer?.map(|point| self.head.inverse().place(point).map(|x| x / self.scale));
        Some(Motion::still(Pose::standing(tip, [0, 1, 2].map(|axis| from[axis] - tip[axis]))))
            .filter(Motion::is_valid)
    }
}

struct Avatar {
    name: String,
    state: Option<AvatarState>,
    /// The head's motion as it is shown, including smoothing.
    head: Option<Motion>,
    /// The stylus's motion as it is shown, including smoothing.
    stylus: Option<Motion>,
    thinning: Thinning,
}

impl Avatar {
    fn show(&mut self, context: &mut Context, state: AvatarState) {
        let colour = PALETTE[usize::from(state.colour) % PALETTE.len()];
        let mut set_look = |part, shape, colour| {
            context.set_shape(part, shape);
            context.set_colour(part, colour);
        };
        if self.state.replace(state).is_none() {
            set_look(Part::BODY, body::head(), colour);
            set_look(VISOR, body::visor(), DARK);
            set_look(SHOULDERS, body::shoulders(), colour);
        }
        if self.stylus.is_none() && state.stylus().is_some() {
            set_look(STYLUS, body::stylus(), colour);
        }
        // The owner never sees their own avatar, so smoothing it would only make the viewer draw
        // needless frames.
        let is_smoothed = !context.is_owner();
        let now = context.now();
        let smooth = |shown: Option<Motion>, new: Motion| {
            shown
                .filter(|_| is_smoothed)
                .map_or(new, |shown| new.converging(&shown, now, SMOOTHING))
        };
        context.set_label(Part::BODY, &self.name);
        context.set_motion(Part::BODY, *self.head.insert(smooth(self.head, state.head())));
        self.stylus = state.stylus().map(|new| smooth(self.stylus, new));
        match self.stylus {
            Some(motion) => context.set_motion(STYLUS, motion),
            None => context.remove(STYLUS),
        }
    }
}

impl Object for Avatar {
    fn create(_: &mut Context, setup: Setup) -> Result<Self> {
        Ok(Self {
            name: setup.name.into(),
            state: None,
            head: None,
            stylus: None,
            thinning: Thinning::default(),
        })
    }

    fn input(&mut self, context: &mut Context, input: Input) {
        let state = match (input, self.state) {
            (Input::Move(Motion { pose: head, scale, .. }), Some(old)) => {
                AvatarState { head, scale, ..old }
            }
            (Input::Move(Motion { pose: head, scale, .. }), None) => {
                let colour = context.participants().len().saturating_sub(1) as u8;
                AvatarState { colour, head, scale, pointer: None }
            }
            (Input::Point(pointer), Some(old)) => AvatarState { pointer, ..old },
            _ => return,
        };
        self.show(context, state);
        context.send_at(self.thinning.pick(context.now()), &self.save(context));
    }

    fn receive(&mut self, context: &mut Context, message: Message) {
        let is_new = |state: &AvatarState| state.head().is_valid() && Some(*state) != self.state;
        if let Some(state) = postcard::from_bytes(message.bytes).ok().filter(is_new) {
            self.show(context, state);
        }
    }

    fn save(&self, _: &Context) -> Vec<u8> {
        self.state.and_then(|state| postcard::to_stdvec(&state).ok()).unwrap_or_default()
    }
}

madake_object::export_object!(Avatar);

#[cfg(test)]
mod tests {
    use super::*;
    use madake_object::{Pair, PeerId};

    #[test]
    fn the_others_see_the_stylus_touch_what_is_pointed_at() {
        let mut pair = Pair::<Avatar>::new("{}").unwrap();
        let head = Pose::at([1.0, 2.0, 3.0]).turned([0.3, 1.0, 0.0]);
        pair.input(Input::Move(Motion { scale: 0.25, ..Motion::still(head) }));
        pair.input(Input::Point(Some([head.position, [0.5, 0.0, -1.0]])));
        pair.join_late().unwrap();
        let tip = pair.replica().stylus.unwrap().pose.position.map(|metres| metres * 0.25);
        assert!(
            Pose::at(pair.poses()[1].place(tip)).distance_to(Pose::at([0.5, 0.0, -1.0])) < 1e-9
        );

        pair.input(Input::Point(Some([[f64::NAN; 3]; 2])));
        assert!(pair.replica().stylus.is_none());
        pair.input(Input::Move(Motion::still(Pose::at([f64::NAN; 3]))));
        assert_eq!(pair.replica().state.unwrap().head, head);
    }

    #[test]
    fn a_damaged_state_shows_only_valid_motions() {
        const BEFORE: AvatarState =
            AvatarState { colour: 0, head: Pose::at([0.0; 3]), scale: 1.0, pointer: None };
        /// A test avatar that is already visible. Its config is a list of bytes, which it receives
        /// as a message when it is created.
        struct Preloaded(Avatar);
        impl Object for Preloaded {
            fn create(context: &mut Context, setup: Setup) -> Result<Self> {
                let (bytes, now) = (setup.config::<Vec<u8>>()?, context.now());
                let mut avatar = Avatar::create(context, setup)?;
                (avatar.state, avatar.head) = (Some(BEFORE), Some(BEFORE.head()));
                avatar.receive(context, Message::new(PeerId(0), now, &bytes));
                Ok(Self(avatar))
            }
        }
        let sample = AvatarState { pointer: Some([[0.0; 3], [0.5, 0.0, -1.0]]), ..BEFORE };
        madake_fuzz::bytes(&[postcard::to_stdvec(&sample).unwrap()], 600, |bytes| {
            let pair = Pair::<Preloaded>::new(&format!("{bytes:?}")).unwrap();
            let Avatar { state, head, stylus, .. } = &pair.replica().0;
            assert!(head.iter().chain(stylus).all(Motion::is_valid));
            *state != Some(BEFORE)
        });
    }

    #[test]
    fn a_state_is_as_released() {
        let (head, pointer) = (Pose::at([1.0, 2.0, 3.0]), Some([[4.0; 3], [5.0; 3]]));
        let state = AvatarState { colour: 6, head, scale: 7.0, pointer };
        madake_fuzz::pin_serialised("src/state.pinned", &[("posture", state)]);
    }
}
