//! One Vulkan device, and its images, shared between wgpu and the runtime.

use crate::error::headset_error;
use ash::vk::{self, Handle};
use madake_module::Result;
use openxr as xr;
use std::ffi::{CStr, CString};
use wgpu::hal::{self, api::Vulkan};

/// Of a headset's images.
pub const COLOUR_FORMAT: wgpu::TextureFormat = wgpu::TextureFormat::Rgba8UnormSrgb;

pub(crate) type SessionParts =
    (xr::Session<xr::Vulkan>, xr::FrameWaiter, xr::FrameStream<xr::Vulkan>);

/// An open adapter.
#[derive(Clone)]
#[expect(missing_docs, reason = "they are as named")]
pub struct GpuHandles {
    pub instance: wgpu::Instance,
    pub adapter: wgpu::Adapter,
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
}

/// Adds the extensions that a runtime names. wgpu wants them to last, and this happens once.
fn add_extensions(extensions: &mut Vec<&'static CStr>, names: &str) {
    for name in names.split_whitespace().filter_map(|name| CString::new(name).ok()) {
        if !extensions.contains(&name.as_c_str()) {
            extensions.push(Box::leak(name.into_boxed_c_str()));
        }
    }
}

/// The session must not outlive the device.
pub(crate) fn open(
    runtime: &xr::Instance,
    system: xr::SystemId,
    device_descriptor: impl FnOnce(&wgpu::Adapter) -> wgpu::DeviceDescriptor<'static>,
) -> Result<(GpuHandles, SessionParts)> {
    // OpenXR refuses a session to whoever has not asked this.
    runtime.graphics_requirements::<xr::Vulkan>(system).map_err(headset_error)?;
    let for_instance = runtime.vulkan_legacy_instance_extensions(system).map_err(headset_error)?;
    let descriptor = hal::InstanceDescriptor {
        name: "Madake",
        flags: wgpu::InstanceFlags::empty(),
        memory_budget_thresholds: Default::default(),
        backend_options: Default::default(),
        telemetry: None,
        display: None,
    };
    // SAFETY: the callback only adds extensions, which the runtime knows its driver to have.
    let instance = unsafe {
        hal::vulkan::Instance::init_with_callback(
            &descriptor,
            Some(Box::new(|args| add_extensions(args.extensions, &for_instance))),
        )
    };
    let instance = instance.map_err(headset_error)?;
    let raw_instance = instance.shared_instance().raw_instance().handle().as_raw() as _;
    // SAFETY: the instance is alive, and has the runtime's extensions.
    let physical_device =
        unsafe { runtime.vulkan_graphics_device(system, raw_instance) }.map_err(headset_error)?;
    let adapter = instance.expose_adapter(vk::PhysicalDevice::from_raw(physical_device as _));
    let adapter = adapter.ok_or_else(|| headset_error("its graphics adapter is too old"))?;
    // SAFETY: both are wgpu's own, and the adapter is of that instance.
    let (adapter, instance) = unsafe {
        let instance = wgpu::Instance::from_hal::<Vulkan>(instance);
        (instance.create_adapter_from_hal(adapter), instance)
    };

    let for_device = runtime.vulkan_legacy_device_extensions(system).map_err(headset_error)?;
    let device_descriptor = device_descriptor(&adapter);
    // SAFETY: nothing of the adapter is destroyed, and the callback keeps wgpu's extensions.
    let opened = unsafe {
        let adapter = adapter.as_hal::<Vulkan>().ok_or("the adapter is not Vulkan's")?;
        let driver = adapter.physical_device_capabilities();
        adapter.open_with_callback(
            device_descriptor.required_features,
            &device_descriptor.required_limits,
            &device_descriptor.memory_hints,
            Some(Box::new(|args| {
                add_extensions(args.extensions, &for_device);
                // Monado names extensions that it can do without, whether the driver has them or not.
                args.extensions.retain(|name| driver.supports_extension(name));
            })),
        )
    };
    let opened = opened.map_err(headset_error)?;
    let binding = xr::vulkan::SessionCreateInfo {
        instance: raw_instance,
        physical_device,
        device: opened.device.raw_device().handle().as_raw() as _,
        queue_family_index: opened.device.queue_family_index(),
        queue_index: opened.device.queue_index(),
    };
    // SAFETY: the device was opened from this adapter, with these wishes.
    let (device, queue) = unsafe { adapter.create_device_from_hal(opened, &device_descriptor) }
        .map_err(headset_error)?;
    // SAFETY: the handles live as long as `device`. One thread uses the queue, for wgpu and the runtime.
    let session = unsafe { runtime.create_session(system, &binding) }.map_err(headset_error)?;
    Ok((GpuHandles { instance, adapter, device, queue }, session))
}

/// The textures must not be used once the swapchain has gone.
pub(crate) fn create_swapchain(
    session: &xr::Session<xr::Vulkan>,
    device: &wgpu::Device,
    [width, height]: [u32; 2],
) -> xr::Result<(xr::Swapchain<xr::Vulkan>, Vec<wgpu::Texture>)> {
    let swapchain = session.create_swapchain(&xr::SwapchainCreateInfo {
        create_flags: xr::SwapchainCreateFlags::EMPTY,
        usage_flags: xr::SwapchainUsageFlags::COLOR_ATTACHMENT,
        format: vk::Format::R8G8B8A8_SRGB.as_raw().cast_unsigned(),
        sample_count: 1,
        width,
        height,
        face_count: 1,
        array_size: 2,
        mip_count: 1,
    })?;
    let descriptor = wgpu::TextureDescriptor {
        label: None,
        size: wgpu::Extent3d { width, height, depth_or_array_layers: 2 },
        mip_level_count: 1,
        sample_count: 1,
        dimension: wgpu::TextureDimension::D2,
        format: COLOUR_FORMAT,
        usage: wgpu::TextureUsages::RENDER_ATTACHMENT,
        view_formats: &[],
    };
    let for_hal = hal::TextureDescriptor {
        label: None,
        size: descriptor.size,
        mip_level_count: 1,
        sample_count: 1,
        dimension: descriptor.dimension,
        format: COLOUR_FORMAT,
        usage: wgpu::TextureUses::COLOR_TARGET,
        memory_flags: hal::MemoryFlags::empty(),
        view_formats: Vec::new(),
    };
    // SAFETY: the image is of this device and as described. With a callback, wgpu does not destroy it.
    let wrap = |image| unsafe {
        let image = vk::Image::from_raw(image);
        let memory = hal::vulkan::TextureMemory::External;
        let texture = device.as_hal::<Vulkan>()?.texture_from_raw(
            image,
            &for_hal,
            Some(Box::new(|| ())),
            memory,
        );
        Some(device.create_texture_from_hal::<Vulkan>(
            texture,
            &descriptor,
            wgpu::TextureUses::UNINITIALIZED,
        ))
    };
    let images = swapchain.enumerate_images()?.into_iter().map(wrap).collect::<Option<_>>();
    Ok((swapchain, images.ok_or(xr::sys::Result::ERROR_GRAPHICS_DEVICE_INVALID)?))
}
