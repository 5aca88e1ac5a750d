//! `porpoise completions` and `porpoise man`, which packages are built with.

use std::fs;
use std::path::Path;

use clap::CommandFactory;
use clap_complete::Shell;

use crate::args::Cli;
use crate::error::{Context, Result};
use crate::output;

pub fn completions(shell: Shell) -> Result<()> {
    // The generator panics if it cannot write, as to a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "porpoise", &mut script);
    output::bytes(&script).map(drop)
}

pub fn pages(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(Cli::command(), folder))
        .input(format_args!("cannot write into {}", folder.display()))
}
