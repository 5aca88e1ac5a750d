//! The flag that chooses a Python.

use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Python {
    /// The Python for a .py file and its tasks [default: that of porpoise's virtual environment, or python3]
    #[arg(long, env = "PORPOISE_PYTHON", value_name = "PATH")]
    pub python: Option<PathBuf>,
}
