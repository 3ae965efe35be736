//! The display by itself, with this file in the place of the kernel's thread.

use crate::bridge::{Order, Orders, Request, Requests};
use crate::display::Display;
use crate::errands::Errand;
use crate::geometry::Ray;
use crate::gpu::{Arrangement, Gpu};
use crate::hands::{Hand, Hands};
use crate::primitives;
use crate::settings::{Background, Settings};
use crate::shot::{Drawing, Role, Shot};
use madake_module::abi::{RArc, RSome, RVec};
use madake_module::{Clock, Time, Waker};
use madake_world::models::Texture;
use madake_world::scene::{Piece, Shape, Triangles};
use madake_world::viewer::Size;
use madake_world::{Colour, Motion, Part, Pose, directory::ObjectId, environment::Action};
use nalgebra::{Isometry3, Point3, Vector3};
use std::sync::mpsc::Receiver;

const SIZE: Size = Size { width: 128, height: 128 };

struct Rig {
    display: Display,
    orders: Orders,
    requests: Receiver<Request>,
}

fn piece(id: u64, shape: Shape, position: [f64; 3], colour: Colour) -> Piece {
    let (shape, colour, motion) = (RSome(shape), RSome(colour), Motion::still(Pose::at(position)));
    Piece { shape, colour, motion, ..Piece::new(ObjectId(id), Part::BODY) }
}

impl Rig {
    /// The world lies in the room as it is, seen from 0.6 m along Z.
    fn new(pieces: Vec<Piece>) -> Self {
        let ((orders, inbox), (outbox, requests)) =
            (Orders::channel(), Requests::channel(Waker::new(|| ())));
        let settings =
            Settings { size: SIZE, background: Background::Black, ..Settings::default() };
        let mut display =
            Display::new(settings, Clock::starting_at(Time::default()), &orders, inbox, outbox);
        display.guide.steer().aim(Point3::new(0.0, 0.0, 0.6), Point3::origin());
        let mut rig = Self { display, orders, requests };
        rig.show(pieces);
        rig
    }

    fn show(&mut self, pieces: Vec<Piece>) -> bool {
        self.orders.send(Order::Show(pieces.into()));
        let is_news = self.display.obey_waiting();
        self.display.advance(Time::default());
        is_news
    }

    fn photograph(&mut self) -> image::RgbaImage {
        let gpu = self.display.render(self.display.guide.camera.vantage(false, 1.0), 0.0).unwrap();
        gpu.photograph(SIZE, Arrangement::Only(0)).unwrap()
    }

    fn middle(&mut self) -> [u8; 4] {
        self.photograph()[(64, 64)].0
    }

    fn actions(&self) -> Vec<Action> {
        let action = |request| match request {
            Request::Errand(errand) => match *errand {
                Errand::Act(_, action) => Some(action),
                _ => None,
            },
            _ => None,
        };
        self.requests.try_iter().filter_map(action).collect()
    }
}

fn ball(id: u64, position: [f64; 3], colour: Colour) -> Piece {
    piece(id, Shape::Sphere(0.05), position, colour)
}

fn hand(position: [f64; 3], grips: bool) -> Option<Hand> {
    Some(Hand { aim: Isometry3::from(position), grips })
}

#[test]
fn a_snapshot_that_shows_the_same_calls_for_no_frame() {
    let mut rig = Rig::new(vec![ball(1, [0.0; 3], [1.0; 4])]);
    assert!(!rig.show(vec![ball(1, [0.0; 3], [1.0; 4])]));
    assert!(rig.show(vec![piece(1, Shape::Sphere(0.06), [0.0; 3], [1.0; 4])]));
    assert!(!rig.display.scenery.is_moving());
}

#[test]
fn a_click_between_a_snapshot_and_its_frame_finds_what_is_on_the_screen() {
    let balls = |ids: [u64; 2]| ids.map(|id| ball(id, [id as f64, 0.0, 0.0], [1.0; 4])).to_vec();
    let mut rig = Rig::new(balls([1, 3]));
    rig.orders.send(Order::Show(balls([2, 3]).into()));
    assert!(rig.display.obey_waiting());
    let found = [1.001, 2.001, 3.001].map(|x| {
        let ray = Ray { origin: Point3::new(x, 0.001, 1.0), direction: -Vector3::z() };
        rig.display.scenery.pick(&ray).map(|hit| hit.piece.object)
    });
    assert_eq!(found, [None, None, Some(ObjectId(3))]);
}

#[test]
fn a_stylus_across_the_room_does_not_widen_the_view() {
    let stylus = Piece { is_personal: true, ..ball(2, [2.0, 0.0, 0.0], [1.0; 4]) };
    let rig = Rig::new(vec![ball(1, [0.0; 3], [1.0; 4]), stylus]);
    assert!(rig.display.scenery.extent.unwrap().bounds.radius < 0.1);
}

#[test]
fn a_controller_carries_what_it_points_at_until_it_is_lost() {
    let (mut rig, mut hands) = (Rig::new(vec![ball(1, [0.0; 3], [1.0; 4])]), Hands::default());
    let [_, tip] =
        hands.follow([None, hand([0.001, 0.001, 0.3], false)], &mut rig.display).unwrap();
    assert!((tip.z - 0.05).abs() < 1e-3 && rig.actions().is_empty(), "{tip}");
    for right in [hand([0.001, 0.001, 0.3], true), hand([0.101, 0.001, 0.3], true), None] {
        hands.follow([None, right], &mut rig.display);
    }
    let [Action::Grab(..), Action::Move(_, motion), Action::Release] = rig.actions()[..] else {
        panic!()
    };
    assert!(motion.pose.distance_to(Pose::at([0.1, 0.0, 0.0])) < 1e-12);
}

#[test]
fn two_empty_hands_stretch_the_world_between_them() {
    let (mut rig, mut hands) = (Rig::new(Vec::new()), Hands::default());
    for reach in [0.1, 0.15, 0.2] {
        hands.follow([-reach, reach].map(|x| hand([x, 0.0, 0.3], true)), &mut rig.display);
    }
    let gripped = rig.display.guide.camera.to_room() * Point3::new(0.1, 0.0, 0.3);
    assert!((gripped - Point3::new(0.2, 0.0, 0.3)).norm() < 1e-12, "{gripped}");
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn glass_shows_what_is_behind_it_in_whatever_order_they_come() {
    let (glass, solid) = ([0.0, 0.0, 1.0, 0.4], [1.0, 0.0, 0.0, 1.0]);
    let [bare, ..] = Rig::new(vec![ball(1, [0.0; 3], solid)]).middle();
    for [near, far] in [[1, 2], [2, 1]] {
        let mut pieces = vec![ball(near, [0.0, 0.0, 0.15], glass), ball(far, [0.0; 3], solid)];
        pieces.sort_by_key(Piece::id);
        let [red, _, blue, _] = Rig::new(pieces).middle();
        assert!((bare / 2..bare).contains(&red) && blue > 80, "{red} of {bare}, and {blue}");
    }
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn a_morph_target_and_new_vertices_give_the_same_picture() {
    let sheet = |lift: f32, targets: Vec<RVec<_>>, weight| {
        let positions = vec![[-0.1, -0.1, 0.0], [0.1, -0.1, 0.0], [0.0, -0.05 + lift, 0.0]].into();
        let mesh =
            Triangles { positions, triangles: vec![[0, 1, 2]].into(), targets: targets.into() };
        let mut piece = piece(1, Shape::Mesh(RArc::new(mesh)), [0.0; 3], [1.0, 0.0, 0.0, 1.0]);
        piece.weights[0] = weight;
        vec![piece]
    };
    let target = || vec![vec![[0.0; 3], [0.0; 3], [0.0, 0.25, 0.0]].into()];
    let mut rig = Rig::new(sheet(0.0, target(), 0.0));
    assert_eq!(rig.middle(), [0, 0, 0, 255]);
    rig.show(sheet(0.0, target(), 0.5));
    let morphed = rig.photograph();
    rig.show(sheet(0.125, Vec::new(), 0.0));
    let unlike =
        morphed.iter().zip(rig.photograph().iter()).filter(|(a, b)| a.abs_diff(**b) > 12).count();
    assert!(morphed[(64, 64)][0] > 100 && unlike < 20, "{unlike} channels differ");
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn an_edge_is_blended_as_light_and_not_as_numbers() {
    // A square that ends in the middle of the pixel at the right of the picture's middle.
    let pixel = 0.324 / f64::from(SIZE.width);
    let mut rig = Rig::new(vec![piece(
        1,
        Shape::Cuboid([0.2, 0.2, 1e-6]),
        [pixel / 2.0 - 0.1, 0.0, 0.0],
        [0.6, 0.6, 0.6, 1.0],
    )]);
    let picture = rig.photograph();
    let [inside, edge] =
        [63, 64].map(|x| ((f64::from(picture[(x, 64)][1]) / 255.0 + 0.055) / 1.055).powf(2.4));
    assert!((edge / inside - 0.5).abs() < 0.03, "{edge} of {inside}");
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn what_is_beyond_the_adapter_costs_a_warning_and_nothing_else() {
    let mut graphics = Gpu::find(Gpu::instance(), None).unwrap();
    let required_limits = wgpu::Limits {
        max_texture_dimension_2d: 4096,
        max_buffer_size: 1 << 20,
        ..graphics.adapter.limits()
    };
    let modest = wgpu::DeviceDescriptor { required_limits, ..Default::default() };
    (graphics.device, graphics.queue) =
        pollster::block_on(graphics.adapter.request_device(&modest)).unwrap();
    let rig = Rig::new(Vec::new());
    let mut gpu = Gpu::new(graphics, None, &rig.display.requests);

    let banner = primitives::card(Texture {
        width: 5000,
        height: 2,
        pixels: [200, 100, 50, 255].repeat(10_000).into(),
    });
    let (positions, triangles) =
        (vec![[0.0; 3], [1.0, 0.0, 0.0], [0.0, 1.0, 0.0]].into(), vec![[0, 1, 2]; 100_000].into());
    let heap = primitives::smooth(&Triangles { positions, triangles, targets: RVec::new() });
    let lowered = Isometry3::translation(0.0, -0.1, 0.0).to_homogeneous();
    let drawings = vec![
        Drawing::new(&banner, lowered, Role::Overlay, [1.0; 4]),
        Drawing::new(&heap, lowered, Role::Prop, [1.0; 4]),
    ];
    let vantage = &rig.display.guide.camera.vantage(false, 1.0);
    gpu.render(&Shot { vantage, drawings, background: Background::Black, extent: None, epoch: 0 });
    assert_eq!(
        gpu.photograph(SIZE, Arrangement::Only(0)).unwrap()[(64, 64)].0,
        [200, 100, 50, 255]
    );
    let warnings = Vec::from_iter(
        rig.requests
            .try_iter()
            .filter_map(|it| if let Request::Warn(text) = it { Some(text) } else { None }),
    );
    assert!(
        matches!(&warnings[..], [only] if only.contains("too large for this graphics adapter")),
        "{warnings:?}"
    );
}
