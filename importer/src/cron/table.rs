//! Reads a table as Vixie cron and its descendants do.

use indexmap::IndexMap;

pub(super) struct Line {
    pub number: usize,
    pub job: Result<Job, String>,
}

pub(super) struct Job {
    /// None for `@reboot`.
    pub schedule: Option<String>,
    pub user: Option<String>,
    pub command: String,
    /// What follows its first `%`.
    pub input: Option<String>,
    /// As they stand at its line.
    pub variables: IndexMap<String, String>,
    /// The lines of comment just above it.
    pub comment: String,
}

impl Job {
    pub fn variable(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(String::as_str)
    }
}

pub(super) fn read(text: &str, is_system: bool) -> Vec<Line> {
    let defaults = [("SHELL", "/bin/sh"), ("PATH", "/usr/bin:/bin")];
    let mut variables = IndexMap::from(defaults.map(|(name, value)| (name.to_owned(), value.to_owned())));
    let (mut lines, mut comment) = (Vec::new(), Vec::new());
    for (line, number) in text.trim_start_matches('\u{feff}').lines().map(str::trim_start).zip(1..) {
        if let Some(words) = line.strip_prefix('#') {
            comment.push(words.trim());
            continue;
        }
        let comment = std::mem::take(&mut comment).join("\n");
        if let Some((name, value)) = assignment(line) {
            variables.insert(name.into(), value.into());
        } else if !line.is_empty() {
            let job = split(line, is_system).map(|(schedule, user, rest)| {
                let (command, input) = command_and_input(rest);
                Job { schedule, user, command, input, variables: variables.clone(), comment }
            });
            lines.push(Line { number, job });
        }
    }
    lines
}

/// Nothing in a value is expanded, and a `#` is a part of it.
fn assignment(line: &str) -> Option<(&str, &str)> {
    let (name, value) = line.split_once('=')?;
    let unquoted = |text| {
        let text = str::trim(text);
        ['"', '\'']
            .into_iter()
            .find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote))
            .unwrap_or(text)
    };
    (!name.trim().is_empty() && !name.trim().contains(char::is_whitespace))
        .then(|| (unquoted(name), unquoted(value)))
}

/// The schedule, the user and the rest.
fn split(line: &str, is_system: bool) -> Result<(Option<String>, Option<String>, &str), String> {
    // With a dash first, cronie does not log the job.
    let mut rest = line.strip_prefix('-').unwrap_or(line);
    let mut word = || {
        let (first, after) = rest.split_once([' ', '\t']).unwrap_or((rest, ""));
        rest = after.trim_start();
        first
    };
    let first = word();
    let schedule = match &*first.to_lowercase() {
        "@reboot" => None,
        "@annually" => Some("@yearly".into()),
        "@midnight" => Some("@daily".into()),
        named if named.starts_with('@') => Some(named.into()),
        _ => Some([first, word(), word(), word(), word()].join(" ")),
    };
    let user = is_system.then(|| word().to_owned());
    if rest.trim().is_empty() {
        let user = if is_system { ", a user" } else { "" };
        return Err(format!("a line has five fields of time{user} and a command, or else NAME=VALUE"));
    } else if user.as_ref().is_some_and(|it| it.contains(['/', '$', '='])) {
        return Err("it names no user: for a user's own table, leave out --system".into());
    }
    Ok((schedule, user, rest))
}

/// A `%` ends the command, and each further one a line of its input, unless a backslash is before it.
fn command_and_input(text: &str) -> (String, Option<String>) {
    let (mut parts, mut characters) = (vec![String::new()], text.chars());
    while let Some(character) = characters.next() {
        let part = parts.last_mut().expect("there is a first");
        match character {
            '%' => parts.push(String::new()),
            '\\' => match characters.next() {
                Some('%') => part.push('%'),
                next => part.extend(['\\'].into_iter().chain(next)),
            },
            _ => part.push(character),
        }
    }
    let (command, input) = (parts.remove(0), parts.join("\n"));
    let ending = if input.ends_with('\n') { "" } else { "\n" };
    (command, (!input.is_empty()).then(|| format!("{input}{ending}")))
}
