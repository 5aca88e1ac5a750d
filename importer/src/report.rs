//! What the user must know about an import.

use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

/// Each thing stands once, with all the places that it concerns.
#[derive(Debug, Default, Serialize)]
pub struct Report {
    /// The workflows that have no file.
    pub left_out: Vec<LeftOut>,
    /// What exports leave out.
    pub supply: Vec<Need>,
    /// The tasks that could not be carried over, and fail if they are run.
    pub unsupported: Vec<Finding>,
    pub differences: Vec<Finding>,
    /// What seems to hold a password. The password itself is never shown.
    pub passwords: Vec<Finding>,
}

#[derive(Debug, PartialEq, Serialize, thiserror::Error)]
#[error("{place}: the workflow {workflow:?} cannot be imported: {reason}")]
pub struct LeftOut {
    /// Where it stands, as `file:line:column`.
    pub place: String,
    /// Its name in the export.
    pub workflow: String,
    pub reason: String,
}

#[derive(Debug, Serialize)]
pub struct Need {
    pub kind: Kind,
    pub name: String,
    pub advice: String,
    pub places: Vec<Place>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Secret,
    File,
    Group,
    Pool,
    Environment,
    Workflow,
    Task,
    Timezone,
    Alert,
    Var,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub message: String,
    pub places: Vec<Place>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Place {
    pub workflow: String,
    pub task: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Note {
    Supply(Kind, String, String),
    Unsupported(String),
    Difference(String),
    Password(String),
}

/// What was found in one task, or in a workflow as a whole.
#[derive(Clone, Debug, Default)]
pub(crate) struct Notes {
    notes: IndexSet<Note>,
    /// Whether the workflow's zone matters.
    pub reads_the_clock: bool,
}

impl Notes {
    pub fn supply(&mut self, kind: Kind, name: &str, advice: impl Into<String>) {
        self.notes.insert(Note::Supply(kind, name.to_owned(), advice.into()));
    }

    pub fn unsupported(&mut self, reason: impl Into<String>) {
        self.notes.insert(Note::Unsupported(reason.into()));
    }

    pub fn differs(&mut self, message: impl Into<String>) {
        self.notes.insert(Note::Difference(message.into()));
    }

    pub fn append(&mut self, other: Self) {
        self.notes.extend(other.notes);
        self.reads_the_clock |= other.reads_the_clock;
    }

    pub fn password(&mut self, holder: impl Into<String>) {
        self.notes.insert(Note::Password(holder.into()));
    }
}

#[derive(Default)]
pub(crate) struct Findings(IndexMap<Note, Vec<Place>>);

impl Findings {
    pub fn add(&mut self, workflow: &str, task: Option<&str>, notes: Notes) {
        for note in notes.notes {
            let place = Place { workflow: workflow.to_owned(), task: task.map(str::to_owned) };
            self.0.entry(note).or_default().push(place);
        }
    }

    pub fn finish(self) -> Report {
        let mut report = Report::default();
        for (note, places) in self.0 {
            match note {
                Note::Supply(kind, name, advice) => report.supply.push(Need { kind, name, advice, places }),
                Note::Unsupported(message) => report.unsupported.push(Finding { message, places }),
                Note::Difference(message) => report.differences.push(Finding { message, places }),
                Note::Password(message) => report.passwords.push(Finding { message, places }),
            }
        }
        report.supply.sort_by_key(|need| need.kind);
        report
    }
}

/// Why nothing can be imported. It starts with the file and the place in it.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub(crate) String);

impl Error {
    /// Every workflow has been left out.
    pub(crate) fn of_all(left_out: &[LeftOut]) -> Self {
        Self(Vec::from_iter(left_out.iter().map(LeftOut::to_string)).join("\n"))
    }
}
