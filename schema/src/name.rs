//! The names of workflows, tasks, groups and tokens.

use unicode_normalization::UnicodeNormalization;

/// The longest name, in bytes of UTF-8 after normalisation.
pub const MAX_BYTES: usize = 200;

/// Why a name is refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NameError {
    #[error("a name cannot be empty")]
    Empty,
    #[error("a name is limited to {MAX_BYTES} bytes")]
    TooLong,
    #[error("a name cannot be `.` or `..`")]
    Dots,
    #[error("a name cannot hold {0:?}")]
    Character(char),
}

/// The form in which names are stored and compared: Unicode NFC.
pub fn normalize(name: &str) -> String {
    if name.is_ascii() { name.to_owned() } else { name.nfc().collect() }
}

/// The normalised name, if it is legal.
pub fn check(name: &str) -> Result<String, NameError> {
    let name = normalize(name);
    if name.trim().is_empty() {
        Err(NameError::Empty)
    } else if name.len() > MAX_BYTES {
        Err(NameError::TooLong)
    } else if name == "." || name == ".." {
        Err(NameError::Dots)
    } else if let Some(bad) = name.chars().find(|&c| c == '/' || c == '[' || c.is_control()) {
        Err(NameError::Character(bad))
    } else {
        Ok(name)
    }
}

/// The candidate that `wrong` is most likely a misspelling of.
pub fn nearest<'a>(wrong: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    // A hint is not worth a long search: this many cells of edit distance take a few milliseconds.
    let mut budget: usize = 4_000_000;
    if wrong.len() > MAX_BYTES {
        return None;
    }
    let wrong = wrong.to_lowercase();
    let tolerance = wrong.chars().count().div_ceil(3);
    candidates
        .into_iter()
        .take_while(|candidate| {
            budget = budget.saturating_sub(candidate.len() * wrong.len() + 16);
            budget > 0
        })
        .map(|candidate| (strsim::osa_distance(&wrong, &candidate.to_lowercase()), candidate))
        .filter(|&(distance, _)| distance <= tolerance)
        .min_by_key(|&(distance, _)| distance)
        .map(|(_, candidate)| candidate)
}

/// Names the nearest of the valid choices, or else lists them.
pub(crate) fn suggest<'a>(wrong: &str, choices: impl Iterator<Item = &'a str> + Clone) -> String {
    const LISTED: usize = 50;
    if let Some(choice) = nearest(wrong, choices.clone()) {
        return format!("did you mean `{choice}`?");
    }
    let mut listed: Vec<_> = choices.take(LISTED + 1).collect();
    if let Some(last) = listed.get_mut(LISTED) {
        *last = "...";
    }
    if listed.is_empty() {
        "there are none".to_owned()
    } else {
        format!("expected one of {}", listed.join(", "))
    }
}

/// A user's text as a message shows it: in backticks, on one line, and cut short.
pub(crate) fn quote(text: &str) -> String {
    const SHOWN: usize = 80;
    let mut quoted = String::from("`");
    for (index, c) in text.chars().take(SHOWN + 1).enumerate() {
        match c {
            _ if index == SHOWN => quoted.push_str("..."),
            '\'' | '"' | '\\' => quoted.push(c),
            _ => quoted.extend(c.escape_debug()),
        }
    }
    quoted + "`"
}

/// Whether a run's workflow is named as `NAME[TASK]`, as that of a group or a graph is.
pub fn is_of_part(workflow: &str) -> bool {
    workflow.contains('[')
}
