//! A headset in a native program, through OpenXR.

mod controllers;
mod error;
mod pose;
mod vulkan;

use crate::frame::{EyeView, GpuHandles, HeadsetPoses};
use controllers::Controllers;
use error::headset_error;
use madake_module::Result;
use openxr as xr;
use std::time::Duration;

/// Half the usual distance between the pupils, in metres.
const HALF_IPD: f32 = 0.0315;
const VIEW_CONFIGURATION: xr::ViewConfigurationType = xr::ViewConfigurationType::PRIMARY_STEREO;

/// A frame to render, with the poses that the runtime predicts for the frame's display time.
pub struct HeadsetFrame<'a> {
    /// Where the eyes and the controllers will be.
    pub poses: HeadsetPoses,
    /// The swapchain image, with one array layer for each eye, the left first.
    /// Its last use in the frame must be as a colour attachment.
    pub target: &'a wgpu::Texture,
}

/// The state of the OpenXR session, as [`Headset::run_frame`] reports it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum HeadsetState {
    /// The session is running, and the call has waited for the headset's next frame.
    Running,
    /// The runtime wants no frames for now, and the call has not waited.
    Idle,
    /// The user or the runtime has ended the session.
    Ended,
}

/// An OpenXR session and its swapchain. The order of the fields matters: the device must be dropped
/// last.
pub struct Headset {
    images: Vec<wgpu::Texture>,
    swapchain: xr::Swapchain<xr::Vulkan>,
    controllers: Controllers,
    local_space: xr::Space,
    waiter: xr::FrameWaiter,
    stream: xr::FrameStream<xr::Vulkan>,
    session: xr::Session<xr::Vulkan>,
    blend_mode: xr::EnvironmentBlendMode,
    is_running: bool,
    /// Where the eyes last were. A runtime that has lost their position gives only their orientation.
    eye_positions: [xr::Vector3f; 2],
    device: wgpu::Device,
}

impl Headset {
    /// Connects to the OpenXR runtime, and opens a device on the adapter that drives the headset.
    /// `device_descriptor` chooses the device's features and limits.
    pub fn connect(
        device_descriptor: impl FnOnce(&wgpu::Adapter) -> wgpu::DeviceDescriptor<'static>,
    ) -> Result<(Self, GpuHandles)> {
        let runtime = find_runtime()?;
        let system = runtime.system(xr::FormFactor::HEAD_MOUNTED_DISPLAY).map_err(|why| {
            format!("the OpenXR runtime has no headset ({why}); plug one in and switch it on")
        })?;
        let (handles, session) = vulkan::open(&runtime, system, device_descriptor)?;
        let headset = Self::new(system, session, &handles.device).map_err(headset_error)?;
        Ok((headset, handles))
    }

    fn new(
        system: xr::SystemId,
        session: vulkan::SessionParts,
        device: &wgpu::Device,
    ) -> xr::Result<Self> {
        let (session, waiter, stream) = session;
        let views =
            session.instance().enumerate_view_configuration_views(system, VIEW_CONFIGURATION)?;
        let view =
            views.first().ok_or(xr::sys::Result::ERROR_VIEW_CONFIGURATION_TYPE_UNSUPPORTED)?;
        let size = [view.recommended_image_rect_width, view.recommended_image_rect_height];
        let (swapchain, images) = vulkan::create_swapchain(&session, device, size)?;
        let blend_modes =
            session.instance().enumerate_environment_blend_modes(system, VIEW_CONFIGURATION)?;
        Ok(Self {
            images,
            swapchain,
            controllers: Controllers::new(&session)?,
            local_space: session
                .create_reference_space(xr::ReferenceSpaceType::LOCAL, xr::Posef::IDENTITY)?,
            waiter,
            stream,
            session,
            blend_mode: blend_modes.first().copied().unwrap_or(xr::EnvironmentBlendMode::OPAQUE),
            is_running: false,
            eye_positions: [-HALF_IPD, HALF_IPD].map(|x| xr::Vector3f { x, y: 0.0, z: 0.0 }),
            device: device.clone(),
        })
    }

    /// Whether the display blends additively with the user's surroundings, so that black is
    /// transparent.
    pub fn is_see_through(&self) -> bool {
        self.blend_mode == xr::EnvironmentBlendMode::ADDITIVE
    }

    /// Handles the runtime's events and, if the session is running, waits for the next frame. Calls
    /// `draw` only if that frame will be visible. `draw` must submit its GPU work before it
    /// returns.
    pub fn run_frame(&mut self, draw: impl FnOnce(HeadsetFrame)) -> Result<HeadsetState> {
        let state = self.poll_events().map_err(headset_error)?;
        if state == HeadsetState::Running {
            self.render_frame(draw).map_err(headset_error)?;
        }
        Ok(state)
    }

    fn poll_events(&mut self) -> xr::Result<HeadsetState> {
        let mut buffer = xr::EventDataBuffer::new();
        while let Some(event) = self.session.instance().poll_event(&mut buffer)? {
            let state = match event {
                xr::Event::SessionStateChanged(change) => change.state(),
                xr::Event::InstanceLossPending(_) => xr::SessionState::LOSS_PENDING,
                _ => continue,
            };
            match state {
                xr::SessionState::READY => {
                    self.session.begin(VIEW_CONFIGURATION)?;
                    self.is_running = true;
                }
                xr::SessionState::STOPPING => {
                    self.session.end()?;
                    self.is_running = false;
                }
                xr::SessionState::EXITING | xr::SessionState::LOSS_PENDING => {
                    return Ok(HeadsetState::Ended);
                }
                _ => {}
            }
        }
        Ok(if self.is_running { HeadsetState::Running } else { HeadsetState::Idle })
    }

    fn render_frame(&mut self, draw: impl FnOnce(HeadsetFrame)) -> xr::Result<()> {
        let timing = self.waiter.wait()?;
        let time = timing.predicted_display_time;
        self.stream.begin()?;
        let (flags, views) =
            self.session.locate_views(VIEW_CONFIGURATION, time, &self.local_space)?;
        let is_visible =
            timing.should_render && flags.contains(xr::ViewStateFlags::ORIENTATION_VALID);
        let Some(mut views) = <[xr::View; 2]>::try_from(views).ok().filter(|_| is_visible) else {
            return self.stream.end(time, self.blend_mode, &[]);
        };
        if flags.contains(xr::ViewStateFlags::POSITION_VALID) {
            self.eye_positions = views.map(|view| view.pose.position);
        }
        for (view, position) in views.iter_mut().zip(self.eye_positions) {
            view.pose.position = position;
        }
        let controllers = self.controllers.read(&self.session, &self.local_space, time)?;
        let target = &self.images[self.swapchain.acquire_image()? as usize];
        self.swapchain.wait_image(xr::Duration::INFINITE)?;
        // If the runtime cannot give the current time, assume that the display time is one frame
        // away.
        let runtime = self.session.instance();
        let now = runtime.exts().khr_convert_timespec_time.and_then(|_| runtime.now().ok());
        let time_to_display = now.map_or(timing.predicted_display_period, |now| time - now);
        let time_to_display =
            Duration::from_nanos(time_to_display.as_nanos().try_into().unwrap_or(0));
        let poses = HeadsetPoses { time_to_display, eyes: views.map(eye_view), controllers };
        draw(HeadsetFrame { poses, target });
        self.swapchain.release_image()?;

        let extent = xr::Extent2Di { width: target.width() as i32, height: target.height() as i32 };
        let describe = |eye: usize| {
            let image = xr::SwapchainSubImage::new()
                .swapchain(&self.swapchain)
                .image_array_index(eye as u32)
                .image_rect(xr::Rect2Di { offset: xr::Offset2Di::default(), extent });
            xr::CompositionLayerProjectionView::new()
                .pose(views[eye].pose)
                .fov(views[eye].fov)
                .sub_image(image)
        };
        let views = [0, 1].map(describe);
        let layer = xr::CompositionLayerProjection::new().space(&self.local_space).views(&views);
        self.stream.end(time, self.blend_mode, &[&layer])
    }
}

impl Drop for Headset {
    fn drop(&mut self) {
        // The GPU must have finished with the swapchain's images before they are destroyed.
        let _ = self.device.poll(wgpu::PollType::wait_indefinitely());
    }
}

fn find_runtime() -> Result<xr::Instance> {
    let no_runtime = |why: xr::sys::Result| {
        format!(
            "there is no OpenXR runtime ({why}); install and start one, such as Monado or SteamVR"
        )
    };
    // SAFETY: this is the system's loader, which conforms to OpenXR.
    let entry = unsafe { xr::Entry::load(&()) }.map_err(|_| {
        format!("there is no OpenXR loader; {}", madake_kit::remedies::OPENXR_LOADER)
    })?;
    let offered = entry.enumerate_extensions().map_err(no_runtime)?;
    let mut wanted = xr::ExtensionSet::default();
    wanted.khr_vulkan_enable = true;
    wanted.khr_convert_timespec_time = offered.khr_convert_timespec_time;
    let about = xr::ApplicationInfo {
        application_name: "Madake",
        api_version: xr::Version::new(1, 0, 0),
        ..Default::default()
    };
    Ok(entry.create_instance(&about, &wanted, &[], &()).map_err(no_runtime)?)
}

fn eye_view(view: xr::View) -> EyeView {
    let xr::Fovf { angle_left, angle_right, angle_down, angle_up } = view.fov;
    let fov_tangents =
        [angle_left, angle_right, angle_down, angle_up].map(|angle| f64::from(angle).tan());
    EyeView { pose: pose::from_xr(view.pose), fov_tangents }
}
