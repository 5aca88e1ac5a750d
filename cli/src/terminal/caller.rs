//! Who a command is signed in as, in words.

use porpoise_schema::{ALL_PROJECTS, api::Caller};

use super::{output, report, text};
use crate::error::Result;

pub fn show(me: &Caller, json: bool) -> Result<()> {
    if json {
        return output::json(me);
    }
    let kind = if me.person { "a person" } else { "a token" };
    let until = me.expires_at.map(|at| format!(", until {}", report::time(at))).unwrap_or_default();
    let mut lines = vec![format!("{} ({kind}{until})", me.name)];
    lines.extend(me.projects.iter().map(|(project, role)| match project.as_str() {
        ALL_PROJECTS => format!("  {role} in all projects"),
        _ => format!("  {role} in {project}"),
    }));
    lines.extend((!me.groups.is_empty()).then(|| format!("  groups: {}", me.groups.join(", "))));
    if me.person && me.projects.is_empty() {
        lines.push(
            "You have no role yet. Ask an admin of your project to grant one to you, or to a group of yours:"
                .into(),
        );
        lines.push(format!("  porpoise grant viewer --user {} --project PROJECT", quoted(&me.name)));
    }
    lines.iter().try_for_each(|line| output::line(text::clean(line)))
}

/// For a shell, since an admin may well paste it into one.
fn quoted(word: &str) -> String {
    let is_plain = word.chars().all(|c| c.is_alphanumeric() || "@._:-".contains(c));
    if is_plain { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}
