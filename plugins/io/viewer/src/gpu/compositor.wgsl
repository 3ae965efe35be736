// Draws one eye's image, or both as a red-cyan anaglyph, on the target, with the GUI over it.

// The instance index carries the mode: an eye (0 or 1) or ANAGLYPH, optionally | WITH_OVERLAY.
const ANAGLYPH = 2u;
const WITH_OVERLAY = 4u;

@group(0) @binding(0) var left: texture_2d<f32>;
@group(0) @binding(1) var right: texture_2d<f32>;
// The GUI, sRGB-encoded and with premultiplied alpha.
@group(0) @binding(2) var overlay: texture_2d<f32>;
@group(0) @binding(3) var linear_sampler: sampler;
// In x and y, the coefficient of radial distortion of the optics before the left and the right eye.
@group(0) @binding(4) var<uniform> distortion: vec4f;

struct VertexOutput {
    @builtin(position) clip: vec4f,
    @location(0) on_overlay: vec2f,
    @location(1) on_eye: vec2f,
    @location(2) @interpolate(flat) mode: u32,
}

@vertex
fn vs_main(@builtin(vertex_index) corner: u32, @builtin(instance_index) mode: u32) -> VertexOutput {
    // A headset's eye image is cropped to the aspect ratio of the window that mirrors it.
    let stretch = vec2f(textureDimensions(overlay)) / vec2f(textureDimensions(left));
    let crop = select(vec2(1.0), stretch / max(stretch.x, stretch.y), (mode & WITH_OVERLAY) != 0u);
    return VertexOutput(vec4(fullscreen_triangle(corner), 0.0, 1.0), to_uv(fullscreen_triangle(corner)), to_uv(fullscreen_triangle(corner) * crop), mode);
}

// The place in an eye's image at which the optics make `uv` appear. Where they magnify the corners, the image
// has been rendered with that much overscan.
fn distorted(uv: vec2f, coefficient: f32) -> vec2f {
    let size = vec2f(textureDimensions(left));
    let radius = length((2.0 * uv - 1.0) * size) / length(size);
    return uv + (uv - 0.5) * ((1.0 + coefficient * radius * radius) / (1.0 + max(coefficient, 0.0)) - 1.0);
}

fn sample_eye(in: VertexOutput, eye: texture_2d<f32>) -> vec3f {
    let coefficient = select(distortion.x, distortion.y, (in.mode & 1u) != 0u);
    let scene = textureSampleLevel(eye, linear_sampler, distorted(in.on_eye, coefficient), 0.0).rgb;
    let panel = textureSampleLevel(overlay, linear_sampler, in.on_overlay, 0.0);
    if (in.mode & WITH_OVERLAY) == 0u || panel.a == 0.0 {
        return scene;
    }
    return to_linear(panel.rgb + to_srgb(scene) * (1.0 - panel.a));
}

// In an anaglyph, the red channel carries the left eye's luminance instead of its red, so that no
// colour is visible to only one eye (retinal rivalry).
@fragment
fn fs_main(in: VertexOutput) -> @location(0) vec4f {
    if (in.mode & ANAGLYPH) != 0u {
        let brightness = vec3(0.2126, 0.7152, 0.0722);
        let cyan = sample_eye(in, right);
        return vec4(dot(sample_eye(in, left), brightness), mix(cyan.gb, vec2(dot(cyan, brightness)), 0.5), 1.0);
    }
    if (in.mode & 1u) != 0u {
        return vec4(sample_eye(in, right), 1.0);
    }
    return vec4(sample_eye(in, left), 1.0);
}
