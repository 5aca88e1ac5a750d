//! `porpoise import`.

mod report;

use std::fs;
use std::io::{ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use porpoise_importer::{self as importer, MAX_EXPORT_BYTES, Mapping, Options};
use serde::Serialize;

use crate::error::{Context, Error, Result};
use crate::flags::parse;
use crate::source::read_limited;
use crate::terminal::text;

#[derive(clap::Subcommand)]
pub enum Command {
    /// From the JSON exports of Apache DolphinScheduler 1.2 and later
    Dolphinscheduler(Args),
}

#[derive(clap::Args)]
pub struct Args {
    /// Exports. Give those that refer to each other together
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The folder for the workflow files
    #[arg(long, env = "PORPOISE_OUT", value_name = "DIR")]
    out: PathBuf,
    /// A YAML file that names what exports leave out, such as data sources and resources
    #[arg(long, env = "PORPOISE_MAP", value_name = "FILE")]
    map: Option<PathBuf>,
    /// The zone of DolphinScheduler's servers [default: the one that all schedules name, or else UTC]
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

pub async fn execute(Command::Dolphinscheduler(args): Command, json: bool) -> Result<()> {
    let bad_input = |error: importer::Error| Error::Input(error.to_string());
    let mapping = match &args.map {
        Some(path) => Mapping::read(&path.display().to_string(), &read(path)?).map_err(bad_input)?,
        None => Mapping::default(),
    };
    let mut exports = Vec::new();
    for path in &args.files {
        exports.extend(importer::read(&path.display().to_string(), &read(path)?).map_err(bad_input)?);
    }
    let has_file = |path: &str| args.out.join(path).is_file();
    let options = Options { mapping: &mapping, timezone: args.timezone.as_deref(), has_file: &has_file };
    let (files, findings) = importer::convert(exports, &options).map_err(bad_input)?;

    let compared = files.iter().map(|file| Ok((file, compare(&args.out.join(&file.file_name), &file.text)?)));
    let files: Vec<_> = compared.collect::<Result<_>>()?;
    let differing = files.iter().filter(|(_, change)| *change == Change::Differs).count();
    let unsupported: usize = findings.unsupported.iter().map(|finding| finding.places.len()).sum();
    let left_out = text::count(findings.left_out.len(), "workflow");
    let refusal = if args.strict && !findings.left_out.is_empty() {
        Some(format!("{left_out} cannot be imported, and --strict is set"))
    } else if args.strict && unsupported > 0 {
        Some(format!("{} cannot be carried over, and --strict is set", text::count(unsupported, "task")))
    } else {
        let advice = "move them away, or overwrite them with --force";
        (differing > 0 && !args.force)
            .then(|| format!("{} would be changed; {advice}", text::count(differing, "file")))
    };
    if refusal.is_none() {
        fs::create_dir_all(&args.out).input(format_args!("cannot make {}", args.out.display()))?;
        for (file, _) in files.iter().filter(|(_, change)| *change != Change::Same) {
            let path = args.out.join(&file.file_name);
            write(&args.out, &path, &file.text).context(format_args!("cannot write {}", path.display()))?;
        }
    }
    report::print(&args.out, &files, &findings, refusal.is_none(), json)?;
    match refusal {
        Some(why) => Err(Error::Failed(format!("nothing was written: {why}"))),
        None if findings.left_out.is_empty() => Ok(()),
        None => Err(Error::Failed(format!("{left_out} cannot be imported; the others were written"))),
    }
}

fn read(path: &Path) -> Result<Vec<u8>> {
    read_limited(path, MAX_EXPORT_BYTES).input(format_args!("cannot read {}", path.display()))
}

fn compare(path: &Path, text: &str) -> Result<Change> {
    match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Change::New),
        read => {
            let old = read.input(format_args!("cannot read {}", path.display()))?;
            Ok(if old == text.as_bytes() { Change::Same } else { Change::Differs })
        }
    }
}

/// By renaming, so that no file is ever half written, and a link in its place is replaced rather than followed.
fn write(folder: &Path, path: &Path, text: &str) -> std::io::Result<()> {
    let mut file =
        tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o666)).tempfile_in(folder)?;
    file.write_all(text.as_bytes())?;
    file.persist(path)?;
    Ok(())
}
