use madake_object::{Context, Input, Message, Motion, Object, Part, Pose, Result, Setup, Shape};

pub(crate) struct Tally(u8);

impl Tally {
    fn show(&mut self, context: &mut Context, touches: u8) {
        self.0 = touches;
        context.set_motion(Part::BODY, Motion::still(Pose::at([touches.into(), 0.0, 0.0])));
        context.set_label(Part(1), &format!("{touches} by {}", context.participants().len()));
    }
}

impl Object for Tally {
    fn create(context: &mut Context, _: Setup) -> Result<Self> {
        context.set_shape(Part::BODY, Shape::Sphere { radius: 0.03 });
        Ok(Self(0))
    }

    fn input(&mut self, context: &mut Context, input: Input) {
        if let Input::Touch { .. } = input {
            self.show(context, self.0.wrapping_add(1));
            context.send_reliably(&[self.0]);
        }
    }

    fn receive(&mut self, context: &mut Context, message: Message) {
        if let [touches] = *message.bytes {
            self.show(context, touches);
        }
    }

    fn save(&self, _: &Context) -> Vec<u8> {
        vec![self.0]
    }
}
