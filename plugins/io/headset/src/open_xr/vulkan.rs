//! Shares one Vulkan device and the swapchain's images between wgpu and the OpenXR runtime.

use super::error::headset_error;
use crate::frame::GpuHandles;
use ash::vk::{self, Handle};
use madake_module::Result;
use openxr as xr;
use std::ffi::{CStr, CString};
use wgpu::hal::{self, api::Vulkan};

pub(crate) type SessionParts =
    (xr::Session<xr::Vulkan>, xr::FrameWaiter, xr::FrameStream<xr::Vulkan>);

/// The swapchain formats that the compositor can draw in, by their names in Vulkan and in wgpu.
const FORMATS: [(vk::Format, wgpu::TextureFormat); 3] = [
    (vk::Format::R8G8B8A8_SRGB, wgpu::TextureFormat::Rgba8UnormSrgb),
    (vk::Format::B8G8R8A8_SRGB, wgpu::TextureFormat::Bgra8UnormSrgb),
    (vk::Format::R16G16B16A16_SFLOAT, wgpu::TextureFormat::Rgba16Float),
];

/// Adds the space-separated extensions in `names` that are not yet listed. The names are leaked,
/// because wgpu needs `'static` strings and a headset is connected only once.
fn add_extensions(extensions: &mut Vec<&'static CStr>, names: &str) {
    for name in names.split_whitespace().filter_map(|name| CString::new(name).ok()) {
        if !extensions.contains(&name.as_c_str()) {
            extensions.push(Box::leak(name.into_boxed_c_str()));
        }
    }
}

/// Creates the Vulkan instance and device that the runtime requires, and an OpenXR session on them.
/// The session must not outlive the device.
pub(crate) fn open(
    runtime: &xr::Instance,
    system: xr::SystemId,
    device_descriptor: impl FnOnce(&wgpu::Adapter) -> wgpu::DeviceDescriptor<'static>,
) -> Result<(GpuHandles, SessionParts)> {
    // OpenXR requires this call before a session is created.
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
    // SAFETY: the callback only adds extensions, which the runtime knows that its driver supports.
    let instance = unsafe {
        hal::vulkan::Instance::init_with_callback(
            &descriptor,
            Some(Box::new(|args| add_extensions(args.extensions, &for_instance))),
        )
    };
    let instance = instance.map_err(headset_error)?;
    let raw_instance = instance.shared_instance().raw_instance().handle().as_raw() as _;
    // SAFETY: the Vulkan instance is alive, and has the extensions that the runtime requires.
    let physical_device =
        unsafe { runtime.vulkan_graphics_device(system, raw_instance) }.map_err(headset_error)?;
    let adapter = instance.expose_adapter(vk::PhysicalDevice::from_raw(physical_device as _));
    let adapter = adapter.ok_or_else(|| headset_error("its graphics adapter is too old"))?;
    // SAFETY: wgpu-hal created both the instance and the adapter, and the adapter belongs to the
    // instance.
    let (adapter, instance) = unsafe {
        let instance = wgpu::Instance::from_hal::<Vulkan>(instance);
        (instance.create_adapter_from_hal(adapter), instance)
    };

    let for_device = runtime.vulkan_legacy_device_extensions(system).map_err(headset_error)?;
    let device_descriptor = device_descriptor(&adapter);
    // SAFETY: the raw adapter is not destroyed, and the callback keeps the extensions that wgpu
    // needs.
    let opened = unsafe {
        let adapter = adapter.as_hal::<Vulkan>().ok_or("the adapter is not Vulkan's")?;
        let driver = adapter.physical_device_capabilities();
        adapter.open_with_callback(
            device_descriptor.required_features,
            &device_descriptor.required_limits,
            &device_descriptor.memory_hints,
            Some(Box::new(|args| {
                add_extensions(args.extensions, &for_device);
                // Monado lists optional extensions too, even those that the driver lacks.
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
    // SAFETY: the device was opened from this adapter, with this descriptor's features and limits.
    let (device, queue) = unsafe { adapter.create_device_from_hal(opened, &device_descriptor) }
        .map_err(headset_error)?;
    // SAFETY: the raw handles live as long as `device`. wgpu and the runtime use the queue from the
    // same thread.
    let session = unsafe { runtime.create_session(system, &binding) }.map_err(headset_error)?;
    Ok((GpuHandles { instance, adapter, device, queue }, session))
}

/// Creates a two-layer swapchain, and wraps its images as wgpu textures. The textures must not be
/// used after the swapchain is dropped.
pub(crate) fn create_swapchain(
    session: &xr::Session<xr::Vulkan>,
    device: &wgpu::Device,
    [width, height]: [u32; 2],
) -> xr::Result<(xr::Swapchain<xr::Vulkan>, Vec<wgpu::Texture>)> {
    let offered = session.enumerate_swapchain_formats()?;
    let mut formats =
        FORMATS.into_iter().map(|(vulkan, wgpu)| (vulkan.as_raw().cast_unsigned(), wgpu));
    let (vulkan_format, format) = formats
        .find(|(vulkan, _)| offered.contains(vulkan))
        .ok_or(xr::sys::Result::ERROR_SWAPCHAIN_FORMAT_UNSUPPORTED)?;
    let swapchain = session.create_swapchain(&xr::SwapchainCreateInfo {
        create_flags: xr::SwapchainCreateFlags::EMPTY,
        usage_flags: xr::SwapchainUsageFlags::COLOR_ATTACHMENT,
        format: vulkan_format,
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
        format,
        usage: wgpu::TextureUsages::RENDER_ATTACHMENT,
        view_formats: &[],
    };
    let for_hal = hal::TextureDescriptor {
        label: None,
        size: descriptor.size,
        mip_level_count: 1,
        sample_count: 1,
        dimension: descriptor.dimension,
        format,
        usage: wgpu::TextureUses::COLOR_TARGET,
        memory_flags: hal::MemoryFlags::empty(),
        view_formats: Vec::new(),
    };
    // SAFETY: the image belongs to this device and matches the descriptors. Because a drop callback
    // is given, wgpu does not destroy the image.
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
