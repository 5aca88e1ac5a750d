//! Reads a launcher's output for the jobs that it names, and for what it says became of them.

use super::jobs::{Job, Kind, State, kind};
use super::submission::Submission;
use crate::supervisor::Event;

/// Past this, the oldest job that needs no more attention is forgotten.
pub(crate) const MAX_JOBS: usize = 1024;
/// An id is in the first part of its line.
const MAX_LINE_BYTES: usize = 4 << 10;

#[derive(Default)]
pub(crate) struct Scanner {
    line: Vec<u8>,
    pub jobs: Vec<Job>,
    /// What fails the task whatever the launcher's exit code is.
    pub error: Option<String>,
}

impl Scanner {
    pub fn push(&mut self, submission: &mut dyn Submission, bytes: &[u8]) -> Vec<Event> {
        let mut events = Vec::new();
        for part in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.line.extend(part.iter().take(MAX_LINE_BYTES - self.line.len()));
            if part.ends_with(b"\n") {
                let line = String::from_utf8_lossy(&std::mem::take(&mut self.line)).into_owned();
                self.error = self.error.take().or_else(|| submission.read_error(&line).map(Into::into));
                events.extend(submission.read_id(&line).and_then(|id| self.add(id)));
                let state = submission.read_state(&line, &self.jobs);
                events.extend(state.and_then(|(id, state)| self.end(&id, state)));
            }
        }
        events
    }

    fn add(&mut self, id: String) -> Option<Event> {
        if self.jobs.iter().any(|job| job.id == id) {
            return None;
        }
        if self.jobs.len() == MAX_JOBS {
            let is_done = |job: &Job| match &job.end {
                Some(state) => *state == State::Succeeded,
                None => kind(&job.id) == Some(Kind::Attached),
            };
            let oldest = self.jobs.iter().position(is_done).unwrap_or_else(|| {
                self.error.get_or_insert(format!(
                    "more than {MAX_JOBS} jobs were submitted and not seen to succeed"
                ));
                0
            });
            self.jobs.remove(oldest);
        }
        self.jobs.push(Job { id: id.clone(), end: None });
        Some(Event::JobSubmitted(id))
    }

    /// Records a state if it is the first final one of a job.
    pub fn end(&mut self, id: &str, state: State) -> Option<Event> {
        let job =
            self.jobs.iter_mut().find(|job| job.id == id && job.end.is_none() && state != State::Running)?;
        job.end = Some(state);
        Some(Event::JobEnded(id.into()))
    }
}
