//! SHELL and PYTHON.

use super::{Body, Context, environment};
use crate::export::{Fields, Version};
use crate::outputs;
use crate::template::Template;
use crate::yaml::{Map, Yaml};

pub(super) const SETTINGS: &str = "rawScript";
const ANCHOR: &str = "set-value";

/// It stands once in each file that needs it, so that the file is whole by itself.
pub(crate) fn set_value_helper() -> Map {
    let mut keys = Map::default();
    keys.comment("Turns the ${setValue(name=value)} that a script prints into outputs. A script that writes");
    keys.comment("name=value to $PORPOISE_OUTPUT does not need it.");
    let script = include_str!("set-value.sh").split_once('\n').map_or("", |(_shebang, script)| script);
    keys.with("x-set-value", Yaml::Anchored(ANCHOR, script.to_owned()))
}

pub(super) fn body(context: &mut Context) -> Body {
    let source = context.task.settings.text("rawScript");
    let script = context.scope.expand(source.trim_start_matches('\u{feff}'));
    if context.task.kind == "SHELL" {
        return Ok(shell(context, &script));
    }
    let is_old_print = |line: &str| {
        line.trim_start().strip_prefix("print ").is_some_and(|it| !it.trim_start().starts_with('('))
    };
    if source.lines().any(is_old_print) {
        context.differs("the script seems to be Python 2, and python3 runs it; name another `interpreter`");
    }
    let prelude = environment::text(context);
    let launch = format!("{prelude}\nexec \"${{PYTHON_LAUNCHER:-python3}}\" \"$0\"\n");
    let launcher = ["bash".into(), "-c".into(), Template::text(&launch).data()];
    let own = if prelude.is_empty() { &["python3".to_owned()][..] } else { &launcher };
    let (interpreter, mut keys) = (interpreter(context, own), Map::default());
    if interpreter.len() > 1 {
        keys.put("interpreter", Yaml::List(interpreter));
    }
    Ok(keys.with("python", text(&script)))
}

/// The shell is named, since the default one would stop at the first command that fails.
pub(super) fn shell(context: &mut Context, script: &Template) -> Map {
    let mut whole = Template::text(environment::text(context));
    whole.push_text(if whole.is_empty() { "" } else { "\n\n" });
    whole.append(script);
    let shell = if context.version() == Version::V1_2 { "sh" } else { "bash" };
    Map::default()
        .with("interpreter", Yaml::List(interpreter(context, &[shell.into()])))
        .with("shell", text(&whole))
}

fn text(script: &Template) -> Yaml {
    let text = script.spliced();
    Yaml::script(if text.trim().is_empty() { "# The script is empty." } else { &text })
}

fn interpreter(context: &mut Context, own: &[String]) -> Vec<Yaml> {
    let mut words = Vec::new();
    for output in outputs::declared(context.task, context.version()) {
        if output.kind == crate::export::ParamKind::File {
            context.differs("a FILE parameter passes no file here; use `artifacts` and `inputs`");
        }
        let mut pair = Template::text(&format!("{}=", output.name));
        pair.append(&context.scope.expand(&output.value));
        words.push(pair.data().into());
    }
    if !words.is_empty() {
        context.sets_values = true;
        words.splice(..0, ["bash".into(), "-c".into(), Yaml::bare(format!("*{ANCHOR}")), ANCHOR.into()]);
        words.push("--".into());
    }
    words.extend(own.iter().map(Yaml::from));
    words
}
