// Transforms and shades meshes with glTF's metallic-roughness model, and renders shadow casters.

// The base colour, in linear RGB, where neither the material nor the instance has a colour.
const DEFAULT_COLOUR = vec3(0.72, 0.65, 0.52);
const SELECTION_COLOUR = vec3(0.10, 0.42, 1.0);

// The bits of `Instance.flags`.
const HAS_COLOUR = 1u;
const IS_SELECTED = 2u;
const BACK_IS_INSIDE = 4u;
const FRONT_IS_INSIDE = 8u;

// The bits of `Material.flags`.
const HAS_OWN_COLOUR = 1u;
const IS_SEE_THROUGH = 2u;
const HAS_BASE_COLOUR_MAP = 4u;
const HAS_METALLIC_ROUGHNESS_MAP = 8u;
const HAS_NORMAL_MAP = 16u;

struct Material {
    colour: vec4f,
    roughness: f32,
    metallic: f32,
    flags: u32,
    targets: u32,
}

@group(1) @binding(0) var<uniform> material: Material;
// Morph target deltas. For each vertex and each of its targets, six floats: position, then normal.
@group(1) @binding(1) var<storage> displacements: array<f32>;
@group(1) @binding(2) var map_sampler: sampler;
@group(1) @binding(3) var base_colour_map: texture_2d<f32>;
@group(1) @binding(4) var metallic_roughness_map: texture_2d<f32>;
@group(1) @binding(5) var normal_map: texture_2d<f32>;
@group(2) @binding(0) var shadow_map: texture_depth_2d;
@group(2) @binding(1) var shadow_sampler: sampler_comparison;

struct VertexInput {
    @location(0) position: vec3f,
    @location(1) normal: vec3f,
    @location(2) uv: vec2f,
    @location(3) colour: vec4f,
}

struct Instance {
    @location(4) x: vec4f,
    @location(5) y: vec4f,
    @location(6) z: vec4f,
    @location(7) colour: vec4f,
    @location(8) cut: vec4f,
    @location(9) first_weights: vec4f,
    @location(10) last_weights: vec4f,
    @location(11) flags: u32,
}

struct VertexOutput {
    @builtin(position) clip: vec4f,
    @location(0) position: vec3f,
    @location(1) @interpolate(perspective, centroid) normal: vec3f,
    @location(2) uv: vec2f,
    @location(3) @interpolate(perspective, centroid) colour: vec4f,
    @location(4) @interpolate(flat) eye_and_opacity: vec4f,
    @location(5) @interpolate(flat) cut: vec4f,
    @location(6) @interpolate(flat) flags: u32,
}

fn has(flags: u32, flag: u32) -> bool {
    return (flags & flag) != 0u;
}

// The weighted sum of a vertex's morph deltas. `field` is 0 for the position or 3 for the normal.
fn morph(vertex: u32, field: u32, instance: Instance) -> vec3f {
    var sum = vec3(0.0);
    for (var nth = 0u; nth < material.targets; nth++) {
        let at = (vertex * material.targets + nth) * 6u + field;
        let weight = select(instance.first_weights, instance.last_weights, nth >= 4u)[nth & 3u];
        sum += vec3(displacements[at], displacements[at + 1u], displacements[at + 2u]) * weight;
    }
    return sum;
}

fn room_position(ids: VertexIds, vertex_in: VertexInput, instance: Instance) -> vec3f {
    return vec4(vertex_in.position + morph(ids.vertex, 0u, instance), 1.0) * mat3x4(instance.x, instance.y, instance.z);
}

struct ShadowOutput {
    @builtin(position) clip: vec4f,
    @location(0) above_cut: f32,
}

@vertex
fn vs_shadow(ids: VertexIds, vertex_in: VertexInput, instance: Instance) -> ShadowOutput {
    let position = vec4(room_position(ids, vertex_in, instance), 1.0);
    return ShadowOutput(frame.eyes[0].projection * position, dot(instance.cut, position));
}

@fragment
fn fs_shadow_clipped(in: ShadowOutput) {
    if in.above_cut > 0.0 {
        discard;
    }
}

@vertex
fn vs_mesh(ids: VertexIds, vertex_in: VertexInput, instance: Instance) -> VertexOutput {
    let eye = frame.eyes[view_of(ids)];
    let position = room_position(ids, vertex_in, instance);
    // The cofactor matrix keeps a normal perpendicular to its surface under non-uniform scaling.
    let size = length(instance.x.xyz) + length(instance.y.xyz) + length(instance.z.xyz);
    let x = instance.x.xyz / size;
    let y = instance.y.xyz / size;
    let z = instance.z.xyz / size;
    let normal = (vertex_in.normal + morph(ids.vertex, 3u, instance)) * mat3x3(cross(y, z), cross(z, x), cross(x, y));

    let is_plain = !has(material.flags, HAS_OWN_COLOUR) && !has(instance.flags, HAS_COLOUR);
    let tint = select(vec3(1.0), DEFAULT_COLOUR, is_plain) * to_linear(vertex_in.colour.rgb) * to_linear(saturate(instance.colour.rgb));
    let colour = material.colour * vec4(tint, vertex_in.colour.a);
    let clip = eye.projection * vec4(position, 1.0);
    return VertexOutput(clip, position, normalize(normal), vertex_in.uv, colour, vec4(eye.position.xyz, instance.colour.a), instance.cut, instance.flags);
}

struct Surface {
    normal: vec3f,
    to_eye: vec3f,
    diffuse: vec3f,
    specular: vec3f,
    roughness: f32,
}

// The light reflected from one directional source: Lambertian diffuse, plus GGX specular with
// Kelemen's visibility term and Schlick's Fresnel term.
fn directional_light(surface: Surface, direction: vec3f) -> vec3f {
    let to_light = normalize(direction);
    let halfway = normalize(to_light + surface.to_eye);
    let n_dot_h = saturate(dot(surface.normal, halfway));
    let l_dot_h = max(dot(to_light, halfway), 0.1);
    let alpha_squared = pow(surface.roughness, 4.0);
    let divisor = n_dot_h * n_dot_h * (alpha_squared - 1.0) + 1.0;
    let highlight = alpha_squared / (4.0 * divisor * divisor * l_dot_h * l_dot_h);
    let mirrored = mix(surface.specular, vec3(1.0), pow(saturate(1.0 - l_dot_h), 5.0));
    return (surface.diffuse + mirrored * highlight) * saturate(dot(surface.normal, to_light));
}

// The fraction of the key light that reaches a point, by 12-tap percentage-closer filtering (PCF).
// The point is offset along the normal and towards the light, to prevent shadow acne.
fn shadow_factor(position: vec3f, normal: vec3f) -> f32 {
    let biased = position + (normal * 7.0 + frame.key_light * 4.0) * frame.shadow_texel;
    let in_shadow_map = (frame.to_shadow_map * vec4(biased, 1.0)).xyz;
    let texel = 1.0 / vec2f(textureDimensions(shadow_map));
    var sum = 0.0;
    for (var tap = 0.5; tap < 12.0; tap += 1.0) {
        let spiral = vec2(cos(tap * GOLDEN_ANGLE), sin(tap * GOLDEN_ANGLE)) * sqrt(tap) * 1.3;
        sum += textureSampleCompareLevel(shadow_map, shadow_sampler, to_uv(in_shadow_map.xy) + spiral * texel, in_shadow_map.z);
    }
    return mix(sum / 12.0, 1.0, smoothstep(0.95, 1.0, length(in_shadow_map.xy)));
}

// Hemisphere lighting from a warm floor and a cool sky. The horizon blurs as `roughness` rises.
fn environment_light(direction: vec3f, roughness: f32) -> vec3f {
    let height = smoothstep(-roughness, roughness, dot(direction, frame.up.xyz));
    return mix(vec3(0.07, 0.06, 0.05), vec3(0.21, 0.23, 0.27), height);
}

// Leaves values up to 0.7 unchanged, and compresses higher ones towards 1 so that they do not clip.
fn tone_map(light: vec3f) -> vec3f {
    let excess = max(light - 0.7, vec3(0.0));
    return light - excess + 0.3 * excess / (excess + 0.3);
}

fn lighting(surface: Surface, shadow: f32) -> vec3f {
    let edge = pow(1.0 - saturate(dot(surface.normal, surface.to_eye)), 5.0) * (1.0 - surface.roughness);
    let mirrored = reflect(-surface.to_eye, surface.normal);
    return tone_map(directional_light(surface, frame.key_light) * vec3(1.0, 0.96, 0.88) * shadow
        + directional_light(surface, vec3(0.8, -0.1, 0.5)) * vec3(0.20, 0.22, 0.26)
        + directional_light(surface, vec3(0.6, 0.5, -0.7)) * vec3(0.25, 0.28, 0.35)
        + surface.diffuse * environment_light(surface.normal, 1.2)
        + mix(surface.specular, vec3(1.0), edge) * environment_light(mirrored, surface.roughness) * 2.0);
}

fn base_colour(in: VertexOutput) -> vec4f {
    var base = in.colour;
    if has(material.flags, HAS_BASE_COLOUR_MAP) {
        base *= textureSample(base_colour_map, map_sampler, in.uv);
    }
    return vec4(base.rgb, saturate(in.eye_and_opacity.w * select(1.0, base.a, has(material.flags, IS_SEE_THROUGH))));
}

fn normal_at(in: VertexOutput) -> vec3f {
    // Scanned meshes are often open and inconsistently wound, so the normal is flipped to face the
    // eye.
    let across = dpdx(in.position);
    let down = dpdy(in.position);
    let normal = normalize(in.normal) * select(-1.0, 1.0, dot(in.normal, cross(down, across)) >= 0.0);
    if !has(material.flags, HAS_NORMAL_MAP) {
        return normal;
    }
    // Meshes have no tangents, so the tangent frame comes from screen-space derivatives of the UVs.
    let axes = mat2x3(cross(normal, down), cross(across, normal)) * transpose(mat2x2(dpdx(in.uv), dpdy(in.uv)));
    let size = max(max(length(axes[0]), length(axes[1])), 1e-18);
    let bump = textureSample(normal_map, map_sampler, in.uv).xyz * 2.0 - 1.0;
    return normalize(axes * vec2(bump.x, -bump.y) / size + normal * max(bump.z, 0.01));
}

fn shade(in: VertexOutput) -> vec4f {
    let base = base_colour(in);
    var roughness_and_metallic = vec2(material.roughness, material.metallic);
    if has(material.flags, HAS_METALLIC_ROUGHNESS_MAP) {
        roughness_and_metallic *= textureSample(metallic_roughness_map, map_sampler, in.uv).gb;
    }
    let metallic = saturate(roughness_and_metallic.y);
    let normal = normal_at(in);
    let to_eye = normalize(in.eye_and_opacity.xyz - in.position);
    let specular = mix(vec3(0.04), base.rgb, metallic);
    let surface = Surface(normal, to_eye, base.rgb * (1.0 - metallic), specular, clamp(roughness_and_metallic.x, 0.15, 1.0));
    let rim = select(0.0, 0.8 * pow(1.0 - saturate(dot(normal, to_eye)), 3.0) + 0.03, has(in.flags, IS_SELECTED));
    return vec4(mix(lighting(surface, shadow_factor(in.position, normal)), SELECTION_COLOUR, rim), base.a);
}

fn is_cut_away(in: VertexOutput) -> bool {
    return dot(in.cut, vec4(in.position, 1.0)) > 0.0;
}

@fragment
fn fs_opaque(in: VertexOutput) -> @location(0) vec4f {
    return shade(in);
}

// Shades opaque geometry that discards fragments, because of a cutting plane or a texture's alpha.
// The inside of a closed mesh is visible only through the cut, so it is shaded as the cut's cap.
@fragment
fn fs_clipped(in: VertexOutput, @builtin(front_facing) is_front: bool) -> @location(0) vec4f {
    let colour = shade(in);
    if is_cut_away(in) || colour.a < 0.99 {
        discard;
    }
    if has(in.flags, select(BACK_IS_INSIDE, FRONT_IS_INSIDE, is_front)) {
        let face = Surface(in.cut.xyz, in.cut.xyz, in.colour.rgb * vec3(0.8, 0.36, 0.3), vec3(0.0), 1.0);
        return vec4(lighting(face, 0.8) + face.diffuse * 0.2, 1.0);
    }
    return vec4(colour.rgb, 1.0);
}

@fragment
fn fs_transparent(in: VertexOutput) -> @location(0) vec4f {
    let colour = shade(in);
    if is_cut_away(in) {
        discard;
    }
    return colour;
}

@fragment
fn fs_overlay(in: VertexOutput) -> @location(0) vec4f {
    return base_colour(in);
}
