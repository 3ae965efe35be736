// Draws a scan by ray marching: its volume rendering, and the slices that lie in it.
//
// A ray ends at the nearest opaque mesh or slice. Its depth is where it has become half opaque, so
// see-through meshes are hidden behind that point, and blended over the rest. Lengths are LPS millimetres.

const BLOCK = 8.0;
const MAX_STEPS = 2000;
const FAR = 1e9;
const OPAQUE = 0.98;

struct ScanEye {
    // These take normalised device coordinates to a ray.
    to_origin: mat4x4f,
    to_direction: mat4x4f,
    to_clip: mat4x4f,
}

struct Scan {
    eyes: array<ScanEye, 2>,
    to_grid: mat4x4f,
    // Only a rotation.
    to_room: mat4x4f,
    // The planes that have a slice, or zeros. The first also cuts away what is in front of it.
    planes: array<vec4f, 4>,
    // The transfer function: at each of four values, a colour and an extinction.
    stop_colours: array<vec4f, 4>,
    stop_values: vec4f,
    tint: vec4f,
    // The values that a slice shows as black and as white, and below which it is clear.
    black: f32,
    white: f32,
    air: f32,
    step: f32,
}

@group(1) @binding(0) var<uniform> scan: Scan;
@group(1) @binding(1) var voxels: texture_3d<f32>;
@group(1) @binding(2) var voxel_sampler: sampler;
@group(1) @binding(3) var block_maxima: texture_3d<f32>;
@group(1) @binding(4) var opaque_depths: texture_2d<f32>;
@group(1) @binding(5) var depth_sampler: sampler;

struct ScanVertex {
    @builtin(position) clip: vec4f,
    @location(0) origin: vec3f,
    @location(1) direction: vec3f,
    @location(2) @interpolate(flat) eye: u32,
}

struct ScanFragment {
    @location(0) colour: vec4f,
    @builtin(frag_depth) depth: f32,
}

// A ray in the texture's grid. Distances along it are still millimetres.
struct GridRay {
    origin: vec3f,
    direction: vec3f,
    size: vec3f,
}

// What a ray has gathered: premultiplied light, and the distance at which it became half opaque.
struct Gathered {
    light: vec4f,
    distance: f32,
}

@vertex
fn vs_scan(ids: VertexIds) -> ScanVertex {
    let clip = vec4(fullscreen_triangle(ids.vertex), 0.0, 1.0);
    let eye = u32(frame.eyes[view_of(ids)].layer_offset > 0.0);
    return ScanVertex(clip, (scan.eyes[eye].to_origin * clip).xyz, (scan.eyes[eye].to_direction * clip).xyz, eye);
}

fn value_at(point: vec3f, size: vec3f) -> f32 {
    return textureSampleLevel(voxels, voxel_sampler, (point + 0.5) / size, 0.0).r;
}

fn value_along(ray: GridRay, distance: f32) -> f32 {
    return value_at(ray.origin + ray.direction * distance, ray.size);
}

// Outside the scan there is air, so that a bone that the scan's edge cuts has a face there.
fn value_or_air(point: vec3f, size: vec3f) -> f32 {
    return select(value_at(point, size), scan.air, any(point < vec3(-0.5)) || any(point > size - 0.5));
}

fn classify(value: f32) -> vec4f {
    let shares = saturate((value - scan.stop_values.xyz) / (scan.stop_values.yzw - scan.stop_values.xyz));
    let low = mix(scan.stop_colours[0], scan.stop_colours[1], shares.x);
    return mix(mix(low, scan.stop_colours[2], shares.y), scan.stop_colours[3], shares.z);
}

// Where values hardly change, their gradient is noise, and the light is even.
fn illumination(point: vec3f, size: vec3f, to_eye: vec3f) -> f32 {
    let offset = vec2(1.0, 0.0);
    let in_grid = vec3(
        value_or_air(point - offset.xyy, size) - value_or_air(point + offset.xyy, size),
        value_or_air(point - offset.yxy, size) - value_or_air(point + offset.yxy, size),
        value_or_air(point - offset.yyx, size) - value_or_air(point + offset.yyx, size),
    );
    let descent = (scan.to_room * vec4((vec4(in_grid, 0.0) * scan.to_grid).xyz, 0.0)).xyz;
    let normal = descent / max(length(descent), 1e-12);
    let highlight = pow(abs(dot(normal, normalize(frame.key_light + to_eye))), 24.0);
    let lit = 0.14 + 0.75 * saturate(dot(faceForward(normal, -to_eye, normal), frame.key_light)) + 0.3 * abs(dot(normal, to_eye)) + 0.2 * highlight;
    return mix(0.55, lit, saturate(length(in_grid) / (scan.stop_values.y - scan.stop_values.x)));
}

// The distances at which a ray enters and leaves a box.
fn box_span(ray: GridRay, low: vec3f, high: vec3f) -> vec2f {
    let one = (low - ray.origin) / ray.direction;
    let other = (high - ray.origin) / ray.direction;
    let near = min(one, other);
    let far = max(one, other);
    return vec2(max(near.x, max(near.y, near.z)), min(far.x, min(far.y, far.z)));
}

fn march(ray: GridRay, span: vec2f, to_eye: vec3f) -> Gathered {
    var gathered = Gathered(vec4(0.0), FAR);
    let lowest = scan.stop_values.x;
    var distance = span.x;
    var is_inside = false;
    for (var nth = 0; nth < MAX_STEPS && distance < span.y && gathered.light.a < OPAQUE; nth++) {
        let point = ray.origin + ray.direction * distance;
        let block = floor(clamp(point, vec3(0.0), ray.size - 1.0) / BLOCK);
        if textureLoad(block_maxima, vec3i(block), 0).r <= lowest {
            distance = max(distance, box_span(ray, block * BLOCK, (block + 1.0) * BLOCK).y) + 0.5 * scan.step;
            is_inside = false;
            continue;
        }
        let value = value_at(point, ray.size);
        if value <= lowest {
            is_inside = false;
        } else if !is_inside {
            // Samples start from the surface itself, since otherwise their steps would show as contours.
            var outside = max(distance - scan.step, span.x);
            for (var halving = 0; halving < 5; halving++) {
                let middle = (outside + distance) / 2.0;
                if value_along(ray, middle) > lowest {
                    distance = middle;
                } else {
                    outside = middle;
                }
            }
            is_inside = true;
            distance -= 0.5 * scan.step;
        } else {
            let tissue = classify(value);
            let share = (1.0 - gathered.light.a) * (1.0 - exp(-tissue.a * scan.step));
            gathered.light += vec4(tissue.rgb * illumination(point, ray.size, to_eye), 1.0) * share;
            if gathered.light.a >= 0.5 {
                gathered.distance = min(gathered.distance, distance);
            }
        }
        distance += scan.step;
    }
    if gathered.light.a >= OPAQUE {
        gathered.light /= gathered.light.a;
    }
    return gathered;
}

@fragment
fn fs_scan(in: ScanVertex) -> ScanFragment {
    let origin = vec4(in.origin, 1.0);
    let direction = vec4(normalize(in.direction), 0.0);
    let in_grid = (scan.to_grid * direction).xyz;
    let ray = GridRay((scan.to_grid * origin).xyz, select(in_grid, vec3(1e-9), abs(in_grid) < vec3(1e-9)), vec3f(textureDimensions(voxels)));

    let clip = scan.eyes[in.eye].to_clip * origin;
    let clip_step = scan.eyes[in.eye].to_clip * direction;
    let pixel = in.clip.xy + vec2(f32(in.eye) * frame.viewport.x, 0.0);
    let opaque = textureSampleLevel(opaque_depths, depth_sampler, pixel / vec2f(textureDimensions(opaque_depths)), 0.0).r;
    var span = box_span(ray, vec3(-0.5), ray.size - 0.5);
    span.x = max(span.x, 0.0);
    if opaque > 0.0 {
        span.y = min(span.y, (opaque * clip.w - clip.z) / (clip_step.z - opaque * clip_step.w));
    }

    var slice = Gathered(vec4(0.0), FAR);
    for (var nth = 0; nth < 4; nth++) {
        let height = dot(scan.planes[nth], origin);
        let slope = dot(scan.planes[nth], direction);
        let distance = select(FAR, -height / slope, slope != 0.0);
        if distance >= span.x && distance <= span.y {
            let value = value_along(ray, distance);
            if value > scan.air {
                let grey = saturate((value - scan.black) / max(scan.white - scan.black, 1e-9));
                slice = Gathered(vec4(to_linear(vec3(grey)), 1.0), distance);
                span.y = distance;
            }
        }
        if nth == 0 && slope < 0.0 {
            span.x = max(span.x, distance);
        } else if nth == 0 {
            span.y = select(min(span.y, distance), -FAR, height > 0.0);
        }
    }

    var gathered = Gathered(vec4(0.0), FAR);
    if scan.stop_colours[3].a > 0.0 {
        gathered = march(ray, span, -(scan.to_room * direction).xyz);
    }
    let rendering = vec4(tone_map(gathered.light.rgb * scan.tint.rgb), gathered.light.a);
    let light = (rendering + slice.light * (1.0 - rendering.a)) * scan.tint.a;
    if light.a <= 0.0 {
        discard;
    }
    let distance = min(gathered.distance, slice.distance);
    let end = clip + clip_step * distance;
    return ScanFragment(light, select(opaque, saturate(end.z / end.w), distance < FAR && light.a >= 0.5));
}
