//! Turns Airflow's DAGs into workflows.
//!
//! The user's own Airflow loads them, in [`DESCRIBE`], which writes what [`Described::read`] takes. A task becomes one of
//! Porpoise's own where all its arguments have a counterpart. Any other becomes a call of the package in [`RUNTIME`], which
//! runs the operator itself.

mod calls;
mod described;
mod folder;
mod graph;
mod native;
mod params;
mod schedule;
mod scope;
mod task;
mod template;
mod workflow;

pub use described::Described;
pub use folder::{DAGS_FOLDER, SourceFile};
pub use workflow::convert;

macro_rules! package {
    ($($name:literal),*) => {
        [$((concat!("porpoise_airflow/", $name), include_str!(concat!("../python/porpoise_airflow/", $name)))),*]
    };
}

/// It runs beside [`RUNTIME`], with the folder of DAGs and a file for its result as arguments.
pub const DESCRIBE: &str = include_str!("../python/describe.py");
/// The files that go beside the workflows, each with its path.
pub const RUNTIME: [(&str, &str); 8] = package!(
    "__init__.py",
    "bash.sh",
    "context.py",
    "execution.py",
    "tasks.py",
    "unavailable.py",
    "versions.py",
    "xcoms.py"
);
