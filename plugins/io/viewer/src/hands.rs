//! What a headset's controllers do. One that grips an object carries it. One that grips nothing
//! slides the world, and two stretch it.

use crate::display::Display;
use crate::geometry::{Ray, isometry, pose};
use crate::held::Held;
use nalgebra::{Isometry3, Point3};

/// In the room, of a beam that meets nothing.
const BEAM: f64 = 0.3;

/// A controller in the room. It points along -Z.
#[derive(Clone, Copy)]
pub(crate) struct Hand {
    pub(crate) aim: Isometry3<f64>,
    pub(crate) grips: bool,
}

enum Hold {
    /// With its pose relative to the hand.
    Object(Box<Held>, Isometry3<f64>),
    /// With the point of the world that stays in the hand.
    World(Point3<f64>),
}

#[derive(Default)]
pub(crate) struct Hands([Option<Hold>; 2]);

impl Hands {
    /// Returns from where and at what the user points.
    pub(crate) fn follow(
        &mut self,
        hands: [Option<Hand>; 2],
        display: &mut Display,
    ) -> Option<[Point3<f64>; 2]> {
        self.move_world(hands, display);
        let (to_world, mut pointer) = (display.guide.camera.to_world(), None);
        for (nth, (hand, hold)) in hands.into_iter().zip(&mut self.0).enumerate() {
            if let Some(Hold::Object(held, _)) = hold.take_if(|_| !hand.is_some_and(|it| it.grips))
            {
                held.release(display);
            }
            display.highlights.beams[nth] = None;
            let Some(hand) = hand else { continue };
            let frame = to_world * hand.aim;
            let ray = Ray::of(&frame);
            let hit = display.scenery.pick(&ray);
            match hold {
                Some(Hold::Object(held, relative)) => {
                    held.motion.pose = pose(frame.isometry * *relative);
                    held.report(display);
                }
                None if hand.grips => {
                    *hold = Some(hit.and_then(|hit| Held::grab(hit, display)).map_or(
                        Hold::World(ray.origin),
                        |held| {
                            let relative = frame.isometry.inv_mul(&isometry(held.motion.pose));
                            Hold::Object(held.into(), relative)
                        },
                    ));
                    display.guide.steer();
                }
                _ => {}
            }
            display.highlights.beams[nth] =
                Some([ray.origin, hit.map_or(ray.at(BEAM), |hit| hit.point)]);
            pointer = hit.map(|hit| [ray.origin, hit.point]).or(pointer);
        }
        pointer
    }

    fn move_world(&mut self, hands: [Option<Hand>; 2], display: &mut Display) {
        let grips = hands.iter().zip(&mut self.0).filter_map(|pair| match pair {
            (Some(hand), Some(Hold::World(point))) if hand.grips => {
                Some((hand.aim * Point3::origin(), point))
            }
            _ => None,
        });
        let (camera, grips) = (&mut display.guide.camera, Vec::from_iter(grips));
        if let [(left, in_left), (right, in_right)] = &grips[..] {
            let stretch =
                (**in_left - **in_right).norm() / (camera.to_world() * (left - right)).norm();
            camera.zoom(stretch, **in_left);
        }
        let lag = grips.iter().map(|(hand, point)| **point - camera.to_world() * hand);
        camera.slide(lag.sum::<nalgebra::Vector3<f64>>() / grips.len().max(1) as f64);
        grips.into_iter().for_each(|(hand, point)| *point = camera.to_world() * hand);
    }
}
