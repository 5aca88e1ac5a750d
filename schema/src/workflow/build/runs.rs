//! Checks a workflow's `concurrency` and `deadline`.

use jiff::civil;

use super::expressions::Checker;
use crate::name::quote;
use crate::units::parse_duration;
use crate::workflow::diagnostic::Report;
use crate::workflow::file::runs::ConcurrencyForm;
use crate::workflow::read::{At, Text};
use crate::workflow::{Concurrency, Deadline, MAX_CONCURRENCY, MAX_REPLACED, WhenFull};

pub(super) fn concurrency(
    form: &ConcurrencyForm,
    params: &[Text],
    report: &mut Report,
) -> Option<Concurrency> {
    let (limit, keys) = match form {
        ConcurrencyForm::Limit(limit) => (Some(limit), &Default::default()),
        ConcurrencyForm::Full(keys) => (keys.limit.as_ref(), keys),
    };
    let key = keys.key.as_ref().map(|text| Checker::new(params, None).string(text, report));
    let when_full = keys.when_full.unwrap_or_default();
    let most = if when_full == WhenFull::Replace { MAX_REPLACED } else { MAX_CONCURRENCY };
    if let Some(limit) = limit.filter(|limit| !(1..=most).contains(&limit.value)) {
        let help = "leave `concurrency` out for no limit";
        return report.refuse(limit.place, format!("`limit` is from 1 to {most} here"), help);
    }
    Some(Concurrency { limit: limit.map_or(1, |limit| limit.value), key: key.unwrap_or_default(), when_full })
}

pub(super) fn deadline(text: &At<Text>, report: &mut Report) -> Option<Deadline> {
    let clock =
        ["%H:%M", "%H:%M:%S"].iter().find_map(|format| civil::Time::strptime(format, text.trim()).ok());
    let duration = || parse_duration(text).ok().filter(|duration| !duration.is_zero());
    clock.map(Deadline::At).or_else(|| duration().map(Deadline::After)).or_else(|| {
        let help = r#"write a time of day such as "06:00", or a duration such as 90m"#;
        report.refuse(text.place, format!("{} is not a deadline", quote(text)), help)
    })
}
