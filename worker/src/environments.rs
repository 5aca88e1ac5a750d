//! The Python environments that tasks' `requirements` ask for.
//!
//! `recipe` says what one is made of, and `settings` where its packages come from. `registry` has those that this
//! worker is using or waiting for, and `cache` the folder in which workers keep them. `install.py` builds one, under
//! a supervisor, since a package's build is a user's code.

mod cache;
mod recipe;
mod registry;
mod settings;

pub(crate) use cache::{Claim, Environment, Unbuilt};
pub(crate) use recipe::{Recipe, RequirementsFile, python_position};
pub(crate) use registry::{Build, Environments, Found, Outcome};
pub(crate) use settings::Settings;

pub(crate) const INSTALL_SCRIPT: &str = include_str!("environments/install.py");
