//! From the scene's pieces to what is drawn of them, with tints and cuts given to their objects.

use crate::figure::Figure;
use crate::lettering;
use crate::wardrobe::{File, Wardrobe};
use madake_kit::has_known_unit;
use madake_module::abi::{RSome, RString};
use madake_world::scene::{Piece, PieceId, Shape, Weights};
use madake_world::{
    Align, Axes, Colour, Motion, Part, PeerId, directory::ObjectId, units::ModelSize,
};
use std::collections::HashMap;
use std::sync::Arc;

pub(crate) const UNTINTED: Colour = [1.0; 4];

pub(crate) enum Look {
    Nothing,
    /// Moved by `offset`, in its own units, scaled, and then turned from its `axes`.
    Solid {
        figure: Arc<Figure>,
        scale: [f64; 3],
        offset: [f64; 3],
        axes: Axes,
    },
    /// Sized to be seen among the rest.
    Placeholder(Arc<Figure>),
    Pin,
    Ruler(Part),
    Cut,
    Tint,
    /// With its reach.
    Viewpoint(f64),
}

impl Look {
    pub(crate) fn figure(&self) -> Option<&Arc<Figure>> {
        match self {
            Self::Solid { figure, .. } | Self::Placeholder(figure) => Some(figure),
            _ => None,
        }
    }
}

/// One part of one object.
pub(crate) struct Item {
    pub(crate) id: PieceId,
    pub(crate) look: Look,
    /// If its shape is a model file that has been read.
    pub(crate) model: Option<ModelSize>,
    pub(crate) colour: Option<Colour>,
    /// It stands in for the colour's own.
    pub(crate) opacity: f32,
    pub(crate) label: RString,
    pub(crate) weights: Weights,
    pub(crate) motion: Motion,
    /// The object that it is attached to.
    pub(crate) anchor: Option<ObjectId>,
    pub(crate) avatar_of: Option<PeerId>,
    pub(super) is_personal: bool,
    pub(super) is_handle: bool,
    /// Its shadow would be that of its whole sheet.
    pub(crate) is_text: bool,
    /// Whether it is attached to a placeholder, or to a model file on which no length can be given.
    pub(super) is_on_unknown_unit: bool,
    /// Whether an end of a ruler is attached to it.
    pub(super) has_ruler: bool,
    /// The item that its motion is relative to. It is itself if that is missing.
    pub(super) parent: Option<usize>,
    /// The item that cuts it.
    pub(super) cut: Option<usize>,
}

impl Item {
    /// Whether it is part of what the session is about, and can be seen.
    pub(crate) fn is_furniture(&self) -> bool {
        self.look.figure().is_some() && !self.is_personal
    }

    fn tint(&mut self, tint: Colour) {
        self.opacity *= tint[3];
        if tint[..3] != UNTINTED[..3] {
            self.colour = Some(tint);
        }
        if tint[3] <= 0.0 {
            (self.look, self.label) = (Look::Nothing, RString::new());
        }
    }
}

/// Whether two snapshots show the same.
pub(crate) fn are_alike(these: &[Piece], those: &[Piece]) -> bool {
    let is_same_shape = |a: Option<&Shape>, b: Option<&Shape>| match (a, b) {
        (Some(Shape::File(a)), Some(Shape::File(b))) => std::ptr::eq(&**a, &**b),
        (Some(Shape::Mesh(a)), Some(Shape::Mesh(b))) => std::ptr::eq(&**a, &**b),
        (Some(Shape::Cuboid(a)), Some(Shape::Cuboid(b))) => a == b,
        (Some(Shape::Sphere(a)), Some(Shape::Sphere(b))) => a == b,
        (Some(Shape::Viewpoint(a)), Some(Shape::Viewpoint(b))) => a == b,
        (Some(Shape::Text(a, c, e)), Some(Shape::Text(b, d, f))) => (a, c, e) == (b, d, f),
        (Some(Shape::Cylinder(a, c)), Some(Shape::Cylinder(b, d))) => (a, c) == (b, d),
        (Some(Shape::Ruler(a)), Some(Shape::Ruler(b))) => a == b,
        _ => a.map(std::mem::discriminant) == b.map(std::mem::discriminant),
    };
    let rest = |it: &Piece| {
        (it.id(), it.colour, it.motion, it.weights, it.anchor, it.avatar_of, it.is_handle)
    };
    let is_same = |(a, b): (&Piece, &Piece)| {
        rest(a) == rest(b)
            && a.label == b.label
            && is_same_shape(a.shape.as_ref().into(), b.shape.as_ref().into())
    };
    these.len() == those.len() && these.iter().zip(those).all(is_same)
}

pub(super) fn dress(pieces: &[Piece], wardrobe: &mut Wardrobe) -> Vec<Item> {
    let index_of = |id| pieces.binary_search_by_key(&id, Piece::id).ok();
    let item = |(index, piece): (usize, &Piece)| {
        let anchor = piece.anchor.into_option();
        let body = (piece.part != Part::BODY).then_some(PieceId { part: Part::BODY, ..piece.id() });
        let (look, label) = look(piece, wardrobe);
        let model = match (&piece.shape, &look) {
            (RSome(Shape::File(file)), Look::Solid { figure, .. }) => {
                Some(file.size(&figure.model))
            }
            _ => None,
        };
        Item {
            id: piece.id(),
            look,
            model,
            colour: piece.colour.into(),
            opacity: piece.colour.map_or(1.0, |[.., opacity]| opacity),
            label,
            weights: piece.weights,
            motion: piece.motion,
            anchor: anchor.map(|it| it.object),
            avatar_of: piece.avatar_of.into(),
            is_personal: piece.is_personal,
            is_handle: piece.is_handle,
            is_text: matches!(piece.shape, RSome(Shape::Text(..))),
            is_on_unknown_unit: false,
            has_ruler: false,
            parent: anchor.or(body).map(|id| index_of(id).unwrap_or(index)),
            cut: None,
        }
    };
    let mut items = Vec::from_iter(pieces.iter().enumerate().map(item));
    wardrobe.tidy();
    for (index, piece) in pieces.iter().enumerate() {
        let Some(anchor) = piece.anchor.into_option().and_then(index_of) else { continue };
        items[index].is_on_unknown_unit = matches!(pieces[anchor].shape, RSome(Shape::Placeholder));
        if let RSome(Shape::File(file)) = &pieces[anchor].shape {
            let is_known = items[anchor].model.map_or(file.is_unit_stated, has_known_unit);
            items[index].is_on_unknown_unit = !is_known;
            let body = index_of(PieceId { part: Part::BODY, ..piece.id() });
            items[anchor].has_ruler |=
                body.is_some_and(|it| matches!(items[it].look, Look::Ruler(_)));
        }
    }

    // Of two marks on one object, the last wins, for everyone alike.
    let (mut cuts, mut tints) = (HashMap::new(), HashMap::new());
    for (index, item) in items.iter().enumerate() {
        match item.look {
            Look::Cut => _ = cuts.insert(item.anchor, index),
            Look::Tint => tints.extend(item.anchor.zip(item.colour)),
            _ => {}
        }
    }
    for item in items.iter_mut().filter(|item| item.is_furniture()) {
        item.cut = cuts.get(&Some(item.id.object)).or(cuts.get(&None)).copied();
        tints.get(&item.id.object).into_iter().for_each(|tint| item.tint(*tint));
    }
    items
}

fn look(piece: &Piece, wardrobe: &mut Wardrobe) -> (Look, RString) {
    let scaled = |figure: &Arc<Figure>, size: [f32; 3]| Look::Solid {
        figure: figure.clone(),
        scale: size.map(f64::from),
        offset: [0.0; 3],
        axes: Axes::YUp,
    };
    let placeholder = |wardrobe: &Wardrobe| Look::Placeholder(wardrobe.primitives.frame.clone());
    let look = match piece.shape.as_ref().into_option() {
        None => Look::Nothing,
        // It would not be where its participant is.
        Some(Shape::Placeholder) if piece.avatar_of.is_some() => {
            return (Look::Nothing, RString::new());
        }
        Some(Shape::Placeholder) => placeholder(wardrobe),
        Some(Shape::Cuboid(size)) => scaled(&wardrobe.primitives.cube, *size),
        Some(Shape::Sphere(radius)) => scaled(&wardrobe.primitives.sphere, [*radius; 3]),
        Some(&Shape::Cylinder(radius, length)) => {
            scaled(&wardrobe.primitives.cylinder, [radius, length, radius])
        }
        Some(Shape::Mesh(mesh)) => scaled(&wardrobe.mesh(mesh), [1.0; 3]),
        Some(Shape::File(file)) => match wardrobe.file(file) {
            File::Read(figure) => {
                let offset = if file.centred { [0.0; 3] } else { figure.model.centre() };
                Look::Solid { figure, scale: [file.scale; 3], offset, axes: file.axes }
            }
            File::Reading => {
                return (placeholder(wardrobe), format!("{} (loading)", file.path).into());
            }
            File::Unreadable => {
                return (placeholder(wardrobe), format!("{} (unreadable)", file.path).into());
            }
        },
        Some(Shape::Pin) => Look::Pin,
        Some(Shape::Ruler(to)) => Look::Ruler(*to),
        Some(Shape::Cut) => Look::Cut,
        Some(Shape::Tint) => Look::Tint,
        Some(Shape::Text(text, height, align)) => {
            let (figure, [across, down]) = wardrobe.text(text);
            let shift = match align {
                Align::Left => 0.5,
                Align::Centre => 0.0,
                Align::Right => -0.5,
            };
            let (scale, offset) = (
                [f64::from(*height / lettering::HEIGHT); 3],
                [shift * (across - 2.0 * f64::from(lettering::MARGIN)), -down / 2.0, 0.0],
            );
            Look::Solid { figure, scale, offset, axes: Axes::YUp }
        }
        Some(Shape::Viewpoint(radius)) => Look::Viewpoint((*radius).into()),
    };
    (look, piece.label.clone())
}
