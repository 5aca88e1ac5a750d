//! How a script or a function starts inside an image, where nothing is as on the worker.

use super::contract::Launch;
use crate::fitness::Need;

/// The script's path follows as `$0`.
const SHELL: &str =
    r#"if command -v bash > /dev/null; then exec bash -eo pipefail "$0"; fi; exec sh -e "$0""#;

pub(crate) fn adapt(mut launch: Launch) -> Launch {
    if launch.need.take() == Some(Need::Shell) {
        launch.interpreter = ["sh", "-c", SHELL].map(String::from).into();
    }
    // The image's own value comes after it. A host sees to that by itself.
    let search_path = launch.search_path.take().filter(|_| !launch.script.files.is_empty());
    if launch.host.is_some() {
        // An engine carries standard input in one direction only.
        launch.env.push(("PORPOISE_ANSWER_ON_STDOUT".into(), "1".into()));
        return launch;
    }
    let search = search_path.map(|name| format!(r#"export {name}="$PORPOISE_FILES${{{name}:+:${name}}}"; "#));
    // An engine would not keep the order of two streams.
    let start = format!(r#"exec 2>&1; {}exec "$@""#, search.unwrap_or_default());
    let own = std::mem::take(&mut launch.script.interpreter);
    let interpreter = if own.is_empty() { launch.interpreter } else { own };
    let interpreter = ["sh".into(), "-c".into(), start, "sh".into()].into_iter().chain(interpreter).collect();
    Launch { interpreter, ..launch }
}
