// Computes the ground's ambient occlusion map: the fraction of the sky hidden from each point.

// The scene's depth as seen from below: 1 at the ground, and 0 one half-width of the map above it.
@group(0) @binding(0) var ground_depth: texture_2d<f32>;
@group(0) @binding(1) var nearest: sampler;

const RINGS = 64.0;

struct VertexOutput {
    @builtin(position) clip: vec4f,
    @location(0) on_ground: vec2f,
}

@vertex
fn vs_main(@builtin(vertex_index) corner: u32) -> VertexOutput {
    return VertexOutput(vec4(fullscreen_triangle(corner), 0.0, 1.0), fullscreen_triangle(corner));
}

// A disc of radius r at height h hides r² / (r² + h²) of the sky's light. Each tap samples one of
// the concentric rings around the point, and adds that ring's share.
@fragment
fn fs_main(in: VertexOutput) -> @location(0) vec4f {
    // The tap pattern is rotated by a different angle in each pixel of a 4×4 block. `fs_ground` in
    // `background.wgsl` averages over such a block.
    let turn = dot(floor(in.clip.xy) % 4.0, vec2(4.0, 1.0)) / 16.0;
    var occlusion = 0.0;
    for (var ring = 0.0; ring < RINGS; ring += 1.0) {
        let radii = pow(vec2(ring, ring + 1.0) / RINGS, vec2(2.0)) * 0.7;
        let angle = ring * GOLDEN_ANGLE + turn * 6.283;
        let tap = in.on_ground + vec2(cos(angle), sin(angle)) * radii.y;
        let depth = textureSampleLevel(ground_depth, nearest, to_uv(tap), 0.0).r;
        let height = 1.02 - depth;
        let shares = radii * radii / (radii * radii + height * height);
        occlusion += select(0.0, shares.y - shares.x, depth > 0.0);
    }
    return vec4(occlusion);
}
