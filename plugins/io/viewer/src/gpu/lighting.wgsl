// Lights a surface with glTF's metallic-roughness model.

@group(2) @binding(0) var shadow_map: texture_depth_2d;
@group(2) @binding(1) var shadow_sampler: sampler_comparison;

struct Surface {
    normal: vec3f,
    to_eye: vec3f,
    diffuse: vec3f,
    specular: vec3f,
    roughness: f32,
    // The share of the ambient light that reaches the surface.
    occlusion: f32,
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
        + surface.occlusion * surface.diffuse * environment_light(surface.normal, 1.2)
        + surface.occlusion * mix(surface.specular, vec3(1.0), edge) * environment_light(mirrored, surface.roughness) * 2.0);
}
