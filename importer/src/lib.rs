//! Turns the work of DolphinScheduler, [Airflow](airflow) and [cron] into workflow files. Nothing here does I/O or reads
//! a clock. The three share the [`Report`], the [`Mapping`] and the writer of YAML.
//!
//! For DolphinScheduler, [`read`] turns each file into [`Export`]s, which look alike whichever version wrote them. [`convert`] takes
//! those of all files together, since they refer to each other, and gives the files and a [`Report`].
//!
//! From the bottom up:
//! 1. `report`, `names`, `file`, `yaml`, `template`, `dates`: what is written, and what is said about it
//! 2. `export`, `mapping`: what is read
//! 3. `passwords`, `resources`, `sources`, `schedule`, `params`, `entry`, `branches`: what is known of a workflow
//! 4. `outputs`, `scope`, `declare`: what its parameters stand for
//! 5. `catalog`, `task`, `workflow`: all workflows together, and the conversion of each
//! 6. `airflow`, `cron`: the other two

pub mod airflow;
mod branches;
mod catalog;
pub mod cron;
mod dates;
mod declare;
mod entry;
mod export;
mod file;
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
pub use file::File;
pub use mapping::{Mapping, Options};
pub use report::{Error, Finding, Kind, LeftOut, Need, Place, Report};
pub use workflow::convert;
