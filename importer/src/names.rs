//! Legal and distinct names for workflows, tasks, params and files.

use std::collections::{HashMap, HashSet};

use porpoise_schema::name;
use porpoise_schema::workflow::is_reserved_param;

/// Leaves room for a number that tells equal names apart.
const ROOM: usize = name::MAX_BYTES - 10;

/// The name itself if it is legal, and otherwise the nearest that is.
pub(crate) fn legal(original: &str) -> String {
    let name = name::normalize(original).replace("${{", "_{{");
    name::check(&name).unwrap_or_else(|_| {
        let name =
            name.replace('[', "(").replace(']', ")").replace(|c: char| c == '/' || c.is_control(), "_");
        name::check(&name[..name.floor_char_boundary(ROOM)]).unwrap_or_else(|_| "unnamed".into())
    })
}

/// A key that starts with `x-` would be ignored.
pub(crate) fn task(original: &str) -> String {
    let name = legal(original);
    name.strip_prefix("x-").map(|rest| format!("x_{rest}")).unwrap_or(name)
}

/// Letters of other scripts are spelt in Latin ones, so that `日期` is `ri_qi`.
pub(crate) fn identifier(original: &str) -> String {
    let spelt = if original.is_ascii() {
        original.to_owned()
    } else {
        deunicode::deunicode(&name::normalize(original)).to_lowercase()
    };
    let name: String =
        spelt.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).take(ROOM).collect();
    if name.starts_with(|c: char| !c.is_ascii_digit()) { name } else { format!("_{name}") }
}

/// A param is also a variable of every process, so it must not replace one that programs rely on.
pub(crate) fn param(original: &str) -> String {
    const RELIED_ON: [&str; 9] =
        ["HOME", "USER", "LOGNAME", "LANG", "LANGUAGE", "TZ", "IFS", "PWD", "TMPDIR"];
    let name = identifier(original);
    let is_taken = is_reserved_param(&name)
        || RELIED_ON.contains(&&*name)
        || name.starts_with("LC_")
        || name.ends_with("_HOME");
    if is_taken { format!("ds_{name}") } else { name }
}

/// One that no file system refuses or hides, and that no command takes for an option.
pub(crate) fn file_stem(name: &str) -> String {
    let safe = |(at, c): (usize, char)| match c {
        '.' | '-' if at > 0 => c,
        _ if c.is_alphanumeric() => c,
        _ => '_',
    };
    name.char_indices().map(safe).collect()
}

/// Makes each original legal, and numbers those that then clash. A name that was legal keeps it first.
pub(crate) fn distinct(originals: &[&str], legal: fn(&str) -> String, joint: char) -> Vec<String> {
    distinct_by(originals, legal, joint, str::to_owned)
}

/// Two names clash if `fold` makes them equal.
pub(crate) fn distinct_by(
    originals: &[&str],
    legal: fn(&str) -> String,
    joint: char,
    fold: fn(&str) -> String,
) -> Vec<String> {
    let mut names: Vec<String> = originals.iter().map(|original| legal(original)).collect();
    let mut taken = HashSet::new();
    let kept =
        Vec::from_iter(names.iter().zip(originals).map(|(name, it)| name == it && taken.insert(fold(name))));
    let mut counts: HashMap<String, usize> = HashMap::new();
    for (name, _) in names.iter_mut().zip(kept).filter(|&(_, is_kept)| !is_kept) {
        let stem = name[..name.floor_char_boundary(ROOM)].to_owned();
        let count = counts.entry(fold(&stem)).or_insert(1);
        while !taken.insert(fold(name)) {
            *count += 1;
            *name = format!("{stem}{joint}{count}");
        }
    }
    names
}
