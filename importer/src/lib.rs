//! Turns Apache DolphinScheduler's exports into workflow files. Nothing here does I/O or reads a clock.
//!
//! [`read`] turns each file into [`Export`]s, which look alike whichever version wrote them. [`convert`] takes
//! those of all files together, since they refer to each other, and gives the files and a [`Report`].

mod catalog;
mod dates;
mod export;
mod graph;
mod mapping;
mod names;
mod outputs;
mod params;
mod passwords;
mod report;
mod resources;
mod schedule;
mod scope;
mod task;
mod template;
mod workflow;
mod yaml;

pub use export::{Export, MAX_EXPORT_BYTES, read};
pub use mapping::Mapping;
pub use report::{Finding, Kind, Need, Place, Report};

use self::catalog::Catalog;

/// Why nothing can be imported. It starts with the file and the place in it.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

pub struct Options<'a> {
    pub mapping: &'a Mapping,
    /// The zone of DolphinScheduler's servers, for workflows whose schedule names none.
    pub timezone: Option<&'a str>,
    /// Whether there is a file at this path beneath the folder that the workflows go into.
    pub has_file: &'a dyn Fn(&str) -> bool,
}

#[derive(Debug)]
pub struct File {
    /// It holds no `/`, and differs from the others in more than letter case.
    pub file_name: String,
    pub workflow: String,
    pub task_count: usize,
    /// It has passed the checks of a workflow file.
    pub text: String,
}

/// The same exports and options always give the same bytes.
pub fn convert(mut exports: Vec<Export>, options: &Options) -> Result<(Vec<File>, Report), Error> {
    catalog::drop_repeats(&mut exports);
    let catalog = Catalog::new(&exports, options);
    let mut findings = report::Findings::default();
    let files = catalog.entries.iter().map(|entry| workflow::convert(entry, &catalog, &mut findings));
    Ok((files.collect::<Result<_, _>>()?, findings.finish()))
}
