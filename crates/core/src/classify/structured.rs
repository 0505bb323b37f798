//! The IETF `RateLimit` and `RateLimit-Policy` fields, which are RFC 9651 structured fields.

use super::limits::{MAX_LIMITS, hash};
use super::{Unit, text};
use sfv::visitor::{
    BareItemVisitor, DictionaryVisitor, EntryVisitor, Ignored, InnerListVisitor, ItemVisitor,
    ListVisitor, ParameterVisitor,
};
use sfv::{BareItemFromInput, KeyRef, Parser};

const UNITS: &[(&str, Unit)] = &[
    ("request|requests", Unit::Requests),
    ("concurrent-requests", Unit::InFlight),
    ("*tokens", Unit::Tokens),
];

/// One policy, or the state of one. Times are in seconds.
#[derive(Clone, Copy)]
pub struct Member {
    /// The hash of its name. Zero in the drafts whose policies have none.
    pub name: u32,
    /// `None` for a unit that no call is measured in, such as bytes.
    pub unit: Option<Unit>,
    pub limit: Option<f64>,
    pub remaining: Option<f64>,
    pub reset: Option<f64>,
    pub window: Option<f64>,
}

/// The members of a field in any draft's syntax. A malformed field has none.
pub fn parse(field: &str) -> Vec<Member> {
    let mut members = Members(Vec::new());
    if Parser::new(field).parse_list_with_visitor(&mut members).is_ok() {
        return members.0;
    }
    let mut only = Member::EMPTY;
    match Parser::new(field).parse_dictionary_with_visitor(&mut only) {
        Ok(()) => vec![only],
        Err(_) => Vec::new(),
    }
}

impl Member {
    const EMPTY: Self = Self {
        name: 0,
        unit: Some(Unit::Requests),
        limit: None,
        remaining: None,
        reset: None,
        window: None,
    };

    /// The empty key stands for the item itself: a policy's name or, in early drafts, its limit.
    fn set(&mut self, key: &str, value: &BareItemFromInput) {
        let word =
            value.as_string().map(|it| it.as_str()).or(value.as_token().map(|it| it.as_str()));
        let thousandths = value.as_decimal().map(|it| i64::from(it.as_integer_scaled_1000()));
        let number = value.as_integer().map(|it| i64::from(it) as f64);
        let number = number.or(thousandths.map(|it| it as f64 / 1000.0)).filter(|&it| it >= 0.0);
        match (key, word) {
            ("", Some(name)) => self.name = hash(0, name),
            ("qu", Some(unit)) => self.unit = text::look_up(UNITS, unit),
            ("" | "q" | "limit", _) => self.limit = number,
            ("r" | "remaining", _) => self.remaining = number,
            ("t" | "reset", _) => self.reset = number,
            ("w", _) => self.window = number,
            _ => {}
        }
    }
}

struct Members(Vec<Member>);

/// Where the next value goes.
struct Slot<'a, 'de> {
    member: &'a mut Member,
    key: &'de str,
}

impl<'de> ListVisitor<'de> for &mut Members {
    type Out = ();

    fn entry(&mut self) -> impl EntryVisitor<'de> {
        self.0.truncate(MAX_LIMITS);
        Slot { member: self.0.push_mut(Member::EMPTY), key: "" }
    }

    fn finish(self) {}
}

impl<'de> DictionaryVisitor<'de> for &mut Member {
    type Out = ();

    fn entry(&mut self, key: &'de KeyRef) -> impl EntryVisitor<'de> {
        Slot { member: self, key: key.as_str() }
    }

    fn finish(self) {}
}

impl<'de> ParameterVisitor<'de> for &mut Member {
    type Out = ();

    fn parameter(&mut self, key: &'de KeyRef) -> impl BareItemVisitor<'de> {
        Slot { member: self, key: key.as_str() }
    }

    fn finish(self) {}
}

impl<'de> EntryVisitor<'de> for Slot<'_, 'de> {
    fn item(self) -> impl ItemVisitor<'de> {
        self
    }

    fn inner_list(self) -> impl InnerListVisitor<'de> {
        Ignored
    }
}

impl<'de, 'a> BareItemVisitor<'de> for Slot<'a, 'de> {
    type Out = &'a mut Member;

    fn bare_item(self, value: BareItemFromInput<'de>) -> Self::Out {
        self.member.set(self.key, &value);
        self.member
    }
}
