//! What a task type implements. Which trait depends on where its tasks run.

use porpoise_proto::{self as proto, assignment};

use crate::expr::{Error, Evaluator, Scope};
use crate::workflow::checker::Checker;
use crate::workflow::process::Script;
use crate::workflow::syntax::{At, Report};

/// A type whose value is a script, which a worker gives to an interpreter.
pub(super) trait ScriptType {
    /// What a worker must have to offer the type, to follow "has".
    const REQUIREMENT: Option<&str>;
    /// Whether it may have `requirements`.
    const RUNS_PYTHON: bool = false;

    fn message(script: proto::Script) -> assignment::Body;

    /// Another type whose workers can run this script.
    fn runs_as(_: &Script) -> Option<&'static str> {
        None
    }
}

/// A type that describes work for a worker to do by itself. Its keys are checked into what is stored, that is
/// rendered for each attempt, and the result becomes the message of `dispatch.proto` that the worker gets.
pub(super) trait WorkType {
    type Keys;
    /// Part of the store's format, as JSON. Its texts hold expressions.
    type Stored;
    type Rendered;

    /// What a worker must have to offer the type, to follow "has".
    const REQUIREMENT: Option<&str> = None;
    /// Whether an output can be other than a string.
    const HAS_JSON_OUTPUTS: bool;
    /// Whether it starts a program of the user's, which may read `$PORPOISE_INPUT`.
    const RUNS_USER_CODE: bool;
    /// Whether it submits a job that can outlive its attempt. The ids of such jobs are stored.
    const IS_CLUSTER_JOB: bool = false;
    /// Whether it may have `requirements`, and an `interpreter` as a script may.
    const RUNS_PYTHON: bool = false;

    /// Whether a handler may have it.
    const FITS_A_HANDLER: bool = true;

    /// Another type that a worker must announce to be given this.
    fn runs_as(_: &Self::Stored) -> Option<&'static str> {
        None
    }

    /// Gives stand-ins for whatever it refuses. Every text that may hold an expression must pass through `checker`.
    fn check(keys: &At<Box<Self::Keys>>, checker: &mut Checker, report: &mut Report) -> Self::Stored;

    fn render(
        stored: &Self::Stored,
        evaluator: &mut Evaluator,
        scope: &Scope,
    ) -> Result<Self::Rendered, Error>;

    /// `earlier_jobs` are the cluster jobs that earlier attempts may have left running.
    fn message(rendered: Self::Rendered, earlier_jobs: Vec<String>) -> assignment::Body;
}

/// The stored form of a type that waits in the store, and never reaches a worker. The engine begins and ends the wait.
pub(super) trait WaitType {
    type Keys;

    /// Whether a handler may have it.
    const FITS_A_HANDLER: bool;
    /// Whether it ends with the outputs and the artifacts of a run.
    const IS_A_RUN: bool = false;

    fn check(keys: &At<Box<Self::Keys>>, checker: &mut Checker, report: &mut Report) -> Self;

    /// The ancestors that its expressions name, ascending.
    fn reads(&self) -> &[u32];

    fn reads_mut(&mut self) -> Option<&mut Vec<u32>>;
}

const MAKES_NO_FILES: &str = "it makes no files: keep it in `needs`, and name here the task that makes them";

/// The constants of a type's trait, in one shape for all three.
pub(crate) struct Properties {
    pub key: &'static str,
    pub requirement: Option<&'static str>,
    pub has_json_outputs: bool,
    pub runs_user_code: bool,
    /// Whether the author's own code is given to an `interpreter`.
    pub is_interpreted: bool,
    pub runs_python: bool,
    pub is_cluster_job: bool,
    pub fits_a_handler: bool,
    pub without_folder: Option<&'static str>,
}

impl Properties {
    pub(super) const NOOP: Self = Self {
        key: "noop",
        requirement: None,
        has_json_outputs: false,
        runs_user_code: false,
        is_interpreted: false,
        runs_python: false,
        is_cluster_job: false,
        fits_a_handler: true,
        without_folder: Some(MAKES_NO_FILES),
    };

    pub(super) const GROUP: Self = Self {
        key: "tasks",
        has_json_outputs: true,
        fits_a_handler: false,
        without_folder: None,
        ..Self::NOOP
    };

    pub(super) const fn of_script<T: ScriptType>(key: &'static str) -> Self {
        Self {
            key,
            requirement: T::REQUIREMENT,
            runs_user_code: true,
            is_interpreted: true,
            runs_python: T::RUNS_PYTHON,
            without_folder: None,
            ..Self::NOOP
        }
    }

    pub(super) const fn of_work<T: WorkType>(key: &'static str) -> Self {
        Self {
            key,
            requirement: T::REQUIREMENT,
            has_json_outputs: T::HAS_JSON_OUTPUTS,
            runs_user_code: T::RUNS_USER_CODE,
            is_interpreted: T::RUNS_PYTHON,
            runs_python: T::RUNS_PYTHON,
            is_cluster_job: T::IS_CLUSTER_JOB,
            fits_a_handler: T::FITS_A_HANDLER,
            without_folder: None,
        }
    }

    pub(super) const fn of_wait<T: WaitType>(key: &'static str) -> Self {
        Self { key, fits_a_handler: T::FITS_A_HANDLER, ..if T::IS_A_RUN { Self::GROUP } else { Self::NOOP } }
    }
}
