//! The evidence, sorted into what rules can ask about.

use super::databases::DATABASE_RULES;
use super::headers::Headers;
use super::limits::{self, LimitHeaders};
use super::providers::{BODY_FIELDS, CODE_HEADERS, IMPLIED_STATUSES, MILLISECOND_ERRORS};
use super::rule::Rule;
use super::rules::{RULES, SUCCESS, UNKNOWN};
use super::{Evidence, body, text, wording};

#[derive(Clone, Copy, PartialEq)]
pub enum Field {
    /// A code, type or name for the failure, from the answer or from a thrown error.
    Code,
    Message,
    /// A thrown code that is all digits, and the field that shows it to be a SQL database's.
    Number,
    Severity,
    /// The name of a Google quota that was passed.
    QuotaId,
    /// A wait, in seconds unless it has a unit.
    Delay,
    DelayMillis,
    /// The time at which a limit is lifted.
    Reset,
    /// The points that a query needs, those there are, and those restored each second.
    Cost,
    Available,
    Refill,
    /// The name of a property that is `true` on a thrown error.
    Flag,
}

pub struct Facts {
    pub now: f64,
    /// The failing status: the answer's own or, without one, the one that its error stands for.
    pub status: Option<u16>,
    /// Whether something was thrown and no failing answer lies behind it.
    pub is_unanswered: bool,
    pub limits: Vec<LimitHeaders>,
    pub clauses: Vec<String>,
    /// There is no answer at all, not even a 200 whose body has failed.
    is_thrown_alone: bool,
    is_success: bool,
    headers: String,
    fields: Vec<(Field, String)>,
}

impl Facts {
    pub fn gather(evidence: &Evidence, now: f64) -> Self {
        let is_success = evidence.is_success();
        let status = evidence.status.filter(|&status| status >= 300 && !is_success);
        // Octokit gives a status of 500 to every failure to get an answer.
        let is_invented = status == Some(500) && evidence.headers.is_empty();
        let mut facts = Self {
            now,
            status,
            is_unanswered: !evidence.error.is_empty() && (status.is_none() || is_invented),
            limits: Vec::new(),
            clauses: Vec::new(),
            is_thrown_alone: evidence.status.is_none(),
            is_success,
            headers: evidence.headers.into(),
            fields: Vec::new(),
        };

        for (name, value) in Headers(evidence.headers).iter() {
            if CODE_HEADERS.contains(&name) {
                facts.add(Field::Code, text::take_while(value, |&byte| byte != b':').0);
            }
        }
        body::read(&mut facts, evidence.body, matches!(evidence.status, Some(200..=299 | 304)));
        facts.read_error(evidence.error);
        facts.status =
            facts.status.or_else(|| facts.status_in_body()).or_else(|| facts.implied_status());
        facts.limits = limits::read(facts.headers(), now);
        if matches!(facts.status, Some(400..500)) {
            facts.read_wording();
        }
        facts
    }

    pub fn deciding_rule(&self, heeds_advice: bool) -> &'static Rule {
        if self.is_success && self.all(Field::Code).next().is_none() {
            return &SUCCESS;
        }
        let otherwise = if self.is_success && self.status.is_none() { &SUCCESS } else { &UNKNOWN };
        let thrown = DATABASE_RULES.iter().filter(|_| self.is_thrown_alone);
        let mut rules = thrown.chain(RULES).filter(|rule| heeds_advice || !rule.is_advice);
        rules.find(|rule| rule.applies_to(self)).unwrap_or(otherwise)
    }

    pub fn headers(&self) -> Headers<'_> {
        Headers(&self.headers)
    }

    pub fn all(&self, wanted: Field) -> impl Iterator<Item = &str> {
        self.fields.iter().filter(move |(field, _)| *field == wanted).map(|(_, value)| &**value)
    }

    pub fn has(&self, field: Field, patterns: &str) -> bool {
        self.all(field).any(|value| text::matches(patterns, value))
    }

    pub fn len(&self) -> usize {
        self.fields.len()
    }

    pub fn add(&mut self, field: Field, value: &str) {
        let value = match text::cut(value, "#") {
            // AWS puts a namespace before the name.
            Some((_, name)) if field == Field::Code => name,
            _ => value.trim_ascii(),
        };
        if !value.is_empty() {
            self.fields.push((field, value.into()));
        }
    }

    /// Comes after the answer's own headers, which are therefore found first.
    pub fn add_header(&mut self, name: &str, value: &str) {
        for part in ["\n", &name.to_ascii_lowercase(), ": ", value] {
            self.headers.push_str(part);
        }
    }

    fn read_error(&mut self, lines: &str) {
        for (name, value) in Headers(lines).iter() {
            match (name, value) {
                ("message", _) => body::read_message(self, value, 0),
                (_, "true") => self.add(Field::Flag, name),
                _ => match text::look_up(BODY_FIELDS, name) {
                    Some(Field::Delay) if self.has(Field::Code, MILLISECOND_ERRORS) => {
                        self.add(Field::DelayMillis, value)
                    }
                    Some(
                        field
                        @ (Field::Delay | Field::DelayMillis | Field::Reset | Field::Severity),
                    ) => self.add(field, value),
                    // A body's number may be a status, but a thrown one may be anything.
                    _ if text::number(value).is_some() => self.add(Field::Number, value),
                    _ => self.add(Field::Code, value),
                },
            }
        }
    }

    fn read_wording(&mut self) {
        // A 400 often goes on to quote the request, with or without quotation marks.
        let most = if self.status == Some(400) { 1 } else { usize::MAX };
        for (field, value) in &self.fields {
            if matches!(field, Field::Code | Field::Message) {
                wording::add_clauses(&mut self.clauses, value, most);
            }
        }
    }

    fn status_in_body(&self) -> Option<u16> {
        let mut numbers = self.all(Field::Code).filter_map(text::number);
        numbers.find(|number| (400.0..600.0).contains(number)).map(|status| status as u16)
    }

    fn implied_status(&self) -> Option<u16> {
        let row = IMPLIED_STATUSES.iter().find(|&&(field, patterns, _)| self.has(field, patterns));
        row.map(|&(.., status)| status)
    }
}
