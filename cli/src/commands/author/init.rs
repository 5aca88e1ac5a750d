//! `porpoise init`.

use std::fs::File;
use std::io::{ErrorKind, Write};

use porpoise_schema::name;
use serde_json::json;

use crate::error::{Context, Error, Result};
use crate::terminal::{output, text};

const BODY: &str = include_str!("init.yaml");

#[derive(clap::Args)]
pub struct Args {
    /// The workflow's name. The file is NAME.yaml, in this folder
    #[arg(default_value = "hello", value_parser = name::check)]
    name: String,
}

pub async fn execute(Args { name }: Args, json: bool) -> Result<()> {
    let name = name.strip_suffix(".yaml").filter(|stem| name::check(stem).is_ok()).unwrap_or(&name);
    let path = format!("{name}.yaml");
    let shown = text::clean(&path);
    let mut file = match File::create_new(&path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            return Err(Error::Input(format!("{shown} is there already; choose another name")));
        }
        made => made.input(format_args!("cannot create {shown}"))?,
    };
    // A JSON string is a YAML one, whatever the name holds.
    write!(file, "name: {}\n{BODY}", json!(name)).context(format_args!("cannot write {shown}"))?;
    let line = format!("Wrote {shown}. Try it with `porpoise run`, or store it with `porpoise apply`.");
    output::either(json, &json!({ "file": path, "name": name }), line)
}
