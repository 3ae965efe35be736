//! A participant's head, name and pointer. It shows nothing until its participant has looked.
//!
//! Each message is the whole posture, and the others glide to it.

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
const GLIDE: Convergence = Convergence::Linear(Duration::from_millis(80));
const DARK: Colour = [0.1, 0.11, 0.13, 1.0];
const PALETTE: [Colour; 6] = [
    [0.25, 0.62, 0.95, 1.0],
    [0.95, 0.52, 0.20, 1.0],
    [0.30, 0.76, 0.45, 1.0],
    [0.80, 0.45, 0.90, 1.0],
    [0.92, 0.78, 0.22, 1.0],
    [0.22, 0.78, 0.78, 1.0],
];

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Posture {
    /// In the palette: by the order of arrival, so that few have the same.
    colour: u8,
    head: Pose,
    scale: f64,
    /// From where and at what, in the world.
    pointer: Option<[[f64; 3]; 2]>,
}

impl Posture {
    fn head(&self) -> Motion {
        Motion { scale: self.scale, ..Motion::still(self.head) }
    }

    /// Relative to the head.
    fn stylus(&self) -> Option<Motion> {
        let [from, tip] =
            self.pointer?.map(|it| self.head.inverse().place(it).map(|x| x / self.scale));
        Some(Motion::still(Pose::standing(tip, [0, 1, 2].map(|axis| from[axis] - tip[axis]))))
            .filter(Motion::is_valid)
    }
}

struct Avatar {
    name: String,
    posture: Option<Posture>,
    /// As they are shown.
    head: Option<Motion>,
    stylus: Option<Motion>,
    thinning: Thinning,
}

impl Avatar {
    fn show(&mut self, context: &mut Context, posture: Posture) {
        let colour = PALETTE[usize::from(posture.colour) % PALETTE.len()];
        let mut dress = |part, shape, colour| {
            context.set_shape(part, shape);
            context.set_colour(part, colour);
        };
        if self.posture.replace(posture).is_none() {
            dress(Part::BODY, body::head(), colour);
            dress(VISOR, body::visor(), DARK);
            dress(SHOULDERS, body::shoulders(), colour);
        }
        if self.stylus.is_none() && posture.stylus().is_some() {
            dress(STYLUS, body::stylus(), colour);
        }
        // Its own participant does not see it, and so need not draw the frames of a glide.
        let (now, glides) = (context.now(), !context.is_owner());
        let glide = |shown: Option<Motion>, new: Motion| {
            shown.filter(|_| glides).map_or(new, |shown| new.converging(&shown, now, GLIDE))
        };
        context.set_label(Part::BODY, &self.name);
        context.set_motion(Part::BODY, *self.head.insert(glide(self.head, posture.head())));
        self.stylus = posture.stylus().map(|new| glide(self.stylus, new));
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
            posture: None,
            head: None,
            stylus: None,
            thinning: Thinning::default(),
        })
    }

    fn input(&mut self, context: &mut Context, input: Input) {
        let posture = match (input, self.posture) {
            (Input::Move(Motion { pose: head, scale, .. }), Some(old)) => {
                Posture { head, scale, ..old }
            }
            (Input::Move(Motion { pose: head, scale, .. }), None) => {
                let colour = context.participants().len().saturating_sub(1) as u8;
                Posture { colour, head, scale, pointer: None }
            }
            (Input::Point(pointer), Some(old)) => Posture { pointer, ..old },
            _ => return,
        };
        self.show(context, posture);
        context.send_at(self.thinning.pick(context.now()), &self.save(context));
    }

    fn receive(&mut self, context: &mut Context, message: Message) {
        let is_news = |it: &Posture| it.head().is_valid() && Some(*it) != self.posture;
        if let Some(posture) = postcard::from_bytes(message.bytes).ok().filter(is_news) {
            self.show(context, posture);
        }
    }

    fn save(&self, _: &Context) -> Vec<u8> {
        self.posture.and_then(|posture| postcard::to_stdvec(&posture).ok()).unwrap_or_default()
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
        let tip = pair.replica().stylus.unwrap().pose.position.map(|it| it * 0.25);
        assert!(
            Pose::at(pair.poses()[1].place(tip)).distance_to(Pose::at([0.5, 0.0, -1.0])) < 1e-9
        );

        pair.input(Input::Point(Some([[f64::NAN; 3]; 2])));
        assert!(pair.replica().stylus.is_none());
        pair.input(Input::Move(Motion::still(Pose::at([f64::NAN; 3]))));
        assert_eq!(pair.replica().posture.unwrap().head, head);
    }

    #[test]
    fn a_damaged_posture_shows_only_valid_motions() {
        const BEFORE: Posture =
            Posture { colour: 0, head: Pose::at([0.0; 3]), scale: 1.0, pointer: None };
        /// A copy that is shown already, and has received the bytes that its config lists.
        struct Told(Avatar);
        impl Object for Told {
            fn create(context: &mut Context, setup: Setup) -> Result<Self> {
                let (bytes, now) = (setup.config::<Vec<u8>>()?, context.now());
                let mut avatar = Avatar::create(context, setup)?;
                (avatar.posture, avatar.head) = (Some(BEFORE), Some(BEFORE.head()));
                avatar.receive(context, Message::new(PeerId(0), now, &bytes));
                Ok(Self(avatar))
            }
        }
        let sample = Posture { pointer: Some([[0.0; 3], [0.5, 0.0, -1.0]]), ..BEFORE };
        madake_fuzz::bytes(&[postcard::to_stdvec(&sample).unwrap()], 600, |bytes| {
            let pair = Pair::<Told>::new(&format!("{bytes:?}")).unwrap();
            let Avatar { posture, head, stylus, .. } = &pair.replica().0;
            assert!(head.iter().chain(stylus).all(Motion::is_valid));
            *posture != Some(BEFORE)
        });
    }

    #[test]
    fn a_state_is_as_released() {
        let (head, pointer) = (Pose::at([1.0, 2.0, 3.0]), Some([[4.0; 3], [5.0; 3]]));
        let posture = Posture { colour: 6, head, scale: 7.0, pointer };
        madake_fuzz::pin_serialised("src/state.pinned", &[("posture", posture)]);
    }
}
