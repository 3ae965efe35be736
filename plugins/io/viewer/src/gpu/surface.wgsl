// The fragment shaders of meshes, which apply a material and its texture maps.

const SELECTION_COLOUR = vec3(0.10, 0.42, 1.0);
// A see-through fragment of at least this opacity is drawn as opaque, and one below the other not at all.
const MIN_OPAQUE = 0.99;
const MIN_VISIBLE = 0.002;

// The indices into `Material.maps`.
const BASE_COLOUR = 0;
const METALLIC_ROUGHNESS = 1;
const NORMAL = 2;
const EMISSION = 3;
const OCCLUSION = 4;
const OPACITY = 5;
const TRANSMISSION = 6;

@group(1) @binding(2) var base_colour_map: texture_2d<f32>;
@group(1) @binding(3) var base_colour_sampler: sampler;
@group(1) @binding(4) var metallic_roughness_map: texture_2d<f32>;
@group(1) @binding(5) var metallic_roughness_sampler: sampler;
@group(1) @binding(6) var normal_map: texture_2d<f32>;
@group(1) @binding(7) var normal_sampler: sampler;
@group(1) @binding(8) var emission_map: texture_2d<f32>;
@group(1) @binding(9) var emission_sampler: sampler;
@group(1) @binding(10) var occlusion_map: texture_2d<f32>;
@group(1) @binding(11) var occlusion_sampler: sampler;
@group(1) @binding(12) var opacity_map: texture_2d<f32>;
@group(1) @binding(13) var opacity_sampler: sampler;
@group(1) @binding(14) var transmission_map: texture_2d<f32>;
@group(1) @binding(15) var transmission_sampler: sampler;

// The see-through layer that is being drawn, in `x`, and the depths of the layers. See `layers.rs`.
@group(3) @binding(0) var<uniform> layer: vec4u;
@group(3) @binding(1) var first_depths: texture_2d<f32>;
@group(3) @binding(2) var second_depths: texture_2d<f32>;
@group(3) @binding(3) var third_depths: texture_2d<f32>;
@group(3) @binding(4) var fourth_depths: texture_2d<f32>;
@group(3) @binding(5) var nearest: sampler;

fn has_map(nth: i32) -> bool {
    return HAS_MAPS && has(material.maps[nth].flags, IS_PRESENT);
}

fn uv_of(nth: i32, in: VertexOutput) -> vec2f {
    let map = material.maps[nth];
    let uv = vec3(select(in.uvs.xy, in.uvs.zw, has(map.flags, USES_SECOND_UVS)), 1.0);
    return vec2(dot(map.first_row, uv), dot(map.second_row, uv));
}

fn base_colour(in: VertexOutput) -> vec4f {
    var base = in.colour;
    if has_map(BASE_COLOUR) {
        base *= textureSample(base_colour_map, base_colour_sampler, uv_of(BASE_COLOUR, in));
    }
    if has_map(OPACITY) {
        let texel = textureSample(opacity_map, opacity_sampler, uv_of(OPACITY, in));
        base.a = in.colour.a * select(texel.g, texel.a, has(material.flags, OPACITY_IS_ALPHA));
    }
    if has(material.flags, IS_MASKED) {
        base.a = step(material.alpha_cutoff, base.a);
    } else if !has(material.flags, IS_BLENDED) {
        base.a = 1.0;
    }
    return vec4(base.rgb, saturate(in.opacity * base.a));
}

fn normal_at(in: VertexOutput) -> vec3f {
    // Scanned meshes are often open and inconsistently wound, so the normal is flipped to face the
    // eye.
    let across = dpdx(in.position);
    let down = dpdy(in.position);
    let normal = normalize(in.normal) * select(-1.0, 1.0, IS_POINTS || dot(in.normal, cross(down, across)) >= 0.0);
    if !has_map(NORMAL) {
        return normal;
    }
    // Meshes have no tangents, so the tangent frame comes from screen-space derivatives of the UVs.
    let uv = uv_of(NORMAL, in);
    let axes = mat2x3(cross(normal, down), cross(across, normal)) * transpose(mat2x2(dpdx(uv), dpdy(uv)));
    let size = max(max(length(axes[0]), length(axes[1])), 1e-18);
    let bump = textureSample(normal_map, normal_sampler, uv).xyz * 2.0 - 1.0;
    return normalize(axes * vec2(bump.x, -bump.y) * material.maps[NORMAL].strength / size + normal * max(bump.z, 0.01));
}

// A material's properties at one fragment.
struct Sampled {
    surface: Surface,
    base: vec4f,
    emission: vec3f,
    // The share of the light from behind that the fragment stops.
    coverage: f32,
}

// Textures need derivatives, so this must come before any `discard`.
fn sample_material(in: VertexOutput) -> Sampled {
    let base = base_colour(in);
    var roughness = material.roughness;
    var metallic = material.metallic;
    var emission = material.emission;
    var occlusion = 1.0;
    var transmission = material.transmission;
    if has_map(METALLIC_ROUGHNESS) {
        let texel = textureSample(metallic_roughness_map, metallic_roughness_sampler, uv_of(METALLIC_ROUGHNESS, in));
        roughness *= texel.g;
        metallic *= texel.b;
    }
    if has_map(EMISSION) {
        emission *= textureSample(emission_map, emission_sampler, uv_of(EMISSION, in)).rgb;
    }
    if has_map(OCCLUSION) {
        let texel = textureSample(occlusion_map, occlusion_sampler, uv_of(OCCLUSION, in));
        occlusion = mix(1.0, texel.r, saturate(material.maps[OCCLUSION].strength));
    }
    if has_map(TRANSMISSION) {
        transmission *= textureSample(transmission_map, transmission_sampler, uv_of(TRANSMISSION, in)).r;
    }
    let normal = normal_at(in);
    let to_eye = normalize(in.eye - in.position);
    // Glass does not refract here. It stops more light if it is tinted or rough, and at its rim.
    let tint = 1.0 - dot(base.rgb, vec3(1.0 / 3.0));
    let scattered = 0.03 + 0.5 * tint + 0.25 * roughness;
    let reflected = pow(1.0 - saturate(dot(normal, to_eye)), 5.0);
    let glass = transmission * (1.0 - metallic);
    let stopped = mix(1.0, max(scattered, reflected), glass);
    let diffuse = base.rgb * (1.0 - metallic) * mix(1.0, scattered, glass);
    let surface = Surface(normal, to_eye, diffuse, mix(vec3(0.04), base.rgb, metallic), max(roughness, 0.15), occlusion);
    return Sampled(surface, base, emission, base.a * stopped);
}

fn shade(in: VertexOutput, sampled: Sampled) -> vec3f {
    let selection = select(0.0, 1.0, has(in.flags, IS_SELECTED));
    if has(material.flags, IS_UNLIT) {
        return mix(sampled.base.rgb, SELECTION_COLOUR, 0.15 * selection);
    }
    let surface = sampled.surface;
    let light = lighting(surface, shadow_factor(in.position, surface.normal)) + sampled.emission;
    let rim = 0.8 * pow(1.0 - saturate(dot(surface.normal, surface.to_eye)), 3.0) + 0.03;
    return mix(saturate(light), SELECTION_COLOUR, rim * selection);
}

// Whether a fragment is beyond the cutting plane, or outside a point's disc.
fn is_trimmed(in: VertexOutput) -> bool {
    return dot(in.cut, vec4(in.position, 1.0)) > 0.0 || (IS_POINTS && length(in.uvs.xy) > 1.0);
}

@fragment
fn fs_opaque(in: VertexOutput) -> @location(0) vec4f {
    return vec4(shade(in, sample_material(in)), 1.0);
}

// Shades opaque geometry that discards fragments, because it is trimmed or because of its alpha.
// The inside of a closed mesh is visible only through the cut, so it is shaded as the cut's cap.
@fragment
fn fs_clipped(in: VertexOutput, @builtin(front_facing) is_front: bool) -> @location(0) vec4f {
    let sampled = sample_material(in);
    if is_trimmed(in) || sampled.coverage < MIN_OPAQUE {
        discard;
    }
    if has(material.flags, HAS_FACES) && has(in.flags, select(BACK_IS_INSIDE, FRONT_IS_INSIDE, is_front)) {
        let face = Surface(in.cut.xyz, in.cut.xyz, in.colour.rgb * vec3(0.8, 0.36, 0.3), vec3(0.0), 1.0, 1.0);
        return vec4(lighting(face, 0.8) + face.diffuse * 0.2, 1.0);
    }
    return vec4(shade(in, sampled), 1.0);
}

fn layer_uv(pixel: vec2f) -> vec2f {
    return pixel / vec2f(textureDimensions(first_depths));
}

// Leaves the depth of the nearest fragment behind the previous layer, which is in `first_depths`.
@fragment
fn fs_peel(in: VertexOutput) {
    let opacity = base_colour(in).a;
    let previous = textureSampleLevel(first_depths, nearest, layer_uv(in.clip.xy), 0.0).r;
    let is_peeled = layer.x > 0u && in.clip.z >= previous * 0.999999;
    if is_peeled || is_trimmed(in) || opacity < MIN_VISIBLE {
        discard;
    }
}

// A fragment belongs to the layer whose depth is nearest to its own. That allows for rounding, and
// for the fragments at an edge that multisampling adds.
fn layer_of(in: VertexOutput) -> u32 {
    let uv = layer_uv(in.clip.xy + vec2(in.layer_offset, 0.0));
    let depths = vec4(
        textureSampleLevel(first_depths, nearest, uv, 0.0).r,
        textureSampleLevel(second_depths, nearest, uv, 0.0).r,
        textureSampleLevel(third_depths, nearest, uv, 0.0).r,
        textureSampleLevel(fourth_depths, nearest, uv, 0.0).r,
    );
    let is_behind = vec3u(vec3(in.clip.z) < (depths.xyz + depths.yzw) / 2.0);
    return is_behind.x + is_behind.y + is_behind.z;
}

// Returns premultiplied alpha, so that glass keeps its reflections.
@fragment
fn fs_see_through(in: VertexOutput) -> @location(0) vec4f {
    let sampled = sample_material(in);
    let is_drawn_as_opaque = sampled.coverage >= MIN_OPAQUE && in.opacity >= 1.0;
    if is_drawn_as_opaque || is_trimmed(in) || layer_of(in) != layer.x {
        discard;
    }
    return vec4(shade(in, sampled) * sampled.base.a, sampled.coverage);
}

@fragment
fn fs_overlay(in: VertexOutput) -> @location(0) vec4f {
    return base_colour(in);
}
