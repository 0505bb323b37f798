use crate::{NOW, wait_of};
use fastrand::Rng;
use paceline_core::classify::{Evidence, Kind, classify, published_limits};
use serde_json::Value;

const SIGNALS: &str = include_str!("../../../../tests/fixtures/signals.json");
const MONTHS: [&str; 12] =
    ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];

fn for_seeds(count: u64, check: impl Fn(&mut Rng)) {
    (0..count).for_each(|seed| check(&mut Rng::with_seed(seed)));
}

/// The status, headers and body of each case.
fn signals() -> Vec<(u16, String, String)> {
    let cases: Vec<Value> = serde_json::from_str(SIGNALS).unwrap();
    let parts = |case: &Value| {
        let headers = case["headers"].as_object().unwrap().iter();
        let lines = headers.map(|(name, value)| format!("{name}: {}\n", value.as_str().unwrap()));
        let body = case["body"].as_str().map_or_else(|| case["body"].to_string(), String::from);
        (case["status"].as_u64().unwrap() as u16, lines.collect(), body)
    };
    cases.iter().map(parts).collect()
}

fn damage(rng: &mut Rng, text: &str) -> String {
    let splinters: Vec<char> = "0099.,;:-+=\"\\{}[] \n\0é𝄞µ".chars().collect();
    let mut chars: Vec<char> = text.chars().collect();
    for _ in 0..rng.usize(..4) {
        let start = rng.usize(..=chars.len());
        let end = (start + rng.usize(..3)).min(chars.len());
        let splinter = splinters[rng.usize(..splinters.len())];
        let copies = if rng.u8(..8) == 0 { 20 } else { rng.usize(..2) };
        chars.splice(start..end, std::iter::repeat_n(splinter, copies));
    }
    chars.into_iter().collect()
}

#[test]
fn any_moment_in_the_next_year_is_read_back_from_every_form_and_zone() {
    for_seeds(2000, |rng| {
        let delay = rng.i64(0..365 * 86_400);
        let parts = |shift: i64| {
            let (y, m, d, hh, mm, ss) =
                datealgo::secs_to_datetime(NOW as i64 / 1000 + delay + shift);
            (y, m, MONTHS[usize::from(m) - 1], d, format!("{hh:02}:{mm:02}:{ss:02}"))
        };
        let (y, _, month, d, time) = parts(0);
        let minutes = rng.i64(-14 * 60..14 * 60);
        let (sign, zh, zm) =
            (if minutes < 0 { '-' } else { '+' }, minutes.abs() / 60, minutes.abs() % 60);
        let (ly, lm, lmonth, ld, ltime) = parts(minutes * 60);
        for date in [
            format!("Mon, {d:02} {month} {y} {time} GMT"),
            format!("Monday, {d:02}-{month}-{:02} {time} GMT", y % 100),
            format!("Mon {month} {d:2} {time} {y}"),
            format!("{ly}-{lm:02}-{ld:02}T{ltime}{sign}{zh:02}:{zm:02}"),
            format!("Mon {lmonth} {ld:02} {ly} {ltime} GMT{sign}{zh:02}{zm:02} (Local Time)"),
        ] {
            let wait = wait_of(&format!("retry-after: {date}"));
            assert_eq!(wait, Some(delay as f64 * 1000.0), "{date}");
        }
    });
}

#[test]
fn any_whole_number_of_milliseconds_is_read_back_exactly() {
    for_seeds(5000, |rng| {
        let digits = rng.u32(1..10);
        let ms = rng.u64(1..10u64.pow(digits));
        let (seconds, fraction) = (ms / 1000, ms % 1000);
        let (h, m, s) = (seconds / 3600, seconds / 60 % 60, seconds % 60);
        let reset = "x-ratelimit-remaining: 0\nx-ratelimit-reset";
        for headers in [
            format!("retry-after-ms: {ms}"),
            format!("retry-after: {seconds}.{fraction:03}"),
            format!("{reset}: {h}h{m}m{s}.{fraction:03}s"),
            format!("{reset}: {}.{fraction:03}", NOW as u64 / 1000 + seconds),
            format!("{reset}: {}", NOW as u64 + ms),
        ] {
            assert_eq!(wait_of(&headers), Some(ms as f64), "{headers}");
        }
    });
}

#[test]
fn any_list_of_policies_is_read_back_in_any_spacing() {
    for_seeds(500, |rng| {
        let figures: Vec<[u32; 4]> =
            (0..rng.usize(1..8)).map(|_| [(); 4].map(|()| rng.u32(1..100_000))).collect();
        let gap = " ".repeat(rng.usize(..3));
        let list = |write: &dyn Fn(&[u32; 4]) -> String| {
            let members = figures.iter().enumerate();
            let members = members.map(|(name, it)| format!("\"p,{name}\";{gap}{}", write(it)));
            members.collect::<Vec<_>>().join(&format!("{gap},{gap}"))
        };
        let state = list(&|[_, r, t, _]| format!("r={r};{gap}t={t}"));
        let policy = list(&|[q, _, _, w]| format!("q={q};{gap}w={w}"));
        let headers = &format!("ratelimit: {state}\nratelimit-policy: {policy}");
        let found = published_limits(&Evidence { headers, ..Evidence::default() }, NOW);
        assert_eq!(found.len(), figures.len());
        for (budget, figures) in found.iter().zip(&figures) {
            let [q, r, t, w] = figures.map(f64::from);
            assert_eq!((budget.limit, budget.remaining), (Some(q), r));
            assert_eq!((budget.reset, budget.window), (Some(t * 1000.0), Some(w * 1000.0)));
        }
    });
}

#[test]
fn the_layout_and_escapes_of_json_change_nothing() {
    for (status, headers, body) in signals() {
        let Ok(json) = serde_json::from_str::<Value>(&body) else { continue };
        let evidence = Evidence { status: Some(status), headers: &headers, body: &body, error: "" };
        let spread = &format!("\u{feff}\n{json:#}\n").replace('\n', "\r\n").replace('_', "\\u005f");
        assert_eq!(classify(&Evidence { body: spread, ..evidence }, NOW), classify(&evidence, NOW));
    }
}

#[test]
fn damaged_evidence_gives_only_sane_figures() {
    let signals = signals();
    for_seeds(10_000, |rng| {
        let (status, headers, body) = &signals[rng.usize(..signals.len())];
        let (headers, body) = (&damage(rng, headers), &damage(rng, body));
        let error = if rng.bool() { &format!("message: {body}") } else { "" };
        let evidence = Evidence { status: Some(*status), headers, body, error };
        let is_sane = |span: f64| (0.0..=366.0 * 86_400_000.0).contains(&span);

        let verdict = classify(&evidence, NOW);
        assert!(verdict.wait.is_none_or(|it| is_sane(it) && it.fract() == 0.0), "{evidence:?}");
        assert!(verdict.kind != Kind::Ok || *status < 400 && error.is_empty(), "{evidence:?}");
        for budget in published_limits(&evidence, NOW) {
            assert!(budget.remaining >= 0.0 && budget.remaining.is_finite(), "{evidence:?}");
            assert!(budget.reset.is_none_or(is_sane), "{evidence:?}");
        }
    });
}
