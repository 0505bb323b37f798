//! Messages and codes as clauses of plain words, so that a rule can ask what is said in one breath.

use super::rules::OTHER_SUBJECTS;
use super::text;

/// A provider says what is wrong first. What comes later is advice, a trace or the request.
const MAX_LENGTH: usize = 400;
/// Bounds the work for a body that lists thousands of errors.
const MAX_CLAUSES: usize = 32;

/// Adds at most `most` clauses of `message`. Each has a space before and after every word, and lacks
/// whatever stood in quotes, which may be the request's own text.
pub fn add_clauses(clauses: &mut Vec<String>, message: &str, most: usize) {
    // A web page says all kinds of things.
    if message.starts_with('<') {
        return;
    }
    let full = MAX_CLAUSES.min(clauses.len().saturating_add(most));
    let bytes = message.as_bytes();
    let (mut clause, mut quote) = (String::from(" "), None);
    for index in 0..=bytes.len().min(MAX_LENGTH) {
        if clauses.len() >= full {
            return;
        }
        let is_word = |at: usize| bytes.get(at).is_some_and(u8::is_ascii_alphanumeric);
        let is_in_word = is_word(index.wrapping_sub(1)) && is_word(index + 1);
        let byte = bytes.get(index).copied().filter(|_| index < MAX_LENGTH);
        match byte {
            // An apostrophe is no quote, and the point in `1.5` ends nothing.
            Some(b'\'' | b'.') if is_in_word => {}
            Some(_) if quote.is_some() => quote = quote.filter(|_| byte != quote),
            Some(b'"' | b'\'' | b'`') => quote = byte,
            // A URL is passed over like a quotation.
            Some(b'/') if bytes.get(index + 1) == Some(&b'/') => quote = Some(b' '),
            None | Some(b'.' | b',' | b';' | b':' | b'!' | b'\n' | b'{') => {
                clause.push(' ');
                let is_relevant = !text::matches(OTHER_SUBJECTS, &clause);
                let ended = std::mem::replace(&mut clause, " ".into());
                clauses.push(if is_relevant { ended } else { String::new() });
            }
            Some(byte) if byte.is_ascii_alphanumeric() => clause.push(char::from(byte & 0x7f)),
            Some(_) if clause.ends_with(' ') => {}
            Some(_) => clause.push(' '),
        }
    }
}
