//! Joins Arabic letters for a browser, which draws egui's text one character at a time.

use ar_reshaper::{ArabicReshaper, ReshaperConfig};

const ZERO_WIDTH_JOINER: &str = "\u{200d}";

/// Replaces Arabic letters by their presentation forms, which join up though they are drawn one at a time.
pub(super) fn join_letters(text: &str) -> String {
    let reshaper =
        ArabicReshaper::new(ReshaperConfig { delete_harakat: false, ..ReshaperConfig::default() });
    // The reshaper overflows if a vowel mark comes first, so it is given a space to begin with.
    let reshape = |piece: &str| reshaper.reshape(format!(" {piece}")).split_off(1);
    // It would also drop each joiner, which emoji need, and then panic at a ligature after that.
    Vec::from_iter(text.split(ZERO_WIDTH_JOINER).map(reshape)).join(ZERO_WIDTH_JOINER)
}

#[cfg(test)]
mod tests {
    use super::*;

    const LAM_ALEF: &str = "\u{644}\u{627}";
    const DOCTOR: &str = "\u{1f469}\u{200d}\u{2695}\u{fe0f}";
    const FATHA: &str = "\u{64e}";

    #[test]
    fn joiners_and_a_leading_vowel_mark_are_kept() {
        assert_eq!(join_letters(&format!("{DOCTOR} {LAM_ALEF}")), format!("{DOCTOR} \u{fefb}"));
        for text in [ZERO_WIDTH_JOINER, FATHA] {
            assert_eq!(join_letters(text), text);
        }
    }

    #[test]
    fn damaged_text_is_joined_and_never_vanishes() {
        let samples = [format!("{DOCTOR} {LAM_ALEF}{FATHA} 12"), "الله الفك السفلي".to_owned()];
        madake_fuzz::text(&samples, 1000, |text| {
            assert!(text.is_ascii() || !join_letters(text).is_empty());
            !text.contains(char::REPLACEMENT_CHARACTER)
        });
    }
}
