//! Tests of the display alone, in which the test plays the part of the kernel's thread.

use crate::display::DisplayState;
use crate::draw_list::{DrawItem, DrawList, DrawStyle};
use crate::geometry::Ray;
use crate::gpu::Gpu;
use crate::messages::{DisplayMessage, DisplaySender, KernelMessage, KernelSender};
use crate::primitives;
use crate::render_model::RenderModel;
use crate::settings::{Background, Settings};
use crate::stereo_layout::StereoLayout;
use crate::user_command::UserCommand;
use crate::xr_controllers::{ControllerInput, RoomController};
use madake_module::abi::{RArc, RSome, RVec};
use madake_module::{Clock, Time, Waker};
use madake_world::models::{Elements, Texture};
use madake_world::scene::{Geometry, Piece, Shape};
use madake_world::viewer::Size;
use madake_world::{Colour, Motion, Part, Pose, directory::ObjectId, environment::Action};
use nalgebra::{Isometry3, Point3, Vector3};
use std::sync::mpsc::Receiver;

const SIZE: Size = Size { width: 128, height: 128 };

struct TestDisplay {
    display: DisplayState,
    to_display: DisplaySender,
    sent: Receiver<KernelMessage>,
}

fn piece(id: u64, shape: Shape, position: [f64; 3], colour: Colour) -> Piece {
    let shape = RSome(shape);
    let colour = RSome(colour);
    let motion = Motion::still(Pose::at(position));
    Piece { shape, colour, motion, ..Piece::new(ObjectId(id), Part::BODY) }
}

impl TestDisplay {
    /// Creates a display whose world space equals room space, with the eye at Z = 0.6 m.
    fn new(pieces: Vec<Piece>) -> Self {
        let (to_display, inbox) = DisplaySender::channel();
        let (outbox, sent) = KernelSender::channel(Waker::new(|| ()));
        let settings =
            Settings { size: SIZE, background: Background::Black, ..Settings::default() };
        let mut display = DisplayState::new(
            settings,
            Clock::starting_at(Time::default()),
            &to_display,
            inbox,
            outbox,
        );
        display.navigation.take_control().aim(Point3::new(0.0, 0.0, 0.6), Point3::origin());
        let mut test = Self { display, to_display, sent };
        test.show(pieces);
        test
    }

    fn show(&mut self, pieces: Vec<Piece>) -> bool {
        self.to_display.send(DisplayMessage::Snapshot(pieces.into()));
        let needs_redraw = self.display.drain_inbox();
        self.display.advance(Time::default());
        needs_redraw
    }

    fn read_back(&mut self) -> image::RgbaImage {
        let gpu = self
            .display
            .render(
                self.display.navigation.camera.render_view(false, 1.0),
                nalgebra::Vector2::zeros(),
            )
            .unwrap();
        gpu.read_back(SIZE, StereoLayout::SingleEye(0)).unwrap()
    }

    fn centre_pixel(&mut self) -> [u8; 4] {
        self.read_back()[(64, 64)].0
    }

    fn actions(&self) -> Vec<Action> {
        let action = |request| match request {
            KernelMessage::Command(command) => match *command {
                UserCommand::ActTogether(_, _, action) => Some(action),
                _ => None,
            },
            _ => None,
        };
        self.sent.try_iter().filter_map(action).collect()
    }
}

fn ball(id: u64, position: [f64; 3], colour: Colour) -> Piece {
    piece(id, Shape::Sphere(0.05), position, colour)
}

fn controller(position: [f64; 3], is_trigger_pressed: bool) -> Option<RoomController> {
    Some(RoomController { aim: Isometry3::from(position), is_trigger_pressed })
}

#[test]
fn an_unchanged_snapshot_needs_no_redraw() {
    let mut test = TestDisplay::new(vec![ball(1, [0.0; 3], [1.0; 4])]);
    assert!(!test.show(vec![ball(1, [0.0; 3], [1.0; 4])]));
    assert!(test.show(vec![piece(1, Shape::Sphere(0.06), [0.0; 3], [1.0; 4])]));
    assert!(!test.display.scene.is_moving());
}

#[test]
fn a_click_between_a_snapshot_and_its_frame_finds_what_is_on_the_screen() {
    let balls = |ids: [u64; 2]| ids.map(|id| ball(id, [id as f64, 0.0, 0.0], [1.0; 4])).to_vec();
    let mut test = TestDisplay::new(balls([1, 3]));
    test.to_display.send(DisplayMessage::Snapshot(balls([2, 3]).into()));
    assert!(test.display.drain_inbox());
    let found = [1.001, 2.001, 3.001].map(|x| {
        let ray = Ray { origin: Point3::new(x, 0.001, 1.0), direction: -Vector3::z() };
        test.display.scene.pick(&ray).map(|hit| hit.piece.object)
    });
    assert_eq!(found, [None, None, Some(ObjectId(3))]);
}

#[test]
fn a_stylus_across_the_room_does_not_widen_the_view() {
    let stylus = Piece { is_personal: true, ..ball(2, [2.0, 0.0, 0.0], [1.0; 4]) };
    let test = TestDisplay::new(vec![ball(1, [0.0; 3], [1.0; 4]), stylus]);
    assert!(test.display.scene.extent.unwrap().bounds.radius < 0.1);
}

#[test]
fn a_controller_carries_what_it_points_at_until_it_is_lost() {
    let mut test = TestDisplay::new(vec![ball(1, [0.0; 3], [1.0; 4])]);
    let mut input = ControllerInput::default();
    let [_, tip] =
        input.update([None, controller([0.001, 0.001, 0.3], false)], &mut test.display).unwrap();
    assert!((tip.z - 0.05).abs() < 1e-3 && test.actions().is_empty(), "{tip}");
    for right in
        [controller([0.001, 0.001, 0.3], true), controller([0.101, 0.001, 0.3], true), None]
    {
        input.update([None, right], &mut test.display);
    }
    let [Action::Grab(..), Action::Move(_, motion), Action::Release] = test.actions()[..] else {
        panic!()
    };
    assert!(motion.pose.distance_to(Pose::at([0.1, 0.0, 0.0])) < 1e-12);
}

#[test]
fn two_controllers_that_grab_empty_space_scale_the_world() {
    let mut test = TestDisplay::new(Vec::new());
    let mut input = ControllerInput::default();
    for reach in [0.1, 0.15, 0.2] {
        input.update([-reach, reach].map(|x| controller([x, 0.0, 0.3], true)), &mut test.display);
    }
    let gripped = test.display.navigation.camera.to_room() * Point3::new(0.1, 0.0, 0.3);
    assert!((gripped - Point3::new(0.2, 0.0, 0.3)).norm() < 1e-12, "{gripped}");
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn transparency_does_not_depend_on_object_order() {
    let transparent = [0.0, 0.0, 1.0, 0.4];
    let solid = [1.0, 0.0, 0.0, 1.0];
    let [uncovered, ..] = TestDisplay::new(vec![ball(1, [0.0; 3], solid)]).centre_pixel();
    for [near, far] in [[1, 2], [2, 1]] {
        let mut pieces =
            vec![ball(near, [0.0, 0.0, 0.15], transparent), ball(far, [0.0; 3], solid)];
        pieces.sort_by_key(Piece::id);
        let [red, _, blue, _] = TestDisplay::new(pieces).centre_pixel();
        assert!(
            (uncovered / 2..uncovered).contains(&red) && blue > 80,
            "{red} of {uncovered}, and {blue}"
        );
    }
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn a_morph_target_and_new_vertices_give_the_same_picture() {
    let triangle = |lift: f32, targets: Vec<RVec<_>>, weight| {
        let positions = vec![[-0.1, -0.1, 0.0], [0.1, -0.1, 0.0], [0.0, -0.05 + lift, 0.0]].into();
        let mesh = Geometry {
            targets: RArc::new(targets.into()),
            ..Geometry::new(positions, Elements::Triangles(vec![[0, 1, 2]].into()))
        };
        let mut piece = piece(1, Shape::Geometry(RArc::new(mesh)), [0.0; 3], [1.0, 0.0, 0.0, 1.0]);
        piece.weights[0] = weight;
        vec![piece]
    };
    let target = || vec![vec![[0.0; 3], [0.0; 3], [0.0, 0.25, 0.0]].into()];
    let mut test = TestDisplay::new(triangle(0.0, target(), 0.0));
    assert_eq!(test.centre_pixel(), [0, 0, 0, 255]);
    test.show(triangle(0.0, target(), 0.5));
    let morphed = test.read_back();
    test.show(triangle(0.125, Vec::new(), 0.0));
    let differing =
        morphed.iter().zip(test.read_back().iter()).filter(|(a, b)| a.abs_diff(**b) > 12).count();
    assert!(morphed[(64, 64)][0] > 100 && differing < 20, "{differing} channels differ");
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn multisampling_resolves_in_linear_light() {
    // The square's right edge covers half of the pixel just right of the image's centre.
    let pixel = 0.324 / f64::from(SIZE.width);
    let mut test = TestDisplay::new(vec![piece(
        1,
        Shape::Cuboid([0.2, 0.2, 1e-6]),
        [pixel / 2.0 - 0.1, 0.0, 0.0],
        [0.6, 0.6, 0.6, 1.0],
    )]);
    let picture = test.read_back();
    let [inside, edge] =
        [63, 64].map(|x| ((f64::from(picture[(x, 64)][1]) / 255.0 + 0.055) / 1.055).powf(2.4));
    assert!((edge / inside - 0.5).abs() < 0.03, "{edge} of {inside}");
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn a_mesh_over_the_gpu_limits_only_causes_a_warning() {
    let mut handles = Gpu::find(Gpu::instance(), None).unwrap();
    let required_limits = wgpu::Limits {
        max_texture_dimension_2d: 4096,
        max_buffer_size: 1 << 20,
        ..handles.adapter.limits()
    };
    let low_limits = wgpu::DeviceDescriptor { required_limits, ..Default::default() };
    (handles.device, handles.queue) =
        pollster::block_on(handles.adapter.request_device(&low_limits)).unwrap();
    let test = TestDisplay::new(Vec::new());
    let mut gpu = Gpu::new(handles, None, &test.display.to_kernel);

    let wide_quad = primitives::textured_quad(Texture {
        width: 5000,
        height: 2,
        pixels: [200, 100, 50, 255].repeat(10_000).into(),
        has_alpha: false,
    });
    let positions = vec![[0.0; 3], [1.0, 0.0, 0.0], [0.0, 1.0, 0.0]].into();
    let triangles = vec![[0, 1, 2]; 100_000].into();
    let huge_mesh = RenderModel::new(madake_kit::model_of_geometry(&Geometry::new(
        positions,
        Elements::Triangles(triangles),
    )));
    let lowered = Isometry3::translation(0.0, -0.1, 0.0).to_homogeneous();
    let draw_items = vec![
        DrawItem::new(&wide_quad, lowered, DrawStyle::Overlay, [1.0; 4]),
        DrawItem::new(&huge_mesh, lowered, DrawStyle::Lit, [1.0; 4]),
    ];
    let view = &test.display.navigation.camera.render_view(false, 1.0);
    gpu.render(&DrawList {
        view,
        draw_items,
        scan_items: Vec::new(),
        background: Background::Black,
        extent: None,
        revision: 0,
    });
    assert_eq!(
        gpu.read_back(SIZE, StereoLayout::SingleEye(0)).unwrap()[(64, 64)].0,
        [200, 100, 50, 255]
    );
    let warnings = Vec::from_iter(test.sent.try_iter().filter_map(|message| {
        if let KernelMessage::Warn(text) = message { Some(text) } else { None }
    }));
    assert!(
        matches!(&warnings[..], [only] if only.contains("too large for this graphics adapter")),
        "{warnings:?}"
    );
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn after_the_device_is_lost_another_draws_the_same() {
    let mut test = TestDisplay::new(vec![ball(1, [0.0; 3], [1.0, 0.0, 0.0, 1.0])]);
    let before = test.centre_pixel();
    assert!(!test.display.drop_lost_gpu());
    let gpu = test.display.gpu.as_ref().unwrap();
    gpu.handles.device.destroy();
    let _ = gpu.finish();
    assert!(test.display.drop_lost_gpu());
    assert_eq!(test.centre_pixel(), before);
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn in_orthographic_projection_a_far_ball_is_as_large_as_a_near_one_and_hiding_is_ones_own() {
    let mut test = TestDisplay::new(vec![
        ball(1, [-0.08, 0.0, 0.7], [1.0, 0.0, 0.0, 1.0]),
        ball(2, [0.08, 0.0, -2.0], [0.0, 0.0, 1.0, 1.0]),
    ]);
    test.display.set_orthographic(true);
    let mut areas = |hides: bool| {
        test.display.set_hidden(ObjectId(1), hides);
        test.display.advance(Time::default());
        let picture = test.read_back();
        [[0, 2], [2, 0]].map(|[own, other]| {
            picture.pixels().filter(|pixel| pixel[own] > pixel[other].saturating_add(10)).count()
        })
    };
    let [near, far] = areas(false);
    assert!(near > 1000 && near.abs_diff(far) < near / 20, "{near} and {far}");
    assert_eq!(areas(true)[0], 0);
    assert!(test.actions().is_empty());
}
