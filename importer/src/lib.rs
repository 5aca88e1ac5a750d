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
mod sources;
mod task;
mod template;
mod workflow;
mod yaml;

pub use export::{Export, MAX_EXPORT_BYTES, read};
pub use mapping::Mapping;
pub use report::{Finding, Kind, LeftOut, Need, Place, Report};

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

/// The same exports and options always give the same bytes. A workflow that cannot be imported is in the report,
/// and is an error only if no other can be.
pub fn convert(exports: Vec<Export>, options: &Options) -> Result<(Vec<File>, Report), Error> {
    let mut left_out = Vec::new();
    let readable = exports.into_iter().filter_map(|export| export.0.map_err(|it| left_out.push(it)).ok());
    let mut readable = Vec::from_iter(readable);
    catalog::drop_repeats(&mut readable);
    let catalog = Catalog::new(&readable, options);
    let (mut files, mut findings) = (Vec::new(), report::Findings::default());
    for entry in &catalog.entries {
        match workflow::convert(entry, &catalog, &mut findings) {
            Ok(file) => files.push(file),
            Err(reason) => {
                left_out.push(LeftOut {
                    place: entry.place.into(),
                    workflow: entry.flow.name.clone(),
                    reason,
                });
            }
        }
    }
    if files.is_empty() && !left_out.is_empty() {
        return Err(Error(Vec::from_iter(left_out.iter().map(LeftOut::to_string)).join("\n")));
    }
    Ok((files, Report { left_out, ..findings.finish() }))
}
