// Everything is relative to the eye, which carries three studio lights with it.

// For a surface that nobody has given a colour.
const IVORY = vec3(0.72, 0.65, 0.52);

struct Eye {
    projection: mat4x4f,
    to_shadow_map: mat4x4f,
    up: vec3f,
    key_light: vec3f,
    shadow_texel: f32,
}

struct Material {
    colour: vec4f,
    roughness: f32,
    metallic: f32,
    has_colour: f32,
    see_through: f32,
}

@group(0) @binding(0) var<uniform> eye: Eye;
@group(1) @binding(0) var<uniform> material: Material;
@group(1) @binding(1) var picture: texture_2d<f32>;
@group(1) @binding(2) var picture_sampler: sampler;
@group(2) @binding(0) var shadow_map: texture_depth_2d;
@group(2) @binding(1) var shadow_sampler: sampler_comparison;

struct Backdrop {
    @builtin(position) clip: vec4f,
    @location(0) screen: vec2f,
}

@vertex
fn place_backdrop(@builtin(vertex_index) corner: u32) -> Backdrop {
    let screen = vec2(f32(corner & 1u), f32(corner >> 1u)) * 4.0 - 1.0;
    return Backdrop(vec4(screen, 0.0, 1.0), screen);
}

@fragment
fn shade_backdrop(in: Backdrop) -> @location(0) vec4f {
    let glow = 1.0 - smoothstep(0.0, 1.7, distance(in.screen, vec2(0.0, 0.25)));
    // A little noise keeps so gentle a slope from showing its steps.
    let noise = fract(52.98 * fract(dot(in.clip.xy, vec2(0.0671, 0.00584)))) - 0.5;
    let colour = mix(vec3(0.008, 0.010, 0.015), vec3(0.040, 0.050, 0.068), glow);
    return vec4(colour * (1.0 + 0.05 * noise), 1.0);
}

struct Corner {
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
    // Whether it was given a colour, and whether it is lit.
    @location(8) flags: vec2f,
}

struct Point {
    @builtin(position) clip: vec4f,
    @location(0) @interpolate(perspective, centroid) position: vec3f,
    @location(1) @interpolate(perspective, centroid) normal: vec3f,
    @location(2) uv: vec2f,
    @location(3) @interpolate(perspective, centroid) colour: vec4f,
    @location(4) @interpolate(flat) opacity_and_lit: vec2f,
}

fn to_linear(srgb: vec3f) -> vec3f {
    return select(pow((srgb + 0.055) / 1.055, vec3(2.4)), srgb / 12.92, srgb <= vec3(0.04045));
}

fn place(corner: Corner, instance: Instance) -> vec3f {
    return vec4(corner.position, 1.0) * mat3x4(instance.x, instance.y, instance.z);
}

@vertex
fn place_shadow(corner: Corner, instance: Instance) -> @builtin(position) vec4f {
    let is_solid = instance.flags.y > 0.0 && instance.colour.a >= 1.0 && material.see_through == 0.0;
    return select(vec4(0.0, 0.0, -1.0, 1.0), eye.to_shadow_map * vec4(place(corner, instance), 1.0), is_solid);
}

@vertex
fn place_figure(corner: Corner, instance: Instance) -> Point {
    let position = place(corner, instance);
    // The cofactors keep a normal upright under uneven scaling.
    let size = length(instance.x.xyz) + length(instance.y.xyz) + length(instance.z.xyz);
    let x = instance.x.xyz / size;
    let y = instance.y.xyz / size;
    let z = instance.z.xyz / size;
    let normal = normalize(corner.normal * mat3x3(cross(y, z), cross(z, x), cross(x, y)));

    let plain = mix(IVORY, vec3(1.0), max(material.has_colour, instance.flags.x));
    let tint = plain * to_linear(corner.colour.rgb) * to_linear(saturate(instance.colour.rgb));
    let colour = material.colour * vec4(tint, corner.colour.a);
    let clip = eye.projection * vec4(position, 1.0);
    return Point(clip, position, normal, corner.uv, colour, vec2(instance.colour.a, instance.flags.y));
}

struct Surface {
    normal: vec3f,
    to_eye: vec3f,
    diffuse: vec3f,
    specular: vec3f,
    roughness: f32,
}

// Lambert's diffuse reflection, and a GGX highlight with Kelemen's visibility.
fn lit_from(surface: Surface, direction: vec3f) -> vec3f {
    let to_light = normalize(direction);
    let halfway = normalize(to_light + surface.to_eye);
    let alignment = saturate(dot(surface.normal, halfway));
    let grazing = max(dot(to_light, halfway), 0.1);
    let spread = pow(surface.roughness, 4.0);
    let divisor = alignment * alignment * (spread - 1.0) + 1.0;
    let highlight = spread / (4.0 * divisor * divisor * grazing * grazing);
    return (surface.diffuse + surface.specular * highlight) * saturate(dot(surface.normal, to_light));
}

// How much of the key light reaches a point. The point is lifted so as not to shade itself.
fn exposure(position: vec3f, normal: vec3f) -> f32 {
    let lifted = position + (normal * 7.0 + eye.key_light * 4.0) * eye.shadow_texel;
    let seen = (eye.to_shadow_map * vec4(lifted, 1.0)).xyz;
    let texel = 1.0 / vec2f(textureDimensions(shadow_map));
    var sum = 0.0;
    for (var tap = 0.5; tap < 12.0; tap += 1.0) {
        let spiral = vec2(cos(tap * 2.4), sin(tap * 2.4)) * sqrt(tap) * 1.3;
        sum += textureSampleCompareLevel(shadow_map, shadow_sampler, seen.xy * vec2(0.5, -0.5) + 0.5 + spiral * texel, seen.z);
    }
    return sum / 12.0;
}

fn surroundings(direction: vec3f) -> vec3f {
    return mix(vec3(0.05, 0.04, 0.035), vec3(0.20, 0.22, 0.26), dot(direction, eye.up) * 0.5 + 0.5);
}

// Leaves all but the brightest light as it is, and lets that approach white without clipping.
fn soften(light: vec3f) -> vec3f {
    let excess = max(light - 0.7, vec3(0.0));
    return light - excess + 0.3 * excess / (excess + 0.3);
}

@fragment
fn shade_figure(in: Point) -> @location(0) vec4f {
    let paint = in.colour * textureSample(picture, picture_sampler, in.uv);
    let opacity = in.opacity_and_lit.x * mix(1.0, paint.a, material.see_through);

    // Scans are open and wound any way, so each face is lit on the side that is seen.
    let to_eye = normalize(-in.position);
    let face = cross(dpdy(in.position), dpdx(in.position));
    let normal = normalize(in.normal) * select(-1.0, 1.0, dot(in.normal, face) >= 0.0);

    let metallic = saturate(material.metallic);
    let specular = mix(vec3(0.04), paint.rgb, metallic);
    let surface = Surface(normal, to_eye, paint.rgb * (1.0 - metallic), specular, clamp(material.roughness, 0.2, 1.0));
    let light = lit_from(surface, eye.key_light) * vec3(1.0, 0.96, 0.88) * exposure(in.position, normal)
        + lit_from(surface, vec3(0.8, -0.1, 0.5)) * vec3(0.20, 0.22, 0.26)
        + lit_from(surface, vec3(0.6, 0.5, -0.7)) * vec3(0.25, 0.28, 0.35)
        + surface.diffuse * surroundings(normal)
        + specular * surroundings(reflect(-to_eye, normal)) * 2.0;
    return vec4(mix(paint.rgb, soften(light), in.opacity_and_lit.y), opacity);
}
