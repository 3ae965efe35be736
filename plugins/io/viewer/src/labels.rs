//! Lines of text, as cards that face the eye and keep their size on the screen.

use crate::camera::Camera;
use crate::gpu::Drawing;
use crate::layout::{Figure, Layout};
use crate::primitives;
use ab_glyph::{Font, FontRef, ScaleFont, point};
use madake_world::models::Texture;
use nalgebra::{Matrix4, Vector3};
use std::collections::HashMap;
use std::sync::Arc;

const TEXT_HEIGHT: f32 = 20.0;
const PADDING: [f32; 2] = [9.0, 4.0];
/// Cards are drawn for a view this many pixels high, and scaled up for a taller one.
const VIEW_HEIGHT: f64 = 900.0;
/// In front of nearly everything, in the units of [`Camera::view`].
const DEPTH: f64 = 0.01;

#[derive(Default)]
pub(crate) struct Labels {
    cards: HashMap<String, Arc<Figure>>,
}

impl Labels {
    pub(crate) fn draw(&mut self, layout: &Layout, camera: &Camera) -> Vec<Drawing> {
        let (mut before, view) = (std::mem::take(&mut self.cards), camera.view());
        let size = DEPTH * camera.pixel() * (f64::from(camera.size.height) / VIEW_HEIGHT).max(1.0);
        let mut drawings = Vec::new();
        for placed in layout.0.iter().filter(|placed| !placed.item.label.is_empty()) {
            let radius = view.transform_vector(&(Vector3::x() * placed.bounds.radius)).norm();
            let top =
                view.transform_point(&placed.bounds.centre).coords + Vector3::y() * radius * 0.85;
            if top.z < -DEPTH {
                let text = &placed.item.label;
                let make = || before.remove(text).unwrap_or_else(|| primitives::card(paint(text)));
                let figure = self.cards.entry(text.clone()).or_insert_with(make).clone();
                let transform =
                    Matrix4::new_scaling(size).append_translation(&(top * DEPTH / -top.z));
                drawings.push(Drawing { figure, transform, colour: None, is_lit: false });
            }
        }
        drawings
    }
}

/// Light text on a dark lozenge.
fn paint(text: &str) -> Texture {
    let font = FontRef::try_from_slice(epaint_default_fonts::UBUNTU_LIGHT).expect("it is a font");
    let font = font.into_scaled(TEXT_HEIGHT);
    let (mut glyphs, mut right) = (Vec::new(), PADDING[0]);
    for mut glyph in text.chars().map(|character| font.scaled_glyph(character)) {
        glyph.position = point(right, PADDING[1] + font.ascent());
        right += font.h_advance(glyph.id);
        glyphs.extend(font.outline_glyph(glyph));
    }
    let (width, height) = ((right + PADDING[0]) as u32, (TEXT_HEIGHT + 2.0 * PADDING[1]) as u32);
    let radius = height as f32 / 2.0;
    let mut card = image::RgbaImage::from_fn(width, height, |x, y| {
        let into_end = (radius - (x.min(width - 1 - x) as f32 + 0.5)).max(0.0);
        let inside = radius - into_end.hypot(y as f32 + 0.5 - radius) + 0.5;
        image::Rgba([20, 22, 26, (inside.clamp(0.0, 1.0) * 255.0) as u8])
    });
    for glyph in glyphs {
        let corner = glyph.px_bounds().min;
        glyph.draw(|x, y, coverage| {
            if let Some(pixel) =
                card.get_pixel_mut_checked(corner.x as u32 + x, corner.y as u32 + y)
            {
                let ink = (coverage.sqrt() * 255.0) as u8;
                pixel.0[..3].iter_mut().for_each(|channel| *channel = ink.max(*channel));
            }
        });
    }
    Texture { width, height, pixels: card.into_raw().into() }
}
