//! Reads a secret's value from an argument, a file, standard input or a prompt.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::Path;

use console::Term;
use porpoise_schema::api::MAX_SECRET_BYTES;
use porpoise_schema::units::format_size;

use super::parse;
use crate::error::{Context, Error, Result};
use crate::terminal::{output, text};

const PEM_BEGIN: &str = "-----BEGIN ";

/// The value that `@FILE` or `VALUE` gives. With `-` or no argument it comes from standard input.
pub fn value(name: &str, given: Option<&str>) -> Result<String> {
    given.filter(|given| *given != "-").map_or_else(|| ask(name), resolve)
}

/// The name and value that `NAME=@FILE` or `NAME=VALUE` gives. Read here and not by clap, whose errors quote it.
pub fn assignment(text: &str) -> Result<(String, String)> {
    let parts = text.split_once('=').and_then(|(name, given)| Some((parse::segment(name).ok()?, given)));
    let (name, given) =
        parts.ok_or_else(|| Error::Input("--secret takes NAME=@FILE or NAME=VALUE".into()))?;
    Ok((name, resolve(given)?))
}

/// The value that a file holds.
pub fn file(path: &Path) -> Result<String> {
    let name = path.display().to_string();
    read(File::open(path).input(format_args!("cannot read {name}"))?, &name)
}

fn resolve(given: &str) -> Result<String> {
    match given.strip_prefix('@') {
        Some(path) => file(Path::new(path)),
        None if is_pem(given) && !given.ends_with('\n') => {
            output::note(
                "The secret is PEM without its last line end, which some programs need: @FILE keeps that.",
            );
            Ok(given.to_owned())
        }
        None => Ok(given.to_owned()),
    }
}

fn ask(name: &str) -> Result<String> {
    if !io::stdin().is_terminal() {
        return read(io::stdin(), "standard input");
    }
    let terminal = Term::stderr();
    let typed = terminal
        .write_str(&format!("Value of {}: ", text::clean(name)))
        .and_then(|()| terminal.read_secure_line());
    match typed.context("cannot read from the terminal")? {
        line if line.starts_with(PEM_BEGIN) => {
            Err(Error::Input("the prompt takes one line, and PEM has several: give it as @FILE".into()))
        }
        line => Ok(line),
    }
}

fn is_pem(text: &str) -> bool {
    let mut lines = text.trim_end().lines();
    lines.next_back().is_some_and(|last| last.starts_with("-----END "))
        && lines.any(|it| it.starts_with(PEM_BEGIN))
}

/// Without the byte-order mark and the last line end that editors add. PEM keeps its line ends, as
/// Unix writes them, since OpenSSH loads a key in no other form.
fn read(source: impl Read, name: &str) -> Result<String> {
    let (mut bytes, limit) = (Vec::new(), MAX_SECRET_BYTES as u64);
    source.take(2 * limit).read_to_end(&mut bytes).input(format_args!("cannot read {name}"))?;
    if bytes.len() as u64 == 2 * limit {
        return Err(Error::Input(format!("{name} is over the limit of {} for a secret", format_size(limit))));
    }
    let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    let text = text.ok_or_else(|| {
        Error::Input(format!("{name} is not UTF-8 text: save it as that, or store bytes as base64"))
    })?;
    let text = text.trim_start_matches('\u{feff}');
    if is_pem(text) {
        return Ok(text.replace("\r\n", "\n"));
    }
    Ok(text.strip_suffix("\r\n").or(text.strip_suffix('\n')).unwrap_or(text).to_owned())
}
