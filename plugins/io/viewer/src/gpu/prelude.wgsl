// Helpers that are prepended to every shader.

const GOLDEN_ANGLE = 2.39996;

// Vertex `corner` of a triangle that covers the whole viewport, in clip space.
fn fullscreen_triangle(corner: u32) -> vec2f {
    return vec2(f32(corner & 1u), f32(corner >> 1u)) * 4.0 - 1.0;
}

fn to_uv(clip: vec2f) -> vec2f {
    return clip * vec2(0.5, -0.5) + 0.5;
}

fn to_linear(srgb: vec3f) -> vec3f {
    return select(pow((srgb + 0.055) / 1.055, vec3(2.4)), srgb / 12.92, srgb <= vec3(0.04045));
}

fn to_srgb(light: vec3f) -> vec3f {
    return select(1.055 * pow(light, vec3(1.0 / 2.4)) - 0.055, light * 12.92, light <= vec3(0.0031308));
}

// Interleaved gradient noise: a value from 0 to 1 that differs between neighbouring pixels.
fn noise(pixel: vec2f) -> f32 {
    return fract(52.98 * fract(dot(pixel, vec2(0.0671, 0.00584))));
}
