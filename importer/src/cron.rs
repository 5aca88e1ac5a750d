//! Turns cron's tables into workflows: one for each line that has a command.

mod table;

use porpoise_schema::workflow;

use self::table::{Job, Line};
use crate::file::{File, file_names};
use crate::mapping::Options;
use crate::report::{Error, Findings, Kind, LeftOut, Notes, Report};
use crate::task::words::quote;
use crate::yaml::{Map, Yaml, literal};
use crate::{names, passwords};

pub const MAX_TABLE_BYTES: usize = 1 << 20;

/// These understand the script that is put around a command.
const POSIX_SHELLS: [&str; 6] = ["sh", "bash", "dash", "ash", "ksh", "zsh"];
/// Those that cron itself reads, and gives no meaning here.
const UNKEPT: [&str; 2] = ["RANDOM_DELAY", "MLS_LEVEL"];

/// `source` names the table in messages. One of the system's names a user on each line.
pub fn convert(
    source: &str,
    bytes: &[u8],
    is_system: bool,
    options: &Options,
) -> Result<(Vec<File>, Report), Error> {
    let text = str::from_utf8(bytes).map_err(|error| {
        let line = 1 + bytes[..error.valid_up_to()].iter().filter(|&&byte| byte == b'\n').count();
        Error(format!("{source}:{line}: this is not UTF-8: convert the table with iconv"))
    })?;
    if text.trim_end().contains('\r') && !text.contains('\n') {
        return Err(Error(format!("{source}: its lines end in carriage returns, and cron needs line feeds")));
    }
    let (mut jobs, mut left_out) = (Vec::new(), Vec::new());
    let mut leave_out = |number, workflow: &str, reason| {
        left_out.push(LeftOut { place: format!("{source}:{number}"), workflow: workflow.into(), reason })
    };
    for Line { number, job } in table::read(text, is_system) {
        match job {
            Ok(job) => jobs.push((number, job)),
            Err(reason) => leave_out(number, &format!("line {number}"), reason),
        }
    }
    let programs = Vec::from_iter(jobs.iter().map(|(_, job)| program(&job.command)));
    let names = names::distinct(&programs, names::legal, '-');
    let file_names = file_names(&Vec::from_iter(names.iter().map(String::as_str)));
    let (mut files, mut findings) = (Vec::new(), Findings::default());
    for (((number, job), name), file_name) in jobs.iter().zip(names).zip(file_names) {
        let mut notes = Notes::default();
        let text = write(job, &name, options, &mut notes);
        match workflow::parse(text.as_bytes()) {
            Err(problems) => leave_out(*number, &name, problems.0[0].message.clone()),
            Ok(_) => {
                findings.add(&name, None, notes);
                files.push(File { file_name, workflow: name, task_count: 1, text });
            }
        }
    }
    match (&files[..], &left_out[..]) {
        ([], []) => Err(Error(format!("{source}: the table has no line with a command"))),
        ([], all) => Err(Error::of_all(all)),
        _ => Ok((files, Report { left_out, ..findings.finish() })),
    }
}

/// The name of what a command runs, as far as its words show that.
fn program(command: &str) -> &str {
    const PREPARING: [&str; 9] = ["cd", "test", "[", "sleep", ".", "source", "export", "command", "umask"];
    const RUNNING: [&str; 14] = [
        "nice", "ionice", "flock", "env", "timeout", "exec", "sudo", "chronic", "sh", "bash", "php", "perl",
        "node", "ruby",
    ];
    let base = |word| {
        str::rsplit(word, '/').next().unwrap_or_default().trim_matches(['\'', '"', '(', ')', '{', '}'])
    };
    let steps = command
        .split([';', '&', '|'])
        .map(|step| step.split_whitespace().map(base).filter(|it| !it.is_empty()));
    let main =
        steps.into_iter().find(|step| step.clone().next().is_some_and(|first| !PREPARING.contains(&first)));
    let is_program = |word: &&str| {
        word.starts_with(char::is_alphabetic)
            && !(RUNNING.contains(word)
                || word.starts_with("python")
                || word.contains('=')
                || word.ends_with(".lock"))
    };
    let found = main.and_then(|mut words| words.find(is_program)).unwrap_or("job");
    found.rsplit_once('.').map_or(found, |(stem, _)| stem)
}

fn write(job: &Job, name: &str, options: &Options, notes: &mut Notes) -> String {
    let mut head = Map::default().with("name", name);
    head.describe(&job.comment);
    let zone = job.variable("CRON_TZ").or(options.timezone);
    head.put_any("timezone", zone.unwrap_or_default());
    match &job.schedule {
        // Cron makes up for no run that it has missed.
        Some(cron) => head.put("schedule", Yaml::Map(Map::default().with("cron", cron).with("missed", "skip").with("enabled", Yaml::bare(false)))),
        None => notes.differs("@reboot has no counterpart, so this has no schedule: have a unit of the machine run `porpoise start`"),
    }
    if zone.is_none() && job.schedule.is_some() {
        notes.supply(
            Kind::Timezone,
            "UTC",
            "cron goes by its machine's clock; name that zone with --timezone",
        );
    }
    if let Some(user) = &job.user {
        let group = options.mapping.groups.get(user).cloned().unwrap_or_else(|| names::legal(user));
        notes.supply(
            Kind::Group,
            &group,
            format!("start a worker on this machine with `--group {group} --task-user {user}`"),
        );
        head.put("group", group);
    } else {
        notes.differs("it runs on any worker, as that worker's task user: start one on this machine with `--task-user` the table's owner");
    }
    match job.variable("MAILTO").or(job.user.as_deref()) {
        Some("") => {}
        to => {
            let advice = "cron mails whatever a command prints. Here that is in its log, and a rule from `porpoise alert set` mails its failures";
            notes.supply(Kind::Alert, to.unwrap_or("the table's owner"), advice);
        }
    }
    let mut out = String::new();
    head.write(&mut out, 0);
    out.push_str("tasks:\n");
    task(job, notes).write_under("run", &mut out, 1);
    out
}

fn task(job: &Job, notes: &mut Notes) -> Map {
    let mut env = Map::default();
    for (name, value) in &job.variables {
        let is_name = name.starts_with(|it: char| !it.is_ascii_digit())
            && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
        if !is_name || name.starts_with("PORPOISE_") || UNKEPT.contains(&name.as_str()) {
            notes.differs(format!("the variable {name:?} is left out"));
            continue;
        }
        if passwords::in_text(&format!("{name}={value}")).is_some() {
            notes.password(format!("the variable {name}"));
        }
        env.put(name, literal(value));
    }
    if passwords::in_text(&job.command).is_some() {
        notes.password("the command");
    }
    let shell = job.variable("SHELL").unwrap_or_default();
    let is_posix = POSIX_SHELLS.contains(&shell.rsplit('/').next().unwrap_or_default());
    let is_detached = job.command.trim_end().ends_with('&') || job.command.contains(" & ");
    if is_detached {
        notes.differs("what it leaves running is stopped when the task ends, so a plain command waits for that. Start a lasting service with a unit of the machine");
    }
    let command = match &job.input {
        None if is_posix && is_detached => format!("{}\nstatus=$?; wait; exit $status", job.command),
        None if is_posix => job.command.clone(),
        None => format!(r#""$SHELL" -c {}"#, quote(&job.command)),
        Some(input) => format!(r#"printf '%s' {} | "$SHELL" -c {}"#, quote(input), quote(&job.command)),
    };
    Map::default()
        .with("shell", Yaml::script(&literal(&format!("cd \"$HOME\" || exit\n{command}"))))
        .with("interpreter", Yaml::list([if is_posix { shell } else { "/bin/sh" }]))
        .with("env", Yaml::Map(env))
        // Cron never runs a command again.
        .with("on_lost", "fail")
}
