//! The signed distance field of one side of the mandible: a body that curves back from the chin,
//! and a ramus that rises behind the body.

use crate::sdf::{
    chaikin_smooth, ellipsoid, polygon, polyline, smooth_intersection, smooth_union,
    tapered_capsule,
};
use crate::teeth::{GUM_LINE, Tooth, arch};
use fast_surface_nets::glam::{Vec2, Vec3, Vec3Swizzles, vec3};

/// Two opposite corners of a box that holds both sides of the bone, in millimetres.
pub(crate) const BOUNDS: [Vec3; 2] = [vec3(-64.0, -38.0, -56.0), vec3(64.0, 44.0, 52.0)];

pub(crate) struct Bone<'a> {
    teeth: &'a [Tooth],
    /// The upper border of the mandible's body, as seen from above. `base` is the lower border.
    arch: Vec<Vec2>,
    base: Vec<Vec2>,
    /// The outline of the ramus as seen from the side, as points of z and y.
    ramus: Vec<Vec2>,
}

impl<'a> Bone<'a> {
    pub(crate) fn around(teeth: &'a [Tooth]) -> Self {
        let base = chaikin_smooth(&[
            [0.0, 39.5],
            [9.0, 39.5],
            [19.0, 31.0],
            [27.0, 16.0],
            [34.0, -2.0],
            [39.5, -22.0],
        ]);
        let ramus = chaikin_smooth(&[
            [0.0, -24.0],
            [-20.0, -24.5],
            [-35.0, -23.5],
            [-39.0, -12.0],
            [-40.0, 6.0],
            [-45.0, 26.0],
            [-46.0, 33.0],
            [-39.0, 33.0],
            [-35.0, 22.0],
            [-27.0, 18.0],
            [-19.0, 25.0],
            [-12.0, 37.0],
            [-9.0, 30.0],
            [-10.5, 12.0],
            [-8.0, 0.0],
            [4.0, -9.0],
            [0.0, -24.0],
        ]);
        Self { teeth, arch: arch(), base, ramus }
    }

    pub(crate) fn distance(&self, at: Vec3) -> f32 {
        let chin = ellipsoid(at - vec3(0.0, -26.0, 41.5), vec3(11.5, 6.0, 5.5));
        let bone = smooth_union(smooth_union(self.body(at), self.ramus(at), 7.0), chin, 5.0);
        if bone > 6.0 {
            return bone;
        }
        let sockets = self.teeth.iter().map(|tooth| tooth.socket(at)).fold(f32::INFINITY, f32::min);
        let foramen =
            tapered_capsule(at, (vec3(26.2, -16.0, 22.0), 1.0), (vec3(31.0, -14.5, 21.0), 1.9));
        smooth_intersection(smooth_union(bone, sockets, 1.6), -foramen, 1.2)
    }

    fn body(&self, at: Vec3) -> f32 {
        let (from_arch, back) = polyline(at.xz(), &self.arch);
        let (from_base, _) = polyline(at.xz(), &self.base);
        let bottom = -32.5 + 0.125 * (40.0 - at.z);
        let depth = ((GUM_LINE - at.y) / (GUM_LINE - bottom)).clamp(0.0, 1.0);
        let lower = depth * depth * (3.0 - 2.0 * depth);
        let half_thickness = (3.2 + 3.6 * back) * (1.0 - lower) + (5.8 - 0.9 * back) * lower;
        let wall = from_arch * (1.0 - lower) + from_base * lower - half_thickness;
        smooth_intersection(
            smooth_intersection(wall, at.y - GUM_LINE - 0.8, 2.5),
            bottom - at.y,
            9.0,
        )
    }

    fn ramus(&self, at: Vec3) -> f32 {
        // The ramus is a plate that flares outwards towards the back, and slightly at its top and
        // its angle.
        let middle = 37.0 - 0.27 * at.z + 0.002 * (at.y + 2.0).powi(2)
            - 0.01 * (at.z + 16.0).max(0.0).powi(2);
        let within = polygon(at.zy(), &self.ramus);
        let half_thickness = (3.3 - 0.05 * at.y.max(-6.0)).max(1.3);
        let plate = smooth_intersection((at.x - middle).abs() * 0.96 - half_thickness, within, 3.5);
        let neck =
            tapered_capsule(at, (vec3(44.0, 0.0, -31.0), 2.8), (vec3(50.0, 31.0, -42.0), 3.4));
        let ridge =
            tapered_capsule(at, (vec3(27.0, -16.0, 13.0), 1.0), (vec3(38.0, -2.0, -10.0), 2.2));
        let condyle = ellipsoid(at - vec3(49.5, 35.0, -42.5), vec3(10.0, 4.6, 4.8));
        smooth_union(smooth_union(smooth_union(plate, neck, 4.0), ridge, 4.0), condyle, 5.0)
    }
}
