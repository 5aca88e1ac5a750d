//! How launchers name their jobs and say what became of them, and how each kind of job is reached.

use porpoise_proto::MAX_JOB_ID_BYTES;

use super::command::{Call, Engine, Launcher, Submission};

/// Past this, an attempt's oldest ids are dropped, and its later ones are still followed.
const MAX_IDS: usize = 64;
/// An id is in the first part of its line.
const MAX_LINE_BYTES: usize = 4 << 10;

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
enum Kind {
    Yarn,
    SparkDriver,
    SparkPod,
    Flink,
    MapReduce,
    /// It ends with its launcher.
    Attached,
}

fn kind(id: &str) -> Option<Kind> {
    let numbered = |start: &str| {
        id.strip_prefix(start).is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
    };
    let is_plain = id.len() <= MAX_JOB_ID_BYTES && id.starts_with(|c: char| c.is_ascii_alphanumeric());
    Some(match id {
        _ if !is_plain => return None,
        _ if numbered("application_") => Kind::Yarn,
        _ if numbered("driver-") => Kind::SparkDriver,
        _ if numbered("job_") => Kind::MapReduce,
        _ if numbered("job_local") || numbered("app-") || numbered("local-") => Kind::Attached,
        _ if id.len() == 32 && id.bytes().all(|byte| byte.is_ascii_hexdigit()) => Kind::Flink,
        _ if id.split_once(':').is_some_and(|(_, pod)| pod.ends_with("-driver")) => Kind::SparkPod,
        _ => return None,
    })
}

/// The word that follows `phrase` in `text`.
fn word_after<'a>(text: &'a str, phrase: &str) -> Option<&'a str> {
    let rest = text.split_once(phrase)?.1.trim_start_matches(' ');
    let word = rest.split(|c: char| !c.is_ascii_alphanumeric() && !"_-:.".contains(c)).next()?;
    Some(word.trim_end_matches(['.', ':']))
}

/// Reads a launcher's output.
pub(super) struct Scanner {
    engine: Engine,
    is_sql: bool,
    line: Vec<u8>,
    pub ids: Vec<String>,
    /// Flink's SQL client exits with 0 after one.
    pub error: Option<String>,
    /// The last line about a standalone Spark driver, which no command can be asked about.
    driver: String,
}

impl Scanner {
    pub fn new(engine: Engine, is_sql: bool) -> Self {
        Self { engine, is_sql, line: Vec::new(), ids: Vec::new(), error: None, driver: String::new() }
    }

    /// The ids that are new.
    pub fn push(&mut self, bytes: &[u8]) -> Vec<String> {
        let mut new = Vec::new();
        for part in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.line.extend(part.iter().take(MAX_LINE_BYTES - self.line.len()));
            if part.ends_with(b"\n") {
                let line = String::from_utf8_lossy(&std::mem::take(&mut self.line)).into_owned();
                new.extend(self.read(&line));
            }
        }
        new
    }

    fn read(&mut self, line: &str) -> Option<String> {
        if self.engine == Engine::Flink && self.is_sql && line.contains("[ERROR] ") {
            self.error.get_or_insert("Flink could not execute a statement; the log says why".into());
        }
        if line.contains("State of driver ") {
            self.driver = line.into();
        }
        let phrases: &[&str] = match self.engine {
            Engine::Spark => &[
                "Submitted application ",
                "successfully submitted as ",
                "submission ID ",
                "with app ID ",
                "Application Id: ",
            ],
            Engine::Flink => &["Submitted application ", "submitted with JobID ", "Job ID: "],
            Engine::MapReduce => &["Submitted application ", "Running job: "],
        };
        let id =
            phrases.iter().filter_map(|phrase| word_after(line, phrase)).find(|id| kind(id).is_some())?;
        // A MapReduce job and its YARN application share their numbers.
        let id =
            if self.engine == Engine::MapReduce { id.replace("application_", "job_") } else { id.into() };
        if self.ids.contains(&id) {
            return None;
        }
        self.ids.push(id.clone());
        self.ids.drain(..self.ids.len().saturating_sub(MAX_IDS));
        Some(id)
    }

    /// How a job ended, if its launcher is the one to say so.
    pub fn told(&self, id: &str) -> Option<State> {
        named(word_after(&self.driver, &format!("State of driver {id} is "))?)
            .filter(|state| *state != State::Running)
    }
}

/// How to reach a job that can outlive its launcher.
pub(super) struct Control {
    pub kill: Call,
    pub status: Option<Call>,
}

impl Control {
    pub fn of(submission: &Submission, id: &str) -> Option<Self> {
        let both = |call: &dyn Fn(&str) -> Call, [kill, status]: [&str; 2]| {
            Some(Self { kill: call(kill), status: Some(call(status)) })
        };
        let (master, mode) = (submission.master(), submission.deploy_mode());
        match kind(id)? {
            Kind::Attached => None,
            Kind::Yarn => both(
                &|verb| Launcher::HADOOP.sibling("yarn").with(&["application", verb, id]),
                ["-kill", "-status"],
            ),
            Kind::MapReduce => both(
                &|verb| Launcher::HADOOP.sibling("mapred").with(&["job", verb, id]),
                ["-kill", "-status"],
            ),
            Kind::SparkPod => both(
                &|verb| Launcher::SPARK.with(&["--master", master, verb, id]).and(submission.spark_conf()),
                ["--kill", "--status"],
            ),
            Kind::SparkDriver => {
                let kill = Launcher::SPARK.sibling("spark-class").with(&[
                    "org.apache.spark.deploy.Client",
                    "kill",
                    master,
                    id,
                ]);
                Some(Self { kill, status: None })
            }
            // Its cluster is in the launcher, or is a YARN application that has an id of its own.
            Kind::Flink if matches!(mode, "local" | "yarn-per-job" | "yarn-application") => None,
            Kind::Flink => Some(Self {
                kill: Launcher::FLINK.with(&["cancel"]).and(submission.flink_conf()).and([id]),
                status: Some(Launcher::FLINK.with(&["list", "--all"]).and(submission.flink_conf())),
            }),
        }
    }
}

fn named(word: &str) -> Option<State> {
    match word.to_ascii_uppercase().as_str() {
        "SUCCEEDED" | "FINISHED" => Some(State::Succeeded),
        "FAILED" | "KILLED" | "CANCELED" | "ERROR" => Some(State::Failed(word.into())),
        "" | "UNKNOWN" => None,
        _ => Some(State::Running),
    }
}

/// What a command's output says of a job, if anything.
pub(super) fn state(id: &str, text: &str, succeeded: bool) -> Option<State> {
    let (phrase, forgotten): (_, &[&str]) = match kind(id)? {
        Kind::Yarn => ("Final-State :", &["doesn't exist in RM"]),
        Kind::MapReduce => ("Job state:", &["Could not find job"]),
        Kind::SparkPod => ("phase:", &["Application not found"]),
        Kind::SparkDriver => ("State of driver", &["has already finished or does not exist", "is KILLED"]),
        Kind::Flink => {
            let line = text.lines().find(|line| line.contains(&format!(" : {id} : ")));
            return match line.and_then(|line| line.trim_end().rsplit_once('(')) {
                Some((_, word)) => named(word.trim_end_matches(')')),
                None => succeeded.then_some(State::Forgotten),
            };
        }
        Kind::Attached => return Some(State::Forgotten),
    };
    if forgotten.iter().any(|it| text.contains(it)) {
        Some(State::Forgotten)
    } else {
        named(word_after(text, phrase)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FLINK: &str = "0123456789abcdef0123456789abcdef";

    #[test]
    fn an_id_is_found_once_wherever_the_reads_fall() {
        let flink = format!("Job has been submitted with JobID {FLINK}\r\nJob ID: {FLINK}\n");
        for (engine, output, id) in [
            (
                Engine::Spark,
                "Submitted application: Pi\nsaw application_1_0001\nINFO Submitted application application_17_0042\n",
                "application_17_0042",
            ),
            (
                Engine::Spark,
                "Deployed Spark application pi with submission ID etl:pi-1a-driver into Kubernetes\n",
                "etl:pi-1a-driver",
            ),
            (
                Engine::MapReduce,
                "Submitted application application_17_0042\nRunning job: job_17_0042\n",
                "job_17_0042",
            ),
            (Engine::Flink, &flink, FLINK),
        ] {
            for size in 1..=output.len() {
                let mut scanner = Scanner::new(engine, false);
                assert_eq!(
                    Vec::from_iter(output.as_bytes().chunks(size).flat_map(|it| scanner.push(it))),
                    [id]
                );
            }
        }
    }

    #[test]
    fn only_a_clear_answer_is_a_state() {
        let yarn = |text| state("application_1_0001", text, true);
        assert_eq!(yarn("\tState : RUNNING\n\tFinal-State : UNDEFINED\n"), Some(State::Running));
        assert_eq!(
            yarn("\tState : FINISHED\n\tFinal-State : FAILED\n"),
            Some(State::Failed("FAILED".into()))
        );
        assert_eq!(yarn("Retrying connect to server"), None);
        let listed = format!("01.02.2026 10:00:00 : {FLINK} : odd (FINISHED) name (RUNNING)\n");
        assert_eq!(state(FLINK, &listed, true), Some(State::Running));
        assert_eq!(state(FLINK, "No running jobs.", true), Some(State::Forgotten));
        assert_eq!(state(FLINK, "Connection refused", false), None);
    }
}
