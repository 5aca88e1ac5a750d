//! `porpoise schema`, `porpoise completions` and `porpoise man`: what editors, shells and packages are set up with.

use std::fs;
use std::path::PathBuf;

use clap::CommandFactory;

use crate::error::{Context, Result};
use crate::terminal::output;

#[derive(clap::Args)]
pub struct SchemaArgs;

#[derive(clap::Args)]
pub struct CompletionsArgs {
    shell: clap_complete::Shell,
}

#[derive(clap::Args)]
pub struct ManArgs {
    folder: PathBuf,
}

pub async fn schema(_: SchemaArgs, _json: bool) -> Result<()> {
    output::json(&porpoise_schema::workflow::json_schema())
}

pub async fn completions<Tree: CommandFactory>(args: CompletionsArgs, _json: bool) -> Result<()> {
    // The generator panics if it cannot write, as to a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Tree::command(), "porpoise", &mut script);
    output::bytes(&script).map(drop)
}

pub async fn man<Tree: CommandFactory>(ManArgs { folder }: ManArgs, _json: bool) -> Result<()> {
    fs::create_dir_all(&folder)
        .and_then(|()| clap_mangen::generate_to(Tree::command(), &folder))
        .input(format_args!("cannot write into {}", folder.display()))
}
