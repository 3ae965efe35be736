//! What rendering a headset's frame takes, with OpenXR and WebXR alike.

use madake_world::Pose;
use std::time::Duration;

/// An open wgpu device and its queue, with the instance and the adapter that they came from.
#[derive(Clone)]
#[expect(missing_docs, reason = "they are as named")]
pub struct GpuHandles {
    pub instance: wgpu::Instance,
    pub adapter: wgpu::Adapter,
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
}

/// One eye's pose and field of view.
#[derive(Clone, Copy)]
pub struct EyeView {
    /// The eye's pose. The eye looks along its -Z axis.
    pub pose: Pose,
    /// The tangents of the angles from the view axis to the frustum's left, right, bottom and top
    /// planes.
    pub fov_tangents: [f64; 4],
}

/// The state of one tracked controller in one frame.
#[derive(Clone, Copy)]
pub struct ControllerState {
    /// The controller's aim pose. The controller points along its -Z axis.
    pub aim: Pose,
    /// Whether the trigger is pulled.
    pub is_trigger_pressed: bool,
}

/// The poses that the runtime predicts for a frame's display time.
pub struct HeadsetPoses {
    /// The time from now until the frame is displayed.
    pub time_to_display: Duration,
    /// The left and the right eye.
    pub eyes: [EyeView; 2],
    /// The left and the right controller. None for a controller that is not tracked.
    pub controllers: [Option<ControllerState>; 2],
}
