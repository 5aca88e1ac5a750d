//! Searching the logs of a run.

use std::{fmt, str::FromStr};

use porpoise_schema::{AttemptId, RunId, api, keys};

use crate::error::{Error, Result, damaged};
use crate::rules::grep::{Grep, MAX_GREP_BYTES};
use crate::{plans::Plans, storage::Db, workers::Logs};

/// A page ends early once this much has been searched. Each read counts as at least `READ_BYTES`.
const BYTES_A_PAGE: usize = 64 << 20;
const READ_BYTES: usize = 32 << 10;

/// Where a search goes on.
#[derive(Clone, Copy, Debug, Default)]
pub struct LogCursor {
    task: u32,
    attempt: u32,
    offset: u64,
    /// How many lines come before that.
    lines: u64,
}

impl fmt::Display for LogCursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}.{}", self.task, self.attempt, self.offset, self.lines)
    }
}

impl FromStr for LogCursor {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let numbers: Option<Vec<u32>> = text.split('.').map(|part| part.parse().ok()).collect();
        match numbers.as_deref() {
            Some(&[task, attempt, offset, lines]) => {
                Ok(Self { task, attempt, offset: offset.into(), lines: lines.into() })
            }
            _ => Err(Error::bad_cursor()),
        }
    }
}

pub struct LogSearch {
    pub(crate) db: Db,
    pub(crate) plans: Plans,
    pub(crate) logs: Logs,
}

impl LogSearch {
    /// The lines that hold `text`, in every attempt of a run or of one of its tasks.
    pub async fn find(
        &self,
        (run, task): (RunId, Option<u32>),
        text: &str,
        cursor: Option<LogCursor>,
        limit: usize,
    ) -> Result<api::Page<api::LogMatch>> {
        let first = LogCursor { task: task.unwrap_or(0), ..LogCursor::default() };
        self.search(run, |it| task.is_none_or(|task| task == it.task), text, cursor.unwrap_or(first), limit)
            .await
    }

    /// The same in one attempt.
    pub async fn find_in(
        &self,
        attempt: AttemptId,
        text: &str,
        cursor: Option<LogCursor>,
        limit: usize,
    ) -> Result<api::Page<api::LogMatch>> {
        let first = LogCursor { task: attempt.task, attempt: attempt.number, ..LogCursor::default() };
        self.search(attempt.run, |it| it == attempt, text, cursor.unwrap_or(first), limit).await
    }

    /// It ends at the first attempt that is not wanted.
    async fn search(
        &self,
        run: RunId,
        is_wanted: impl Fn(AttemptId) -> bool,
        text: &str,
        mut at: LogCursor,
        limit: usize,
    ) -> Result<api::Page<api::LogMatch>> {
        if !(1..=MAX_GREP_BYTES).contains(&text.len()) || text.contains('\n') {
            return Err(Error::Invalid(format!(
                "the text to find is one line of 1 to {MAX_GREP_BYTES} bytes"
            )));
        }
        let (_, plan) = self.plans.of_run(run).await?;
        let (mut items, mut bytes) = (Vec::new(), 0);
        while let Some((key, _)) =
            self.db.first(&keys::logs_from(AttemptId { run, task: at.task, number: at.attempt })).await?
        {
            let (attempt, _) = keys::parse_log_end(&key).ok_or_else(|| damaged("a log's key"))?;
            if !is_wanted(attempt) {
                break;
            } else if (attempt.task, attempt.number) != (at.task, at.attempt) {
                at = LogCursor { task: attempt.task, attempt: attempt.number, offset: 0, lines: 0 };
            }
            let (mut grep, mut offset) = (Grep::new(text, at.offset, at.lines + 1), at.offset);
            loop {
                if items.len() == limit || bytes >= BYTES_A_PAGE {
                    let next = LogCursor { offset: grep.offset, lines: grep.line - 1, ..at };
                    return Ok(api::Page { items, next: Some(next.to_string()) });
                }
                let read = self.logs.read(attempt, offset).await?;
                (offset, bytes) = (read.offset, bytes + read.data.len().max(READ_BYTES));
                items.extend(grep.feed(&read.data, limit - items.len()).into_iter().map(
                    |(line, offset, text)| {
                        let (run, task) = (run.to_string(), plan.name(attempt.task).into());
                        api::LogMatch { run, task, attempt: attempt.number, line, offset, text }
                    },
                ));
                if read.data.is_empty() {
                    break;
                }
            }
            at = LogCursor { task: attempt.task, attempt: attempt.number + 1, offset: 0, lines: 0 };
        }
        Ok(api::Page { items, next: None })
    }
}
