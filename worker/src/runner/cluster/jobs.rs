//! The kinds of job, the commands that reach each, and what their answers mean.

use porpoise_proto::MAX_JOB_ID_BYTES;

use super::{
    command::{Call, Engine, Launcher, Submission},
    settings::{FLINK_TARGET, SPARK_MASTER},
};

#[derive(Clone, Debug, PartialEq)]
pub(super) enum State {
    Running,
    Succeeded,
    /// With the engine's word for it.
    Failed(String),
    /// The cluster answers, and does not know the job.
    Forgotten,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Yarn,
    SparkDriver,
    SparkPod,
    Flink,
    MapReduce,
    /// It ends with its launcher.
    Attached,
}

pub(super) fn kind(id: &str) -> Option<Kind> {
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
pub(super) fn word_after<'a>(text: &'a str, phrase: &str) -> Option<&'a str> {
    let rest = text.split_once(phrase)?.1.trim_start_matches([' ', '"']);
    Some(rest.split(|c| !is_in_a_word(c)).next()?.trim_end_matches(['.', ':']))
}

/// One way to reach a job that can outlive its launcher.
pub(super) struct Control {
    pub kill: Call,
    pub status: Option<Call>,
}

impl Control {
    /// The best first. There is none for a job that ends with its launcher, or with another job.
    pub fn all(submission: &Submission, id: &str) -> Vec<Self> {
        let both = |call: &dyn Fn(&str) -> Call, [kill, status]: [&str; 2]| Self {
            kill: call(kill),
            status: Some(call(status)),
        };
        let yarn = |id: &str| {
            both(
                &|verb| Launcher::HADOOP.sibling("yarn").with(&["application", verb, id]),
                ["-kill", "-status"],
            )
        };
        let (settings, master) = (&submission.settings, submission.master());
        let spark_submit = || {
            let call = |verb: &str| Launcher::SPARK.with(&[]).flag("--master", master).and([verb, id]);
            both(
                &|verb| call(verb).and(submission.spark_conf()).and(&settings.connection),
                ["--kill", "--status"],
            )
        };
        match kind(id) {
            None | Some(Kind::Attached) => Vec::new(),
            Some(Kind::Yarn) => vec![yarn(id)],
            Some(Kind::MapReduce) => {
                let mapred = both(
                    &|verb| Launcher::HADOOP.sibling("mapred").with(&["job", verb, id]),
                    ["-kill", "-status"],
                );
                // For a job that has ended, `mapred` turns to a history server, which a cluster need not have.
                let yarn = yarn(&id.replace("job_", "application_"));
                match submission.has_yarn {
                    true => vec![Self { status: yarn.status.clone(), ..mapred }, yarn],
                    false => vec![mapred],
                }
            }
            Some(Kind::SparkPod) => vec![spark_submit()],
            // A launcher that is set to use REST falls back to the master's own port.
            Some(Kind::SparkDriver) => {
                let client = ["org.apache.spark.deploy.Client", "kill", master, id];
                let own_port =
                    Self { kill: Launcher::SPARK.sibling("spark-class").with(&client), status: None };
                submission.rest_master.is_some().then(spark_submit).into_iter().chain([own_port]).collect()
            }
            // Its cluster is in the launcher, or is a YARN application that has an id of its own.
            Some(Kind::Flink)
                if matches!(settings.get(FLINK_TARGET), "local" | "yarn-per-job" | "yarn-application") =>
            {
                Vec::new()
            }
            Some(Kind::Flink) => {
                let call = |verb: &[&str]| {
                    Launcher::FLINK.with(verb).and(submission.flink_conf()).and(&settings.connection)
                };
                vec![Self { kill: call(&["cancel"]).and([id]), status: Some(call(&["list", "--all"])) }]
            }
        }
    }
}

/// Whether a launcher that exits with 0 has thereby seen this job succeed, or with `None`, any that it did not name.
pub(super) fn exit_code_tells(submission: &Submission, id: Option<&str>) -> bool {
    let (settings, kind) = (&submission.settings, id.and_then(kind));
    match (submission.engine, kind) {
        (_, Some(Kind::Attached)) | (Engine::MapReduce, None) => true,
        // Only on YARN does a launcher in cluster mode fail with its job.
        (Engine::Spark, None | Some(Kind::Yarn)) => {
            let is_on_yarn = kind.is_some() || settings.get(SPARK_MASTER).starts_with("yarn");
            !submission.runs_in_the_cluster()
                || is_on_yarn && !settings.is("spark.yarn.submit.waitAppCompletion", "false")
        }
        (Engine::Flink, _) if submission.runs_in_the_cluster() => false,
        (Engine::Flink, _) if settings.own("execution.attached").eq_ignore_ascii_case("false") => false,
        (Engine::Flink, _) => {
            kind.is_none() || matches!(settings.get(FLINK_TARGET), "local" | "yarn-per-job")
        }
        _ => false,
    }
}

pub(super) fn named(word: &str) -> Option<State> {
    match word.to_ascii_uppercase().as_str() {
        "SUCCEEDED" | "FINISHED" => Some(State::Succeeded),
        "FAILED" | "KILLED" | "CANCELED" | "ERROR" => Some(State::Failed(word.into())),
        "" | "UNKNOWN" => None,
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
            let said = word.and_then(|word| match named(word) {
                Some(State::Running) if has_ended => Some(State::Failed(word.into())),
                state => state,
            });
            (said, &["doesn't exist in RM", "Could not find job"])
        }
        Kind::SparkPod => (field("phase:").and_then(named), &["Application not found"]),
        Kind::SparkDriver => (
            word_after(text, "\"driverState\" :")
                .or_else(|| text.rfind(&format!("{id} is ")).and_then(|at| word_after(&text[at..], " is ")))
                .and_then(named),
            &["has already finished or does not exist", "unexpected type SubmissionStatusResponse"],
        ),
        Kind::Flink => {
            let line = text.lines().find(|line| line.contains(&format!(" : {id} : ")));
            return match line.and_then(|line| line.trim_end().rsplit_once('(')) {
                Some((_, word)) => named(word.trim_end_matches(')')),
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
