//! Gives an attempt the environment that its `requirements` ask for.

use std::{path::Path, sync::Arc};

use porpoise_proto::{Assignment, File, Requirements, Script, Variable};
use tokio::io::AsyncReadExt;

use super::{install, shared::Shared, users::TaskUser};
use crate::environments::{Environment, Found, Recipe, RequirementsFile, python_position};
use crate::executors::Launch;
use crate::fitness::{AttemptError, Fault};
use crate::transfer::LogShipper;

const MAX_FILE_BYTES: u64 = 4 << 20;
/// The most requirements files that lead to one environment.
const MAX_FILES: usize = 32;

/// Makes `launch` run in the environment of its requirements, if it has any, by setting its script's `interpreter`
/// and variables. The environment stays for as long as the result is held.
///
/// If it has to wait for a build, it sends that build's output as the start of the attempt's log, and leaves in `log`
/// the shipper with which to go on, whatever the result. It can be dropped.
pub(super) async fn provide(
    shared: &Arc<Shared>,
    launch: &mut Launch,
    Assignment { token, project, .. }: &Assignment,
    log: &mut Option<LogShipper>,
) -> Result<Option<Arc<Environment>>, AttemptError> {
    let Launch { script, interpreter, .. } = launch;
    let Some(requirements) = &script.requirements else { return Ok(None) };
    let mut interpreter =
        if script.interpreter.is_empty() { interpreter } else { &script.interpreter }.clone();
    let python = python_position(&interpreter).ok_or_else(|| {
        "with `requirements`, the `interpreter` must name a Python, as [python3.12, -O] does".to_owned()
    })?;
    let recipe = recipe(shared, project, &interpreter[..=python], requirements, &script.files).await?;
    let (user, key) = (shared.users.of(project), recipe.key());
    let build = |build| install::run(shared.clone(), recipe, build);
    let environment = match user.environments.find(key, &shared.workspace, build)? {
        Found::Ready(environment) => environment,
        Found::Pending(output, mut outcome) => {
            let shipper = log.insert(LogShipper::new(token.to_vec(), shared.side.subscribe(), output));
            tokio::select! {
                outcome = outcome.wait_for(Option::is_some) => {
                    outcome.ok().and_then(|it| it.clone()).expect("a build that is waited for finishes")?
                }
                never = shipper.follow() => match never {},
            }
        }
    };
    interpreter[python] = text(&environment.python())?;
    script.interpreter = interpreter;
    activate(script, &text(&environment.venv())?, &user.env);
    Ok(Some(environment))
}

fn text(path: &Path) -> Result<String, String> {
    path.to_str().map(Into::into).ok_or_else(|| "`requirements` need a --work-dir whose path is UTF-8".into())
}

/// Sets the variables that an environment's `activate` script does. `inherited` are the worker's.
fn activate(script: &mut Script, venv: &str, inherited: &[Vec<u8>]) {
    let own = script.env.extract_if(.., |it| it.name == "PATH").last().map(|it| it.value);
    if own.is_none() {
        script.constant_env.push("PATH".into());
    }
    let inherited = || inherited.iter().rev().find_map(|entry| entry.strip_prefix(b"PATH="));
    let rest = own.or_else(|| Some(String::from_utf8_lossy(inherited()?).into_owned()));
    let path = format!("{venv}/bin:{}", rest.as_deref().unwrap_or("/bin:/usr/bin"));
    script.env.retain(|it| it.name != "VIRTUAL_ENV");
    script.env.extend(Variable::list([("PATH".into(), path), ("VIRTUAL_ENV".into(), venv.into())]));
    script.constant_env.push("VIRTUAL_ENV".into());
}

async fn recipe(
    shared: &Shared,
    project: &str,
    python: &[String],
    requirements: &Requirements,
    files: &[File],
) -> Result<Recipe, AttemptError> {
    let mut recipe = Recipe::new(project, python, &requirements.file);
    let mut pending = vec![recipe.first.clone()];
    while let Some(path) = pending.pop() {
        let text = if recipe.texts.contains_key(&path) {
            continue;
        } else if recipe.texts.len() == MAX_FILES {
            return Err(format!("the requirements are in more than the limit of {MAX_FILES} files").into());
        } else if recipe.texts.is_empty() && requirements.file.is_empty() {
            Arc::new(RequirementsFile::parse(requirements.lines.join("\n").as_bytes()))
        } else {
            read(shared, shared.users.of(project), &path, files).await?
        };
        pending.extend(recipe.add(&path, text, files));
    }
    Ok(recipe)
}

async fn read(
    shared: &Shared,
    user: &TaskUser,
    path: &str,
    files: &[File],
) -> Result<Arc<RequirementsFile>, AttemptError> {
    let missing = || format!("the requirements file {path} is not a file among the workflow's `files`");
    let file = files.iter().find(|file| file.path == path).ok_or_else(missing)?;
    if let Some(known) = user.environments.remembered(&file.sha256) {
        return Ok(known);
    } else if file.size > MAX_FILE_BYTES {
        return Err(format!("the requirements file {path} is over the limit of 4 MiB").into());
    }
    let _pin = user.blobs.fetch(file, shared.side.subscribe()).await?;
    let (mut bytes, unreadable) = (Vec::new(), |error| Fault::file("read", path, &error));
    let cached = tokio::fs::File::open(user.folders.blobs.join(hex::encode(&file.sha256))).await;
    // A task whose user owns it may have made it longer.
    cached.map_err(unreadable)?.take(file.size).read_to_end(&mut bytes).await.map_err(unreadable)?;
    let parsed = Arc::new(RequirementsFile::parse(&bytes));
    user.environments.remember(file.sha256.clone(), parsed.clone());
    Ok(parsed)
}
