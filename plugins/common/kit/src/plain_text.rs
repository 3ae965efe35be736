//! Keeps other people's text from acting on whatever shows it.

/// Whether a character could drive a terminal, start a line that seems to be somebody else's, or
/// reverse the text around it.
pub fn is_control(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}
