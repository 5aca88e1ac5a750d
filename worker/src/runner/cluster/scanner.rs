//! Reads a launcher's output for the jobs that it names, and for what it says became of them.

use super::{
    command::Engine,
    jobs::{Kind, State, kind, named, word_after},
};

/// Past this, the oldest job that needs no more attention is forgotten.
const MAX_JOBS: usize = 1024;
/// An id is in the first part of its line.
const MAX_LINE_BYTES: usize = 4 << 10;

#[derive(Debug, PartialEq)]
pub(super) enum Event {
    Submitted(String),
    Ended(String),
}

pub(super) struct Job {
    pub id: String,
    /// How it ended, if that is known.
    pub end: Option<State>,
}

pub(super) struct Scanner {
    engine: Engine,
    is_sql: bool,
    line: Vec<u8>,
    pub jobs: Vec<Job>,
    /// What fails the task whatever the launcher's exit code is.
    pub error: Option<String>,
    /// The masters, if Spark submitted to their REST servers.
    pub rest_master: Option<String>,
    /// The YARN application whose report comes next, and its state, once that is a final one.
    reported: Option<(String, String)>,
    /// The pod whose namespace comes next.
    pod: String,
}

impl Scanner {
    pub fn new(engine: Engine, is_sql: bool) -> Self {
        let (line, jobs, pod) = Default::default();
        Self { engine, is_sql, line, jobs, error: None, rest_master: None, reported: None, pod }
    }

    pub fn push(&mut self, bytes: &[u8]) -> Vec<Event> {
        let mut events = Vec::new();
        for part in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.line.extend(part.iter().take(MAX_LINE_BYTES - self.line.len()));
            if part.ends_with(b"\n") {
                let line = String::from_utf8_lossy(&std::mem::take(&mut self.line)).into_owned();
                self.read_errors(&line);
                events.extend(self.read_id(&line).and_then(|id| self.add(id)));
                events.extend(self.read_end(&line).and_then(|(id, state)| self.end(&id, state)));
            }
        }
        events
    }

    fn read_errors(&mut self, line: &str) {
        let error = match self.engine {
            // It exits with 0 all the same.
            Engine::Flink if self.is_sql && line.contains("[ERROR] ") => {
                "Flink could not execute a statement; the log says why"
            }
            Engine::Flink if line.contains("Create flink application cluster ") => {
                "Flink started a cluster in kubernetes-application mode, whose job cannot be followed and may \
                 still be running; submit it to a session cluster"
            }
            _ => return,
        };
        self.error.get_or_insert(error.into());
    }

    fn read_id(&mut self, line: &str) -> Option<String> {
        let phrases: &[&str] = match self.engine {
            Engine::Spark => &[
                "Submitted application ",
                "Application report for ",
                "successfully submitted as ",
                "successfully created as ",
                "submission ID ",
                "with app ID ",
                "Application Id: ",
            ],
            Engine::Flink => &["Submitted application ", "submitted with JobID ", "Job ID: "],
            Engine::MapReduce => &["Submitted application ", "Running job: "],
        };
        if self.engine == Engine::Spark {
            if let Some((_, master)) = line.split_once("request to launch an application in ") {
                self.rest_master = master.split_whitespace().next().map(|it| it.trim_end_matches('.').into());
            } else if line.contains("Submission successfully created as ") {
                self.rest_master.get_or_insert_default();
            } else if line.contains("Falling back to legacy submission gateway") {
                self.rest_master = None;
            }
            // The launcher describes its driver's pod before it names it, and Spark 2 never names it.
            let pod = std::mem::take(&mut self.pod);
            match line.strip_prefix("\t ").and_then(|field| field.trim_end().split_once(": ")) {
                Some(("pod name", name)) => self.pod = name.into(),
                Some(("namespace", namespace)) => {
                    return Some(format!("{namespace}:{pod}")).filter(|id| kind(id).is_some());
                }
                _ => {}
            }
        }
        // Much that an app prints looks like a pod's id, so that needs more of the launcher's words around it.
        let names_a_pod = line.contains("submission ID ") && line.to_lowercase().contains("application ");
        let is_id = |id: &&str| kind(id).is_some_and(|kind| kind != Kind::SparkPod || names_a_pod);
        let id = phrases.iter().filter_map(|phrase| word_after(line, phrase)).find(is_id)?;
        // A MapReduce job and its YARN application share their numbers.
        Some(if self.engine == Engine::MapReduce { id.replace("application_", "job_") } else { id.into() })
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
        Some(Event::Submitted(id))
    }

    fn read_end(&mut self, line: &str) -> Option<(String, State)> {
        let (id, word) = match self.engine {
            Engine::Spark => return self.read_sparks_end(line),
            Engine::Flink => {
                (word_after(line, "Job with JobID ")?, line.contains(" has finished").then_some("FINISHED")?)
            }
            Engine::MapReduce => {
                let id = word_after(&line[line.find("Job job_")?..], "Job ")?;
                let succeeded = line.contains(" completed successfully").then_some("SUCCEEDED");
                (id, word_after(line, " failed with state ").or(succeeded)?)
            }
        };
        Some((id.into(), named(word)?))
    }

    fn read_sparks_end(&mut self, line: &str) -> Option<(String, State)> {
        if let Some(id) = word_after(line, "Application report for ") {
            let state =
                word_after(line, "(state: ").filter(|&it| named(it).is_some_and(|it| it != State::Running));
            self.reported = state.map(|state| (id.into(), state.into()));
            // FINISHED says only that it has ended, and the next lines say how.
            return self
                .reported
                .clone()
                .filter(|(_, state)| state != "FINISHED")
                .map(|(id, word)| (id, State::Failed(word)));
        }
        if let Some(word) = line.trim().strip_prefix("final status: ") {
            let state = if word == "SUCCEEDED" { State::Succeeded } else { State::Failed(word.into()) };
            return Some((self.reported.take()?.0, state));
        }
        if let Some(id) = word_after(line, "State of driver ").or_else(|| word_after(line, "State of ")) {
            let about = &line[line.find(id)?..];
            return Some((
                id.into(),
                named(word_after(about, " is now ").or_else(|| word_after(about, " is "))?)?,
            ));
        }
        let is_of_the_pod = line.trim().starts_with("phase: ") || line.contains("Application status for ");
        let word = word_after(line, "phase: ").filter(|_| is_of_the_pod)?;
        let pod = self.jobs.iter().rfind(|job| kind(&job.id) == Some(Kind::SparkPod))?;
        Some((pod.id.clone(), named(word)?))
    }

    /// Records a state if it is the first final one of a job.
    pub fn end(&mut self, id: &str, state: State) -> Option<Event> {
        let job =
            self.jobs.iter_mut().find(|job| job.id == id && job.end.is_none() && state != State::Running)?;
        job.end = Some(state);
        Some(Event::Ended(id.into()))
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
                "submission ID 12:30\nSubmitted application a:b\nDeployed Spark application pi with submission ID etl:pi-1a-driver into Kubernetes\n",
                "etl:pi-1a-driver",
            ),
            (
                Engine::Spark,
                "\t pod name: nightly\n\t namespace: app-1\nWaiting for application pi with submission ID app-1:nightly to finish...\n",
                "app-1:nightly",
            ),
            (
                Engine::Spark,
                "Submission successfully created as driver-20300101-0001. Polling submission state...\n",
                "driver-20300101-0001",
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
                    [Event::Submitted(id.into())]
                );
            }
        }
    }

    #[test]
    fn only_a_final_state_is_an_end() {
        let failed = |word: &str| Some(State::Failed(word.into()));
        let report = |state, status| {
            format!(
                "INFO Client: Application report for application_1_0001 (state: {state})\nINFO Client:\n\t final status: {status}"
            )
        };
        let driver = |said| format!("Driver successfully submitted as driver-1-0\nState of {said}");
        let pod = |said| format!("Waiting for application pi with submission ID etl:pi to finish...\n{said}");
        let mr = |said| {
            format!("INFO mapreduce.Job: Running job: job_1_0001\nINFO mapreduce.Job: Job job_1_0001 {said}")
        };
        let flink =
            format!("Job has been submitted with JobID {FLINK}\nJob with JobID {FLINK} has finished.");
        for (engine, output, end) in [
            (Engine::Spark, report("RUNNING", "UNDEFINED"), None),
            (Engine::Spark, report("ACCEPTED", "FAILED"), None),
            (Engine::Spark, report("FINISHED", "FAILED"), failed("FAILED")),
            (Engine::Spark, report("KILLED", "KILLED"), failed("KILLED")),
            (Engine::Spark, report("FINISHED", "SUCCEEDED"), Some(State::Succeeded)),
            (Engine::Spark, driver("driver-1-0 is RUNNING"), None),
            (Engine::Spark, driver("driver driver-1-0 is now SUBMITTED."), None),
            (Engine::Spark, driver("driver driver-1-0 is now ERROR."), failed("ERROR")),
            (
                Engine::Spark,
                driver("driver driver-1-0 is FINISHED, exiting spark-submit JVM."),
                Some(State::Succeeded),
            ),
            (Engine::Spark, pod("Application status for spark-1 (phase: Pending)"), None),
            (Engine::Spark, pod("Application status for spark-1 (phase: Failed)"), failed("Failed")),
            (Engine::Spark, pod("\t phase: Succeeded"), Some(State::Succeeded)),
            (Engine::MapReduce, mr("running in uber mode : false"), None),
            (Engine::MapReduce, mr("failed with state KILLED due to: a user"), failed("KILLED")),
            (Engine::MapReduce, mr("completed successfully"), Some(State::Succeeded)),
            (Engine::Flink, flink, Some(State::Succeeded)),
        ] {
            let mut scanner = Scanner::new(engine, false);
            scanner.push(format!("{output}\n").as_bytes());
            assert_eq!(Vec::from_iter(scanner.jobs.into_iter().map(|job| job.end)), [end], "{output}");
        }
    }

    #[test]
    fn a_failure_is_not_crowded_out_by_later_jobs() {
        let mut scanner = Scanner::new(Engine::MapReduce, false);
        for n in 0..=MAX_JOBS {
            let end = if n == 0 { "failed with state FAILED" } else { "completed successfully" };
            scanner.push(format!("Running job: job_1_{n}\nJob job_1_{n} {end}\n").as_bytes());
        }
        assert_eq!(
            (scanner.jobs.len(), scanner.jobs[0].id.as_str(), scanner.error),
            (MAX_JOBS, "job_1_0", None)
        );
    }
}
