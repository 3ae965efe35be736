// Draws the backdrop and the ground, and declares the per-frame uniforms that the meshes' shaders share.
//
// Positions and directions are in room space (see `camera.rs`), so the lights move with the user.

struct Eye {
    projection: mat4x4f,
    // Transforms normalised device coordinates to the direction of a view ray.
    to_ray: mat4x4f,
    position: vec3f,
    // The column at which this eye starts in the depth maps of the see-through layers.
    layer_offset: f32,
}

struct Frame {
    eyes: array<Eye, 2>,
    to_shadow_map: mat4x4f,
    from_ground_map: mat4x4f,
    up: vec4f,
    key_light: vec3f,
    shadow_texel: f32,
    // The size of an eye's image, in pixels.
    viewport: vec2f,
    // The height that a pixel covers at a depth of 1.
    pixel_size: f32,
    pixels_per_point: f32,
}

@group(0) @binding(0) var<uniform> frame: Frame;
@group(1) @binding(0) var ground_map: texture_2d<f32>;
@group(1) @binding(1) var ground_sampler: sampler;

// The radius at which the ground has faded out, in half-widths of the ground's occlusion map.
const GROUND_RADIUS = 1.5;

struct BackgroundOutput {
    @builtin(position) clip: vec4f,
    @location(0) ray: vec3f,
    @location(1) on_ground: vec2f,
}

// Adds a little noise to a colour, to hide banding in smooth gradients.
fn dithered(colour: vec3f, pixel: vec2f) -> vec3f {
    return colour * (0.98 + 0.04 * noise(pixel));
}

@vertex
fn vs_backdrop(ids: VertexIds) -> BackgroundOutput {
    let clip = vec4(fullscreen_triangle(ids.vertex), 0.0, 1.0);
    return BackgroundOutput(clip, (frame.eyes[view_of(ids)].to_ray * clip).xyz, vec2(0.0));
}

@fragment
fn fs_backdrop(in: BackgroundOutput) -> @location(0) vec4f {
    let glow = 1.0 - smoothstep(0.0, 0.6, abs(dot(normalize(in.ray), frame.up.xyz) + 0.42));
    return vec4(dithered(mix(vec3(0.010, 0.013, 0.020), vec3(0.030, 0.038, 0.053), glow), in.clip.xy), 1.0);
}

@vertex
fn vs_ground(ids: VertexIds) -> BackgroundOutput {
    let eye = frame.eyes[view_of(ids)];
    let on_ground = fullscreen_triangle(ids.vertex) * GROUND_RADIUS;
    let position = frame.from_ground_map * vec4(on_ground, 1.0, 1.0);
    return BackgroundOutput(eye.projection * position, position.xyz - eye.position, on_ground);
}

@fragment
fn fs_ground(in: BackgroundOutput) -> @location(0) vec4f {
    let texel = 1.0 / vec2f(textureDimensions(ground_map));
    var occlusion = 0.0;
    for (var tap = 0u; tap < 4u; tap++) {
        let offset = fullscreen_triangle(tap) * 0.5 - 0.5;
        occlusion += textureSampleLevel(ground_map, ground_sampler, to_uv(in.on_ground) + offset * texel, 0.0).r / 4.0;
    }
    let out = length(in.on_ground);
    occlusion *= 1.0 - smoothstep(0.7, 1.0, out);
    let falloff = 1.0 - smoothstep(0.0, GROUND_RADIUS, out);
    // The ground is invisible from below, so that a model can be seen from all sides.
    let opacity = falloff * falloff * smoothstep(0.0, 0.1, -dot(normalize(in.ray), frame.up.xyz));
    return vec4(dithered(vec3(0.115, 0.135, 0.175) * pow(1.0 - 0.9 * occlusion, 2.0), in.clip.xy), opacity);
}
