//! Builds the drone's shapes. The drone faces +X, the direction in which it flies.

use madake_object::{Colour, Context, Motion, Part, Pose, Shape};
use std::f64::consts::{FRAC_PI_2, FRAC_PI_4};

const HULL: Colour = [0.1, 0.55, 0.9, 1.0];
const FRAME: Colour = [0.42, 0.45, 0.5, 1.0];
const BLADE: Colour = [0.95, 0.95, 0.95, 1.0];
const LAMP: Colour = [1.0, 0.35, 0.15, 1.0];
/// The rotors' angular speed, in radians a second.
const ROTOR_SPEED: f64 = 25.0;

/// Creates the hull, the lamp and four arms with spinning rotors, scaled by `size` in metres.
pub(crate) fn build(context: &mut Context, size: f32) {
    let at = |position: [f64; 3]| Pose::at(position.map(|share| share * f64::from(size)));
    let cuboid = |shares: [f32; 3]| Shape::Cuboid { size: shares.map(|share| share * size) };
    let mut number = 0;
    let mut add = |shape, colour, motion| {
        number += 1;
        context.set_shape(Part(number), shape);
        context.set_colour(Part(number), colour);
        context.set_motion(Part(number), motion);
    };

    add(Shape::Sphere { radius: 0.16 * size }, HULL, Motion::default());
    add(Shape::Sphere { radius: 0.06 * size }, LAMP, Motion::still(at([0.15, 0.0, 0.0])));
    for (quarter, sense) in [(0.0, 1.0), (1.0, -1.0), (2.0, 1.0), (3.0, -1.0)] {
        let arm = Pose::default().turned([0.0, FRAC_PI_4 + quarter * FRAC_PI_2, 0.0]);
        let motor = Shape::Cylinder { radius: 0.05 * size, length: 0.11 * size };
        add(cuboid([0.4, 0.035, 0.05]), FRAME, Motion::still(arm.then(at([0.2, 0.0, 0.0]))));
        add(motor, HULL, Motion::still(arm.then(at([0.4, 0.02, 0.0]))));
        let rotor = Motion::still(arm.then(at([0.4, 0.085, 0.0])));
        add(
            cuboid([0.42, 0.012, 0.06]),
            BLADE,
            Motion { spin: [0.0, sense * ROTOR_SPEED, 0.0], ..rotor },
        );
    }
}
