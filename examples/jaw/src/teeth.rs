//! The signed distance fields of the eight teeth on one side of the mandible.

use crate::sdf::{chaikin_smooth, ellipsoid, smooth_intersection, smooth_union, tapered_capsule};
use fast_surface_nets::glam::{Vec2, Vec3, Vec3Swizzles, vec3};

/// The Y coordinate of the teeth's necks, in millimetres.
pub(crate) const GUM_LINE: f32 = -3.0;

#[derive(Clone, Copy)]
enum ToothKind {
    Incisor,
    Canine,
    Premolar,
    Molar,
}

/// The teeth from the midline backwards: each tooth's kind, and its crown's width along the arch,
/// height and thickness in millimetres.
const ROW: [(ToothKind, [f32; 3]); 8] = [
    (ToothKind::Incisor, [5.4, 9.4, 5.8]),
    (ToothKind::Incisor, [5.9, 9.4, 6.2]),
    (ToothKind::Canine, [6.9, 10.4, 7.4]),
    (ToothKind::Premolar, [7.0, 8.4, 7.8]),
    (ToothKind::Premolar, [7.2, 8.0, 8.3]),
    (ToothKind::Molar, [11.0, 7.8, 10.4]),
    (ToothKind::Molar, [10.5, 7.6, 10.1]),
    (ToothKind::Molar, [9.6, 7.4, 9.5]),
];

/// The dental arch as seen from above, as points of x and z.
pub(crate) fn arch() -> Vec<Vec2> {
    chaikin_smooth(&[
        [0.0, 39.0],
        [8.0, 39.0],
        [16.5, 31.5],
        [21.5, 18.0],
        [26.5, 0.0],
        [31.0, -18.0],
    ])
}

pub(crate) struct Tooth {
    kind: ToothKind,
    size: Vec3,
    pub(crate) neck: Vec3,
    /// The unit vector along the dental arch at this tooth. `outward` is perpendicular to the arch.
    along: Vec3,
    pub(crate) outward: Vec3,
}

/// Places the teeth of one side next to each other along the dental arch.
pub(crate) fn row() -> Vec<Tooth> {
    let arch = arch();
    let mut covered = 0.0;
    let point_at = |mut length: f32| {
        for &[from, to] in arch.array_windows() {
            if length <= from.distance(to) {
                return from.move_towards(to, length);
            }
            length -= from.distance(to);
        }
        arch[arch.len() - 1]
    };
    let place = |(kind, size): (ToothKind, [f32; 3])| {
        let [from, to] = [covered, covered + size[0]]
            .map(point_at)
            .map(|point| vec3(point.x, GUM_LINE, point.y));
        covered += size[0];
        let along = (to - from).normalize();
        Tooth {
            kind,
            size: size.into(),
            neck: from.midpoint(to),
            along,
            outward: along.cross(Vec3::Y),
        }
    };
    ROW.map(place).into()
}

impl Tooth {
    pub(crate) fn bounds(&self) -> [Vec3; 2] {
        let reach = self.size.xz().length() / 2.0 + 1.0;
        [self.neck - vec3(reach, 5.0, reach), self.neck + vec3(reach, self.size.y + 2.0, reach)]
    }

    pub(crate) fn radius(&self) -> f32 {
        self.size.xz().element_sum() / 4.0
    }

    /// The relative height of `at` on the crown, from 0 at the tooth's neck to 1 at its tip.
    pub(crate) fn height_of(&self, at: Vec3) -> f32 {
        ((at.y - self.neck.y) / self.size.y).clamp(0.0, 1.0)
    }

    pub(crate) fn distance(&self, at: Vec3) -> f32 {
        let offset = at - self.neck;
        let rise = self.height_of(at);
        let at = vec3(offset.dot(self.along), offset.y, offset.dot(self.outward));
        let half = self.size.xz() / 2.0;
        let tall = self.size.y;
        let belly = (rise * 2.6).sin();
        // The distance to a vertical column with a superelliptic section, which gets squarer as
        // `power` grows.
        let column = |radii: Vec2, lean: f32, power: f32| {
            let scaled = ((at.xz() - Vec2::Y * lean) / radii).abs().powf(power);
            (scaled.element_sum().powf(1.0 / power) - 1.0) * radii.min_element()
        };
        let cusp = |x: f32, z: f32, height: f32, radii: Vec3| {
            ellipsoid(at - vec3(x, height - radii.y, z), radii)
        };
        let crown = match self.kind {
            ToothKind::Incisor => {
                let radii =
                    half * Vec2::new(0.66 + 0.35 * rise.sqrt(), 0.92 - 0.68 * rise * rise.sqrt());
                smooth_intersection(column(radii, 1.2 * rise, 2.0 + rise), at.y - tall, 1.2)
            }
            ToothKind::Canine => {
                let radii = half * Vec2::new(0.7 + 0.31 * belly, 0.92 - 0.58 * rise * rise);
                smooth_intersection(
                    column(radii, 0.9 * rise, 2.2),
                    at.y - tall + 0.6 * at.x.hypot(0.8) - 0.6,
                    1.5,
                )
            }
            ToothKind::Premolar => {
                let body = smooth_intersection(
                    column(half * (0.72 + 0.29 * belly), 0.0, 2.2),
                    at.y - tall + 2.4,
                    2.0,
                );
                let outer = cusp(0.0, 1.3, tall + 0.2, vec3(2.4, 3.6, 1.9));
                smooth_union(
                    body,
                    smooth_union(outer, cusp(0.0, -1.8, tall - 1.0, vec3(2.0, 2.4, 1.5)), 0.5),
                    1.2,
                )
            }
            ToothKind::Molar => {
                let body = smooth_intersection(
                    column(half * (0.8 + 0.2 * belly), 0.0, 3.0),
                    at.y - tall + 2.0,
                    2.2,
                );
                let corner =
                    |x: f32, z: f32| cusp(half.x * x, half.y * z, tall, vec3(2.4, 2.8, 2.1));
                let cusps = [
                    corner(-0.42, 0.44),
                    corner(0.42, 0.4),
                    corner(-0.44, -0.44),
                    corner(0.4, -0.44),
                ];
                smooth_union(body, cusps.into_iter().fold(f32::INFINITY, f32::min), 1.0)
            }
        };
        smooth_intersection(crown, -at.y - 4.0, 1.0)
    }

    /// The distance to the bulge of bone over this tooth's root.
    pub(crate) fn socket(&self, at: Vec3) -> f32 {
        let tip = self.neck - Vec3::Y * 14.0 + self.outward * 0.4;
        smooth_intersection(
            tapered_capsule(at, (self.neck - Vec3::Y, self.radius() + 0.9), (tip, 2.0)),
            at.y - GUM_LINE,
            1.5,
        )
    }
}
