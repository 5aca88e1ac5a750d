//! `porpoise import`.

mod airflow;
mod report;

use std::fs;
use std::io::{ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use porpoise_importer::airflow::{DAGS_FOLDER, RUNTIME};
use porpoise_importer::{self as importer, MAX_EXPORT_BYTES, Mapping, Options};
use serde::Serialize;

use crate::error::{Context, Error, Result};
use crate::flags::parse;
use crate::source::read_limited;
use crate::terminal::text;

#[derive(clap::Subcommand)]
pub enum Command {
    /// From the JSON exports of Apache DolphinScheduler 1.2 and later
    Dolphinscheduler {
        /// Exports. Give those that refer to each other together
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
        #[command(flatten)]
        args: Args,
    },
    /// From the DAGs of Airflow 2 or 3. Your own Airflow loads them, which runs their files
    Airflow {
        /// The folder of DAGs, or one file
        #[arg(value_name = "DAG_FOLDER")]
        dags: PathBuf,
        /// The Python that has Airflow
        #[arg(long, env = "PORPOISE_PYTHON", value_name = "PATH", default_value = "python3")]
        python: PathBuf,
        #[command(flatten)]
        args: Args,
    },
    /// From a table of cron's, as `crontab -l` prints it
    Crontab {
        /// The table
        file: PathBuf,
        /// It names a user on each line, as /etc/crontab and those in /etc/cron.d do
        #[arg(long, env = "PORPOISE_SYSTEM", value_parser = parse::switch())]
        system: bool,
        #[command(flatten)]
        args: Args,
    },
}

#[derive(clap::Args)]
pub struct Args {
    /// The folder for the workflow files
    #[arg(long, env = "PORPOISE_OUT", value_name = "DIR")]
    out: PathBuf,
    /// A YAML file that names what the input leaves out, such as data sources and connections
    #[arg(long, env = "PORPOISE_MAP", value_name = "FILE")]
    map: Option<PathBuf>,
    /// The zone of the scheduler's machine, where the input names none [default: the one that all schedules name, or else UTC]
    #[arg(long, env = "PORPOISE_TIMEZONE", value_name = "ZONE", value_parser = zone)]
    timezone: Option<String>,
    /// Overwrite files that differ
    #[arg(long, env = "PORPOISE_FORCE", value_parser = parse::switch())]
    force: bool,
    /// Fail, and write nothing, if a task or a workflow cannot be carried over
    #[arg(long, env = "PORPOISE_STRICT", value_parser = parse::switch())]
    strict: bool,
}

/// How a converted file compares with the one in the folder.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Change {
    New,
    Same,
    Differs,
}

fn zone(name: &str) -> std::result::Result<String, &'static str> {
    porpoise_schema::expr::zone(name).map(|_| name.to_owned()).ok_or("expected a zone such as Asia/Shanghai")
}

pub async fn execute(command: Command, json: bool) -> Result<()> {
    let bad_input = |error: importer::Error| Error::Input(error.to_string());
    let (Command::Dolphinscheduler { args, .. }
    | Command::Airflow { args, .. }
    | Command::Crontab { args, .. }) = &command;
    let mapping = match &args.map {
        Some(path) => {
            Mapping::read(&path.display().to_string(), &read(path, MAX_EXPORT_BYTES)?).map_err(bad_input)?
        }
        None => Mapping::default(),
    };
    let has_file = |path: &str| args.out.join(path).is_file();
    let options = Options { mapping: &mapping, timezone: args.timezone.as_deref(), has_file: &has_file };
    let mut beside = Vec::new();
    let converted = match &command {
        Command::Dolphinscheduler { files, .. } => {
            let mut exports = Vec::new();
            for path in files {
                exports.extend(
                    importer::read(&path.display().to_string(), &read(path, MAX_EXPORT_BYTES)?)
                        .map_err(bad_input)?,
                );
            }
            importer::convert(exports, &options)
        }
        Command::Airflow { dags, python, .. } => {
            let sources = airflow::read_folder(dags, &args.out)?;
            let converted = importer::airflow::convert(&airflow::describe(python, dags)?, &sources, &options);
            beside.extend(RUNTIME.map(|(path, text)| (args.out.join(path), text.into())));
            beside.extend(sources.into_iter().map(|it| (args.out.join(DAGS_FOLDER).join(it.path), it.bytes)));
            converted
        }
        Command::Crontab { file, system, .. } => importer::cron::convert(
            &file.display().to_string(),
            &read(file, importer::cron::MAX_TABLE_BYTES)?,
            *system,
            &options,
        ),
    };
    let (files, findings) = converted.map_err(bad_input)?;
    save(args, &files, &beside, &findings, json)
}

/// Writes the workflows and the files `beside` them, or none, and prints the report.
fn save(
    args: &Args,
    files: &[importer::File],
    beside: &[(PathBuf, Vec<u8>)],
    findings: &importer::Report,
    json: bool,
) -> Result<()> {
    let own = files.iter().map(|file| (args.out.join(&file.file_name), file.text.as_bytes()));
    let all = own.chain(beside.iter().map(|(path, bytes)| (path.clone(), &bytes[..])));
    let all: Vec<_> =
        all.map(|(path, bytes)| Ok((compare(&path, bytes)?, path, bytes))).collect::<Result<_>>()?;
    let differing = Vec::from_iter(all.iter().filter(|(change, ..)| *change == Change::Differs));
    let unsupported: usize = findings.unsupported.iter().map(|finding| finding.places.len()).sum();
    let left_out = text::count(findings.left_out.len(), "workflow");
    let refusal = if args.strict && !findings.left_out.is_empty() {
        Some(format!("{left_out} cannot be imported, and --strict is set"))
    } else if args.strict && unsupported > 0 {
        Some(format!("{} cannot be carried over, and --strict is set", text::count(unsupported, "task")))
    } else {
        let advice = "move them away, or overwrite them with --force";
        differing.last().filter(|_| !args.force).map(|(_, path, _)| {
            let (count, last) =
                (text::count(differing.len(), "file"), text::clean(&path.display().to_string()));
            format!("{count} would be changed, such as {last}; {advice}")
        })
    };
    if refusal.is_none() {
        fs::create_dir_all(&args.out).input(format_args!("cannot make {}", args.out.display()))?;
        for (_, path, bytes) in all.iter().filter(|(change, ..)| *change != Change::Same) {
            write(path, bytes).context(format_args!("cannot write {}", path.display()))?;
        }
    }
    let files = Vec::from_iter(files.iter().zip(all.iter().map(|(change, ..)| *change)));
    report::print(&args.out, &files, findings, refusal.is_none(), json)?;
    match refusal {
        Some(why) => Err(Error::Failed(format!("nothing was written: {why}"))),
        None if findings.left_out.is_empty() => Ok(()),
        None => Err(Error::Failed(format!("{left_out} cannot be imported; the others were written"))),
    }
}

fn read(path: &Path, limit: usize) -> Result<Vec<u8>> {
    read_limited(path, limit).input(format_args!("cannot read {}", path.display()))
}

fn compare(path: &Path, bytes: &[u8]) -> Result<Change> {
    match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Change::New),
        read => {
            let old = read.input(format_args!("cannot read {}", path.display()))?;
            Ok(if old == bytes { Change::Same } else { Change::Differs })
        }
    }
}

/// By renaming, so that no file is ever half written, and a link in its place is replaced rather than followed.
fn write(path: &Path, bytes: &[u8]) -> std::io::Result<()> {
    let folder = path.parent().expect("it is in the output folder");
    fs::create_dir_all(folder)?;
    let mut file =
        tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o666)).tempfile_in(folder)?;
    file.write_all(bytes)?;
    file.persist(path)?;
    Ok(())
}
