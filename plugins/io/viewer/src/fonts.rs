//! Gives egui the system's fonts, and puts right-to-left text in the order that egui needs.

#[cfg(any(target_family = "wasm", test))]
mod arabic;
#[cfg(target_family = "wasm")]
pub(crate) mod canvas;

use egui::epaint::TextOptions;
use egui::epaint::text::Fonts;
use std::borrow::Cow;
use unicode_bidi::{BidiClass, Level, ParagraphBidiInfo, bidi_class};

/// Whether egui shapes a word of any script. In a browser it has no fonts to do that with, and gets
/// each letter from the browser by itself.
const SHAPES_WORDS: bool = cfg!(not(target_family = "wasm"));
const MIRRORED_PAIRS: [[char; 2]; 5] = [['(', ')'], ['[', ']'], ['{', '}'], ['<', '>'], ['«', '»']];

/// Looks for a font among the system's. They are listed only when a character first needs that.
#[cfg(not(target_family = "wasm"))]
fn system_fonts() -> std::sync::Arc<dyn egui::FontProvider> {
    use egui::{FontProvider, epaint::text::FallbackRequest};
    use egui_system_font_provider::SystemFontProvider;
    static PROVIDER: std::sync::LazyLock<SystemFontProvider> =
        std::sync::LazyLock::new(SystemFontProvider::new);
    std::sync::Arc::new(|request: &FallbackRequest<'_>| PROVIDER.font_for(request))
}

pub(crate) fn install(context: &egui::Context) {
    #[cfg(not(target_family = "wasm"))]
    context.add_font_provider(system_fonts());
    #[cfg(target_family = "wasm")]
    for rasterizer in canvas::glyph_rasterizers() {
        context.add_glyph_rasterizer(rasterizer);
    }
}

/// Fonts for text that is drawn apart from the GUI.
pub(crate) fn standalone() -> Fonts {
    let fonts = Fonts::new(TextOptions::default(), Default::default());
    #[cfg(not(target_family = "wasm"))]
    let fonts = fonts.with_font_providers(vec![system_fonts()]);
    fonts
}

/// Orders a user's text for egui. Its first letter decides its direction.
pub(crate) fn visual_order(text: &str) -> Cow<'_, str> {
    reorder(text, None)
}

/// Orders one of our sentences, which may have a user's text in it, for egui.
pub(crate) fn sentence_order(text: &str) -> Cow<'_, str> {
    reorder(text, Some(Level::ltr()))
}

/// egui lays out words from left to right, and its shaper reverses only the letters within a word. So
/// this applies the Unicode bidirectional algorithm to whole words.
fn reorder(text: &str, direction: Option<Level>) -> Cow<'_, str> {
    if text.is_ascii() {
        return text.into();
    }
    #[cfg(target_family = "wasm")]
    let text = &arabic::join_letters(text);
    let bidi = ParagraphBidiInfo::new(text, direction);
    let (levels, runs) = bidi.visual_runs(0..text.len());
    let mut ordered = String::new();
    for run in runs {
        let mut letters = Vec::from_iter(text[run.clone()].chars());
        if levels[run.start].is_rtl() {
            ordered.extend(
                letters
                    .chunk_by(|one, next| stay_together(*one, *next))
                    .rev()
                    .flatten()
                    .copied()
                    .map(mirrored),
            );
        } else {
            // The shaper reverses these too, though they are written from left to right.
            let is_reversed =
                |letter: &char| SHAPES_WORDS && matches!(letter, '٠'..='٩' | '۰'..='۹');
            for digits in letters.chunk_by_mut(|one, next| is_reversed(one) && is_reversed(next)) {
                digits.reverse();
            }
            ordered.extend(letters);
        }
    }
    ordered.into()
}

fn stay_together(one: char, next: char) -> bool {
    use BidiClass::{AL, BN, NSM, R};
    let is_in_word = |letter| matches!(bidi_class(letter), R | AL | NSM | BN);
    let is_joined = matches!(bidi_class(next), NSM | BN)
        || one == '\u{200d}'
        || matches!(next, '\u{1f3fb}'..='\u{1f3ff}');
    is_joined || SHAPES_WORDS && is_in_word(one) && is_in_word(next)
}

fn mirrored(letter: char) -> char {
    let pair = MIRRORED_PAIRS.into_iter().find(|pair| pair.contains(&letter));
    pair.map_or(letter, |[opening, closing]| if letter == opening { closing } else { opening })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn right_to_left_words_change_places_and_numbers_stay() {
        let [one, two] = ["אב", "גד"];
        assert_eq!(visual_order(&format!("{one} ({two}) 12")), format!("12 ({two}) {one}"));
        assert_eq!(sentence_order(&format!("{one} {two} is here")), format!("{two} {one} is here"));
        assert_eq!(visual_order("下顎 é 5 mm"), "下顎 é 5 mm");
    }

    #[test]
    fn damaged_text_keeps_all_its_letters_in_either_direction() {
        let samples = [
            "אב (גד) 12,5% «é»\n下顎",
            "الفك\u{64e} ١٢٫٥ [mm]\u{200d}\t\u{1f44d}\u{1f3fd}",
            "a\u{202e}b\u{202c} \u{2067}אב\u{2069} \u{2068}ג\u{2029}\u{202a}€1",
        ];
        madake_fuzz::text(&samples, 3000, |text| {
            for ordered in [visual_order(text), sentence_order(text)] {
                assert_eq!(ordered.chars().count(), text.chars().count());
            }
            !text.contains(char::REPLACEMENT_CHARACTER)
        });
    }
}
