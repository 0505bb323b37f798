//! What the body of a 200 shows: output, an error in its place, or an end that came too soon.
//!
//! Only the opening and the closing of a body are read. Whatever is not recognised is let through.

mod events;
mod forms;

use super::json::{self, Place};
use super::usage::last_wrapped_event;
use crate::classify::{BROKEN_ANSWER, FAILED_QUERY, text};
use crate::wire::Wire;
use events::{Event, Framing};
use forms::*;

/// The classifier needs no more of an error.
const LONGEST_ERROR: usize = 64 * 1024;

/// The sort of answer that a request expects.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Wire)]
pub enum Form {
    /// Any body may be the data that was asked for.
    #[default]
    Data,
    Model,
    Graphql,
}

#[derive(Clone, Debug, Wire)]
pub struct Excerpt {
    pub form: Form,
    pub content_type: String,
    /// How the body opens or, once it has ended, its two ends.
    pub text: String,
    pub has_ended: bool,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub enum Showing {
    /// Nothing yet, and this text need not be shown again.
    Nothing,
    /// Nothing yet, but the text ends in the middle of something.
    Fragment,
    /// The answer has begun, and may yet fail.
    Output,
    /// It is whole, or of no known form, so there is no more to find out.
    Whole,
    /// `error` is evidence for the classifier, one `field: value` per line.
    Failure { error: String },
    /// A model's stream has ended with neither a finish nor its closing marker.
    CutShort,
}

/// What a value says of the event that it is in. The greatest decides.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
enum Meaning {
    #[default]
    Unknown,
    /// Part of a known form, which tells its reader nothing yet.
    Quiet,
    /// A failure, unless it is only a remark beside a whole answer.
    Error,
    Output,
    Finish,
    Failure,
}

impl Form {
    pub(super) fn of(path: &str, body: &str, model: &str, has_prompt: bool) -> Self {
        let is_named = |paths| text::matches(paths, path);
        let is_chat = || body.contains("\"messages\"");
        let query = || {
            let after_key =
                body.strip_prefix('{')?.trim_ascii_start().strip_prefix("\"query\":")?;
            after_key.trim_ascii_start().strip_prefix('"')
        };
        let asks_model = has_prompt && !model.is_empty() && (is_named(MODEL_PATHS) || is_chat());
        if asks_model || is_named(CHAT_PATHS) {
            Self::Model
        } else if is_named(GRAPHQL_PATHS)
            || query().is_some_and(|it| text::matches(GRAPHQL_QUERIES, it))
        {
            Self::Graphql
        } else {
            Self::Data
        }
    }
}

pub fn read_answer(&Excerpt { form, ref content_type, ref text, has_ended }: &Excerpt) -> Showing {
    let start = text.trim_ascii_start();
    match (form, text::look_up(FRAMINGS, content_type)) {
        (_, Some(Framing::Document)) if start.is_empty() && !has_ended => Showing::Nothing,
        (Form::Graphql, Some(Framing::Document)) => read_graphql(start, has_ended),
        // OpenRouter sends spaces while the model works.
        (Form::Model, Some(Framing::Document)) if start.is_empty() && !text.is_empty() => {
            Showing::CutShort
        }
        // Gemini streams an array unless it is asked for events. Its reader can see if it is cut.
        (Form::Model, Some(Framing::Document)) if has_ended && start.starts_with("[{") => {
            Some(read_closing(Framing::Lines, start))
                .filter(|it| *it != Showing::CutShort)
                .unwrap_or(Showing::Whole)
        }
        (Form::Model, Some(Framing::Document)) => read_document(start, has_ended),
        (Form::Model, Some(framing)) if has_ended => read_closing(framing, text),
        (Form::Model, Some(framing)) => read_opening(framing, text),
        _ => Showing::Whole,
    }
}

/// A query has failed if it has errors and no `data`, or `null` for that. An answer with any field
/// that GraphQL's lack is some other API's.
fn read_graphql(text: &str, has_ended: bool) -> Showing {
    let (mut has_data, mut has_errors) = (false, false);
    let extent = json::leaves(text, &mut |place, value| {
        has_data |= match place.root {
            "data" => place.key != "data" || place.within == "data",
            root => root != "errors" && root != "extensions",
        };
        has_errors |= place.root == "errors" && !value.is_empty();
    });
    match extent {
        json::Extent::Whole if has_errors && !has_data => failure(FAILED_QUERY, text),
        json::Extent::Cut if !has_data && !has_ended => Showing::Fragment,
        _ => Showing::Whole,
    }
}

fn read_document(text: &str, has_ended: bool) -> Showing {
    // Most have nothing to find, and may be long.
    if has_ended && !text.contains("\"error\"") {
        return Showing::Whole;
    }
    let reading = Reading::of(text, &[EVENTS, DOCUMENTS]);
    let may_go_on = reading.extent == json::Extent::Cut && !has_ended;
    match reading.meaning {
        Meaning::Failure if !may_go_on => failure(BROKEN_ANSWER, text),
        Meaning::Error if reading.extent == json::Extent::Whole => failure(BROKEN_ANSWER, text),
        Meaning::Output | Meaning::Finish if may_go_on => Showing::Output,
        _ if may_go_on => Showing::Fragment,
        _ => Showing::Whole,
    }
}

fn read_opening(framing: Framing, text: &str) -> Showing {
    for event in framing.events(text) {
        match event.meaning() {
            None => return Showing::Fragment,
            Some(Meaning::Quiet) => {}
            Some(Meaning::Failure) => return event.failure(),
            Some(_) => return Showing::Output,
        }
    }
    let is_between_events = text.ends_with("\n\n") || text.ends_with("\n\r\n");
    if is_between_events { Showing::Nothing } else { Showing::Fragment }
}

/// Some send their closing marker after an error too, so this reads back as far as the last output.
fn read_closing(framing: Framing, text: &str) -> Showing {
    let (mut has_finished, mut has_output) = (false, false);
    for event in framing.events(text).rev() {
        match event.meaning() {
            Some(Meaning::Failure) => return event.failure(),
            Some(Meaning::Finish) => has_finished = true,
            Some(Meaning::Output) => has_output = true,
            // It may be the closing marker of a form that is not in the table.
            Some(Meaning::Unknown) if !has_output => return Showing::Whole,
            _ => {}
        }
        if has_finished && has_output {
            break;
        }
    }
    if has_finished { Showing::Whole } else { Showing::CutShort }
}

fn failure(code: &str, body: &str) -> Showing {
    let body = body[..body.floor_char_boundary(LONGEST_ERROR)].replace('\n', " ");
    Showing::Failure { error: ["code: ", code, "\nmessage: ", &body].concat() }
}

impl Event<'_> {
    /// `None` if the text ends inside it.
    fn meaning(&self) -> Option<Meaning> {
        if self.payload == CLOSING_MARKER {
            return Some(Meaning::Finish);
        }
        let mut reading = Reading::of(self.payload, &[EVENTS]);
        let is_cut = match reading.extent {
            json::Extent::Whole => false,
            json::Extent::Cut if self.is_open_ended => true,
            _ => {
                self.is_last
                    && (self.payload.starts_with('{') || CLOSING_MARKER.starts_with(self.payload))
            }
        };
        if is_cut {
            return None;
        }
        // The part of it that cannot be read may hold the finish.
        if reading.extent != json::Extent::Whole && reading.meaning == Meaning::Output {
            reading.meaning = Meaning::Unknown;
        }
        if self.name == "chunk" {
            let (own, _) = text::take_while(self.payload, |&byte| byte != b'}');
            reading = Reading::of(&last_wrapped_event(own).unwrap_or_default(), &[EVENTS]);
        } else if let Some(&(.., meaning)) = EVENTS.iter().find(|row| row.0 == self.name) {
            reading.meaning = meaning;
        }
        Some(if self.is_error || reading.has_error { Meaning::Failure } else { reading.meaning })
    }

    fn failure(&self) -> Showing {
        failure(&[BROKEN_ANSWER, "\ntype: ", self.name].concat(), self.payload)
    }
}

/// What the rows say of one JSON value.
struct Reading {
    meaning: Meaning,
    has_error: bool,
    extent: json::Extent,
}

impl Reading {
    fn of(json: &str, tables: &[&[Row]]) -> Self {
        let (mut greatest, mut has_error) = (Meaning::Unknown, false);
        let extent = json::leaves(json, &mut |Place { root, key, .. }, value| {
            let mut rows = tables.iter().flat_map(|it| it.iter()).filter(|row| row.0 == root);
            let meaning = match value {
                "" if root == "choices" && key != root => Meaning::Quiet,
                "" => Meaning::Unknown,
                _ => rows
                    .find(|row| text::matches(row.1, key) && text::matches(row.2, value))
                    .map_or(Meaning::Unknown, |row| row.3),
            };
            has_error |= meaning == Meaning::Error;
            if meaning > greatest {
                greatest = meaning;
            }
        });
        Self { meaning: greatest, has_error, extent }
    }
}
