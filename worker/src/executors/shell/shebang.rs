//! Reads the `#!` line of a script.

/// The command that a script's first line names.
#[derive(Debug, PartialEq)]
pub(super) struct Shebang {
    /// The name of the program that reads the script, without its folder.
    pub name: String,
    pub command: Vec<String>,
}

/// Those of `env` whose value is the next word.
const OPTIONS_WITH_VALUES: [&str; 4] = ["-u", "--unset", "-C", "--chdir"];

/// Linux would give all the arguments as one. People mean them as words, so they are split at spaces.
pub(super) fn read(script: &str) -> Option<Shebang> {
    let line = script.trim_start_matches('\u{FEFF}').lines().next()?.strip_prefix("#!")?;
    let words: Vec<_> = line.split_ascii_whitespace().collect();
    let (&program, arguments) = words.split_first()?;
    // Otherwise it is a comment, such as `#!!! keep this first`.
    if !program.contains('/') && !line.starts_with(|first: char| first.is_ascii_alphabetic()) {
        return None;
    }
    let shebang = |named: &str, command: &[&str]| Shebang {
        name: file_name(named).to_owned(),
        command: command.iter().map(|&word| word.to_owned()).collect(),
    };
    if file_name(program) != "env" {
        return Some(shebang(program, &words));
    }
    let rest = line.trim_ascii().strip_prefix(program)?.trim_ascii();
    let rest = ["-S", "--split-string="].iter().find_map(|flag| rest.strip_prefix(flag)).unwrap_or(rest);
    let words: Vec<_> = rest.split_ascii_whitespace().collect();
    let is_program = |at: &usize| {
        let is_value = *at > 0 && OPTIONS_WITH_VALUES.contains(&words[at - 1]);
        !is_value && !words[*at].starts_with('-') && !words[*at].contains('=')
    };
    let at = (0..words.len()).find(is_program)?;
    if at == 0 && !arguments.iter().any(|word| word.contains(['"', '\'', '\\', '$', '#'])) {
        // `env` would only search the PATH, and the worker can say better what it did not find.
        return Some(shebang(words[0], &words));
    }
    Some(shebang(words[at].trim_matches(['"', '\'']), &[program, "-S", rest.trim_ascii()]))
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_gives_its_program_and_arguments() {
        for (script, name, command) in [
            ("#!/usr/bin/perl", "perl", &["/usr/bin/perl"][..]),
            ("\u{FEFF}#! /usr/bin/awk\t-F:  -f \r\nBEGIN {}", "awk", &["/usr/bin/awk", "-F:", "-f"]),
            ("#!python3\n", "python3", &["python3"]),
            ("#!/usr/bin/env python3 -u\n", "python3", &["python3", "-u"]),
            ("#!/bin/env -S bash -x\n", "bash", &["bash", "-x"]),
            ("#!/usr/bin/env -S -u A B=1 /bin/sh\n", "sh", &["/usr/bin/env", "-S", "-u A B=1 /bin/sh"]),
            ("#!/usr/bin/env -Sawk -v 'a=b c' -f\n", "awk", &["/usr/bin/env", "-S", "awk -v 'a=b c' -f"]),
        ] {
            let found = read(script).unwrap();
            assert!(found.name == name && found.command == command, "{script:?}: {found:?}");
        }
    }

    #[test]
    fn a_comment_names_none() {
        for script in
            ["", "#!", "#!!! mind this", "#! do not edit", "#!/usr/bin/env", "\n#!/bin/zsh", "# !/bin/zsh"]
        {
            assert_eq!(read(script), None, "{script:?}");
        }
    }
}
