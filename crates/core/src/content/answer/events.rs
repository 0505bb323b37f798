//! Finds the events in a stream's text, from either end, so that its middle need not be read.

use crate::classify::text;

#[derive(Clone, Copy, PartialEq)]
pub enum Framing {
    /// One JSON value.
    Document,
    /// Server-sent events, or a JSON value that begins each line.
    Lines,
    /// Amazon's binary frames, whose headers and payloads can be read as text.
    Frames,
}

#[derive(Clone, Copy)]
pub struct Event<'a> {
    /// What a frame's header calls it. Empty for a line.
    pub name: &'a str,
    /// The stream itself labels it as an error.
    pub is_error: bool,
    pub payload: &'a str,
    /// Only its JSON says where it ends, so the payload runs on to the end of the text.
    pub is_open_ended: bool,
    /// The text ends before its first line does.
    pub is_last: bool,
}

impl Framing {
    pub fn events(self, text: &str) -> impl DoubleEndedIterator<Item = Event<'_>> {
        let separator = if self == Self::Frames { b':' } else { b'\n' };
        let starts =
            (0..text.len()).filter(move |&at| at == 0 || text.as_bytes()[at - 1] == separator);
        starts.filter_map(move |at| match text.split_at_checked(at)? {
            (_, rest) if self == Self::Frames => frame(rest),
            (before, rest) => line(before, rest),
        })
    }
}

fn line<'a>(before: &str, rest: &'a str) -> Option<Event<'a>> {
    let (line, after) = text::take_while(rest, |&byte| byte != b'\n');
    let event = Event {
        name: "",
        is_error: false,
        payload: line,
        is_open_ended: false,
        is_last: after.is_empty(),
    };
    let (field, value) = text::take_while(line, |&byte| byte != b':');
    let payload = value.get(1..).unwrap_or("").trim_ascii();
    match field.trim_ascii_end() {
        "data" if !payload.is_empty() => {
            let previous = before.trim_ascii_end();
            let is_error = text::matches("*event: error|*event:error", previous);
            Some(Event { payload, is_error, ..event })
        }
        // llama.cpp has used a field of this name.
        "error" => Some(Event { payload, is_error: true, ..event }),
        // Gemini prints an error, or each element of an array, over many lines.
        start if text::matches("{*|[{*|,{*", start) => Some(Event {
            payload: rest.trim_start_matches(['[', ',']),
            is_open_ended: true,
            ..event
        }),
        "" | "data" | "event" | "id" | "retry" => None,
        inner if text::matches(" *|\t*|}*|]|,", inner) => None,
        // A chunk may end inside the name of a field.
        part if event.is_last && ["data", "event"].iter().any(|it| it.starts_with(part)) => None,
        _ => Some(event),
    }
}

/// A header's name is followed by its type, 7, and two bytes of length. JSON has no such bytes.
fn frame(rest: &str) -> Option<Event<'_>> {
    let normal = rest.strip_prefix("event-type\x07\0");
    let error =
        || rest.strip_prefix("exception-type\x07\0").or(rest.strip_prefix("error-code\x07\0"));
    let (length, value) = normal.or_else(error)?.split_at_checked(1)?;
    let (name, after) = value.split_at_checked(length.as_bytes()[0].into())?;
    let (_, payload) = text::take_while(after, |&byte| byte != b'{');
    Some(Event { name, is_error: normal.is_none(), payload, is_open_ended: true, is_last: false })
}
