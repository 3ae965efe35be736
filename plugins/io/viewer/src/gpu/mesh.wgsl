// The vertex shaders of triangles, lines and points, and the shadow casters' fragment shader.

// Whether the pipeline draws points, and whether its materials have texture maps. Code for either
// would slow down every other pipeline.
override IS_POINTS = false;
override HAS_MAPS = false;

// The base colour, in linear RGB, where neither the material nor the instance has a colour.
const DEFAULT_COLOUR = vec3(0.72, 0.65, 0.52);
// The smallest and the largest diameter of a point, in UI points.
const MIN_POINT_SIZE = 1.5;
const MAX_POINT_SIZE = 5.0;

// The bits of `Instance.flags`.
const HAS_COLOUR = 1u;
const IS_SELECTED = 2u;
const BACK_IS_INSIDE = 4u;
const FRONT_IS_INSIDE = 8u;

// The bits of `Material.flags`.
const HAS_OWN_COLOUR = 1u;
const IS_BLENDED = 2u;
const IS_MASKED = 4u;
const IS_UNLIT = 8u;
const OPACITY_IS_ALPHA = 16u;
const HAS_FACES = 32u;

// The bits of `MapPlacement.flags`.
const IS_PRESENT = 1u;
const USES_SECOND_UVS = 2u;

// How a texture lies on a mesh. The rows transform `vec3(uv, 1)`.
struct MapPlacement {
    first_row: vec3f,
    flags: u32,
    second_row: vec3f,
    strength: f32,
}

struct Material {
    colour: vec4f,
    emission: vec3f,
    alpha_cutoff: f32,
    roughness: f32,
    metallic: f32,
    transmission: f32,
    flags: u32,
    targets: u32,
    // The typical distance between neighbouring points, in the model's units.
    point_spacing: f32,
    @align(16) maps: array<MapPlacement, 7>,
}

@group(1) @binding(0) var<uniform> material: Material;
// Pairs of texels, with the bits of a position and of a normal. There is a pair for each morph target
// of each vertex, or else for each point, whose colour follows its position.
@group(1) @binding(1) var vertex_data: texture_2d<u32>;

struct VertexInput {
    @location(0) position: vec3f,
    @location(1) normal: vec3f,
    @location(2) uv: vec2f,
    @location(3) second_uv: vec2f,
    @location(4) colour: vec4f,
}

struct Instance {
    @location(5) x: vec4f,
    @location(6) y: vec4f,
    @location(7) z: vec4f,
    @location(8) colour: vec4f,
    @location(9) cut: vec4f,
    @location(10) first_weights: vec4f,
    @location(11) last_weights: vec4f,
    @location(12) flags: u32,
}

struct VertexOutput {
    @builtin(position) clip: vec4f,
    @location(0) position: vec3f,
    @location(1) @interpolate(perspective, centroid) normal: vec3f,
    // Both sets of texture coordinates. For a point, the offset from its centre, in radii.
    @location(2) uvs: vec4f,
    @location(3) @interpolate(perspective, centroid) colour: vec4f,
    @location(4) @interpolate(flat) eye: vec3f,
    @location(5) @interpolate(flat) opacity: f32,
    @location(6) @interpolate(flat) layer_offset: f32,
    @location(7) @interpolate(flat) cut: vec4f,
    @location(8) @interpolate(flat) flags: u32,
}

fn has(flags: u32, flag: u32) -> bool {
    return (flags & flag) != 0u;
}

fn vertex_texel(nth: u32) -> vec4u {
    let width = textureDimensions(vertex_data).x;
    return textureLoad(vertex_data, vec2(nth % width, nth / width), 0);
}

// The weighted sum of a vertex's morph deltas. `field` is 0 for the position or 1 for the normal.
fn morph(vertex: u32, field: u32, instance: Instance) -> vec3f {
    var sum = vec3(0.0);
    for (var nth = 0u; nth < material.targets; nth++) {
        let weight = select(instance.first_weights, instance.last_weights, nth >= 4u)[nth & 3u];
        sum += bitcast<vec3f>(vertex_texel((vertex * material.targets + nth) * 2u + field).xyz) * weight;
    }
    return sum;
}

fn to_room(position: vec3f, instance: Instance) -> vec3f {
    return vec4(position, 1.0) * mat3x4(instance.x, instance.y, instance.z);
}

struct ShadowOutput {
    @builtin(position) clip: vec4f,
    @location(0) above_cut: f32,
}

@vertex
fn vs_shadow(ids: VertexIds, vertex_in: VertexInput, instance: Instance) -> ShadowOutput {
    let position = vec4(to_room(vertex_in.position + morph(ids.vertex, 0u, instance), instance), 1.0);
    return ShadowOutput(frame.eyes[0].projection * position, dot(instance.cut, position));
}

@fragment
fn fs_shadow_clipped(in: ShadowOutput) {
    if in.above_cut > 0.0 {
        discard;
    }
}

fn project(vertex_in: VertexInput, instance: Instance, eye: Eye) -> VertexOutput {
    let position = to_room(vertex_in.position, instance);
    // The cofactor matrix keeps a normal perpendicular to its surface under non-uniform scaling.
    let size = length(instance.x.xyz) + length(instance.y.xyz) + length(instance.z.xyz);
    let x = instance.x.xyz / size;
    let y = instance.y.xyz / size;
    let z = instance.z.xyz / size;
    let normal = normalize(vertex_in.normal * mat3x3(cross(y, z), cross(z, x), cross(x, y)));

    let is_plain = !has(material.flags, HAS_OWN_COLOUR) && !has(instance.flags, HAS_COLOUR);
    let tint = select(vec3(1.0), DEFAULT_COLOUR, is_plain) * to_linear(vertex_in.colour.rgb) * to_linear(saturate(instance.colour.rgb));
    let colour = material.colour * vec4(tint, vertex_in.colour.a);
    let clip = eye.projection * vec4(position, 1.0);
    let uvs = vec4(vertex_in.uv, vertex_in.second_uv);
    return VertexOutput(clip, position, normal, uvs, colour, eye.position, instance.colour.a, eye.layer_offset, instance.cut, instance.flags);
}

@vertex
fn vs_mesh(ids: VertexIds, vertex_in: VertexInput, instance: Instance) -> VertexOutput {
    var morphed = vertex_in;
    morphed.position += morph(ids.vertex, 0u, instance);
    morphed.normal += morph(ids.vertex, 1u, instance);
    return project(morphed, instance, frame.eyes[view_of(ids)]);
}

// The GPU's own points are one pixel wide, so each point is a triangle that is trimmed to a disc.
@vertex
fn vs_point(ids: VertexIds, instance: Instance) -> VertexOutput {
    let first = vertex_texel(ids.vertex / 3u * 2u);
    let normal = bitcast<vec3f>(vertex_texel(ids.vertex / 3u * 2u + 1u).xyz);
    let colour = vec4f((vec4(first.w) >> vec4(0u, 8u, 16u, 24u)) & vec4(255u)) / 255.0;
    let angle = f32(ids.vertex % 3u) * radians(120.0);
    let corner = 2.0 * vec2(cos(angle), sin(angle));
    var out = project(VertexInput(bitcast<vec3f>(first.xyz), normal, corner, corner, colour), instance, frame.eyes[view_of(ids)]);

    let spacing = material.point_spacing * length(instance.x.xyz) / (out.clip.w * frame.pixel_size);
    let diameter = clamp(spacing, MIN_POINT_SIZE * frame.pixels_per_point, MAX_POINT_SIZE * frame.pixels_per_point);
    out.clip += vec4(corner * diameter / frame.viewport * out.clip.w, 0.0, 0.0);
    out.normal = faceForward(out.normal, out.position - out.eye, out.normal);
    return out;
}
