//! The kinds of job, and what the answers about them mean.

use porpoise_proto::MAX_JOB_ID_BYTES;

pub(crate) struct Job {
    pub id: String,
    /// How it ended, if that is known.
    pub end: Option<State>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum State {
    Running,
    Succeeded,
    /// With the engine's word for it.
    Failed(String),
    /// The cluster answers, and does not know the job.
    Forgotten,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Yarn,
    SparkDriver,
    SparkPod,
    Flink,
    MapReduce,
    /// It ends with its launcher.
    Attached,
}

pub(crate) fn kind(id: &str) -> Option<Kind> {
    let numbered = |start: &str| {
        id.strip_prefix(start).is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
    };
    let is_plain =
        |name: &str| name.starts_with(|c: char| c.is_ascii_alphanumeric()) && name.chars().all(is_in_a_word);
    Some(match id {
        _ if id.len() > MAX_JOB_ID_BYTES || !id.split(':').all(is_plain) => return None,
        _ if id.contains(':') => Kind::SparkPod,
        _ if numbered("application_") => Kind::Yarn,
        _ if numbered("driver-") => Kind::SparkDriver,
        _ if numbered("job_") => Kind::MapReduce,
        _ if numbered("job_local") || numbered("app-") || numbered("local-") => Kind::Attached,
        _ if id.len() == 32 && id.bytes().all(|byte| byte.is_ascii_hexdigit()) => Kind::Flink,
        _ => return None,
    })
}

fn is_in_a_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || "_-:.".contains(c)
}

/// The word that follows `phrase` in `text`.
pub(crate) fn word_after<'a>(text: &'a str, phrase: &str) -> Option<&'a str> {
    let rest = text.split_once(phrase)?.1.trim_start_matches([' ', '"']);
    Some(rest.split(|c| !is_in_a_word(c)).next()?.trim_end_matches(['.', ':']))
}

/// The first id that follows one of `phrases`.
pub(crate) fn id_after<'a>(line: &'a str, phrases: &[&str]) -> Option<&'a str> {
    // Much that an app prints looks like a pod's id, so that needs more of the launcher's words around it.
    let names_a_pod = line.contains("submission ID ") && line.to_lowercase().contains("application ");
    let is_id = |id: &&str| kind(id).is_some_and(|kind| kind != Kind::SparkPod || names_a_pod);
    phrases.iter().filter_map(|phrase| word_after(line, phrase)).find(is_id)
}

pub(crate) fn parse_state(word: &str) -> Option<State> {
    match word.to_ascii_uppercase().as_str() {
        "SUCCEEDED" | "FINISHED" => Some(State::Succeeded),
        "FAILED" | "KILLED" | "CANCELED" | "ERROR" => Some(State::Failed(word.into())),
        // One that is being cancelled can neither be followed nor be taken for ended.
        "" | "UNKNOWN" | "CANCELLING" => None,
        _ => Some(State::Running),
    }
}

/// What `mapred` prints of a job that has ended, before it waits for a history server.
pub(super) const REDIRECTED: &str = "Application state is completed. FinalApplicationStatus=";

/// What a command's output says of a job, if anything.
pub(super) fn state(id: &str, text: &str, succeeded: bool) -> Option<State> {
    let field = |name: &str| {
        text.lines()
            .map(str::trim)
            .find(|line| line.starts_with(name))
            .and_then(|line| word_after(line, name))
    };
    let (said, forgotten): (_, &[&str]) = match kind(id)? {
        Kind::Yarn | Kind::MapReduce => {
            let redirected = word_after(text, REDIRECTED);
            let has_ended =
                redirected.is_some() || matches!(field("State :"), Some("FINISHED" | "FAILED" | "KILLED"));
            let word = redirected.or(field("Final-State :")).or(field("Job state:"));
            let said = word.and_then(|word| match parse_state(word) {
                Some(State::Running) if has_ended => Some(State::Failed(word.into())),
                state => state,
            });
            (said, &["doesn't exist in RM", "Could not find job"])
        }
        Kind::SparkPod => (field("phase:").and_then(parse_state), &["Application not found"]),
        Kind::SparkDriver => (
            word_after(text, "\"driverState\" :")
                .or_else(|| text.rfind(&format!("{id} is ")).and_then(|at| word_after(&text[at..], " is ")))
                .and_then(parse_state),
            &["has already finished or does not exist", "unexpected type SubmissionStatusResponse"],
        ),
        Kind::Flink => {
            let line = text.lines().find(|line| line.contains(&format!(" : {id} : ")));
            return match line.and_then(|line| line.trim_end().rsplit_once('(')) {
                Some((_, word)) => parse_state(word.trim_end_matches(')')),
                None => succeeded.then_some(State::Forgotten),
            };
        }
        Kind::Attached => return Some(State::Forgotten),
    };
    said.or_else(|| forgotten.iter().any(|it| text.contains(it)).then_some(State::Forgotten))
}

#[cfg(test)]
mod tests {
    use super::*;

    const FLINK: &str = "0123456789abcdef0123456789abcdef";

    #[test]
    fn only_a_clear_answer_is_a_state() {
        let failed = |word: &str| Some(State::Failed(word.into()));
        let yarn = |text| state("application_1_0001", text, true);
        assert_eq!(yarn("\tState : RUNNING\n\tFinal-State : UNDEFINED\n"), Some(State::Running));
        assert_eq!(yarn("\tState : FINISHED\n\tFinal-State : FAILED\n"), failed("FAILED"));
        assert_eq!(yarn("\tState : FINISHED\n\tFinal-State : UNDEFINED\n"), failed("UNDEFINED"));
        assert_eq!(yarn("Retrying connect to server"), None);
        let listed = format!("01.02.2026 10:00:00 : {FLINK} : odd (FINISHED) name (RUNNING)\n");
        assert_eq!(state(FLINK, &listed, true), Some(State::Running));
        assert_eq!(state(FLINK, &format!("now : {FLINK} : a (CANCELLING)"), true), None);
        assert_eq!(state(FLINK, "No running jobs.", true), Some(State::Forgotten));
        assert_eq!(state(FLINK, "Connection refused", false), None);
        let driver = |text| state("driver-1-0", text, true);
        assert_eq!(driver("{\n  \"driverState\" : \"FAILED\",\n  \"success\" : true\n}"), failed("FAILED"));
        assert_eq!(
            driver("State of driver-1-0 is RUNNING\nState of driver driver-1-0 is KILLED, exiting"),
            failed("KILLED")
        );
    }
}
