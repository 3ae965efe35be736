// What surrounds the figures. Everything is in the room, whose lights stay with the user.

struct Eye {
    projection: mat4x4f,
    // From a place on its picture to a direction.
    to_ray: mat4x4f,
    position: vec4f,
}

struct Frame {
    eyes: array<Eye, 2>,
    to_shadow_map: mat4x4f,
    from_ground_map: mat4x4f,
    up: vec4f,
    key_light: vec3f,
    shadow_texel: f32,
}

@group(0) @binding(0) var<uniform> frame: Frame;
@group(1) @binding(0) var ground_map: texture_2d<f32>;
@group(1) @binding(1) var ground_sampler: sampler;

// How far the ground is lit, in half-widths of its map.
const POOL = 1.5;

struct Scenic {
    @builtin(position) clip: vec4f,
    @location(0) ray: vec3f,
    @location(1) on_ground: vec2f,
}

// A little noise keeps a gentle slope of colour from showing its steps.
fn dithered(colour: vec3f, pixel: vec2f) -> vec3f {
    return colour * (0.98 + 0.04 * noise(pixel));
}

@vertex
fn place_backdrop(call: Call) -> Scenic {
    let clip = vec4(cover(call.corner), 0.0, 1.0);
    return Scenic(clip, (frame.eyes[view_of(call)].to_ray * clip).xyz, vec2(0.0));
}

@fragment
fn shade_backdrop(in: Scenic) -> @location(0) vec4f {
    let glow = 1.0 - smoothstep(0.0, 0.6, abs(dot(normalize(in.ray), frame.up.xyz) + 0.42));
    return vec4(dithered(mix(vec3(0.010, 0.013, 0.020), vec3(0.030, 0.038, 0.053), glow), in.clip.xy), 1.0);
}

@vertex
fn place_ground(call: Call) -> Scenic {
    let eye = frame.eyes[view_of(call)];
    let on_ground = cover(call.corner) * POOL;
    let position = frame.from_ground_map * vec4(on_ground, 1.0, 1.0);
    return Scenic(eye.projection * position, position.xyz - eye.position.xyz, on_ground);
}

@fragment
fn shade_ground(in: Scenic) -> @location(0) vec4f {
    let texel = 1.0 / vec2f(textureDimensions(ground_map));
    var hidden = 0.0;
    for (var tap = 0u; tap < 4u; tap++) {
        let offset = cover(tap) * 0.5 - 0.5;
        hidden += textureSampleLevel(ground_map, ground_sampler, to_uv(in.on_ground) + offset * texel, 0.0).r / 4.0;
    }
    let out = length(in.on_ground);
    hidden *= 1.0 - smoothstep(0.7, 1.0, out);
    let pool = 1.0 - smoothstep(0.0, POOL, out);
    // From below there is no ground, so that a model can be seen from all sides.
    let opacity = pool * pool * smoothstep(0.0, 0.1, -dot(normalize(in.ray), frame.up.xyz));
    return vec4(dithered(vec3(0.115, 0.135, 0.175) * pow(1.0 - 0.9 * hidden, 2.0), in.clip.xy), opacity);
}
