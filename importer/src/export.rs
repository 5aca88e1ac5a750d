//! What an export says, in one shape for all versions.

mod coded;
mod fields;
mod graph;
mod named;

use std::collections::BTreeMap;

use porpoise_schema::units::format_size;
use porpoise_schema::workflow::MAX_NEEDS;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

pub(crate) use self::fields::{Fields, is_blank, strings, text, unknown};
pub(crate) use self::graph::Ancestry;
use crate::report::{Error, LeftOut};

pub const MAX_EXPORT_BYTES: usize = 256 << 20;
/// Ancestry is kept as one bit for each pair of tasks.
const MAX_TASKS: usize = 10_000;

/// The versions that behave differently. No field names one, so it is told from the fields that exist.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Version {
    V1_2,
    V1_3,
    /// Up to 3.0.
    V2_0,
    V3_1,
    V3_2,
}

/// One workflow of an export, or why it cannot be imported.
#[derive(Debug, PartialEq)]
pub struct Export(pub(crate) Result<Located, LeftOut>);

#[derive(Debug, PartialEq)]
pub(crate) struct Located {
    /// Where it stands, as `file:line:column`.
    pub place: String,
    pub flow: Flow,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Flow {
    pub version: Version,
    /// Its id in 1.x. Empty where the export has none, as is every text here.
    pub code: String,
    pub name: String,
    pub description: String,
    pub project_name: String,
    pub project_code: String,
    pub globals: Vec<Param>,
    pub timeout_minutes: i64,
    pub execution_type: String,
    pub tenant: String,
    pub schedule: Schedule,
    /// Each after all that it needs, once the export has been read.
    pub tasks: Vec<Task>,
    /// What reading it left out, in the report's words.
    pub remarks: Vec<String>,
}

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Schedule {
    pub crontab: String,
    pub start: String,
    pub end: String,
    pub zone: String,
    pub failure_strategy: String,
    pub warning_type: String,
    pub priority: String,
    pub group: String,
    pub environment: String,
}

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Task {
    /// What other tasks call it: its code, or in 1.x its name.
    pub key: String,
    pub name: String,
    pub description: String,
    pub kind: String,
    pub settings: Map<String, Value>,
    pub locals: Vec<Param>,
    pub after: Vec<String>,
    /// The positions of those of `after` that exist.
    pub needs: Vec<usize>,
    pub is_disabled: bool,
    pub priority: String,
    pub group: String,
    pub environment: String,
    pub retries: i64,
    pub retry_minutes: i64,
    pub timeout_minutes: i64,
    pub timeout_strategy: String,
    pub delay_minutes: i64,
    pub pool: String,
    /// The fields that are set and have no counterpart.
    pub ignored: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Param {
    pub name: String,
    pub is_out: bool,
    pub kind: ParamKind,
    pub value: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum ParamKind {
    #[default]
    Text,
    Integer,
    Float,
    Boolean,
    List,
    File,
}

impl Param {
    /// A name that is declared twice has its last value.
    fn list(value: &Value) -> Vec<Self> {
        let params = value.as_array().into_iter().flatten().map(|param| {
            let kind = match param.word("type").as_str() {
                "INTEGER" | "LONG" => ParamKind::Integer,
                "FLOAT" | "DOUBLE" => ParamKind::Float,
                "BOOLEAN" => ParamKind::Boolean,
                "LIST" => ParamKind::List,
                "FILE" => ParamKind::File,
                _ => ParamKind::Text,
            };
            let (name, is_out) = (param.trimmed("prop"), param.word("direct") == "OUT");
            ((name.clone(), is_out), Self { name, is_out, kind, value: param.text("value") })
        });
        let params: indexmap::IndexMap<_, _> = params.filter(|(_, param)| !param.name.is_empty()).collect();
        params.into_values().collect()
    }

    /// What the report says of each value that [`Self::list`] drops.
    pub fn repeats(value: &Value) -> impl Iterator<Item = String> {
        let mut latest = BTreeMap::new();
        value.as_array().into_iter().flatten().filter_map(move |param| {
            let (name, value) = (param.trimmed("prop"), param.text("value"));
            let earlier = latest.insert((name.clone(), param.word("direct") == "OUT"), value.clone());
            let differs = earlier.is_some_and(|earlier| earlier != value) && !name.is_empty();
            differs
                .then(|| format!("the parameter {name:?} is declared with several values, and has the last"))
        })
    }
}

impl Task {
    /// Takes a task's own settings, and keeps those that say something.
    fn with_settings(self, settings: Value) -> Self {
        let Value::Object(mut settings) = settings else { return self };
        // These are the user's own words, in which `{}` or `null` means something.
        let is_text = |key: &str| ["condition", "httpBody", "mainArgs", "rawScript"].contains(&key);
        settings.retain(|key, value| if is_text(key) { !text(value).is_empty() } else { !is_blank(value) });
        let locals = settings.get("localParams").map(Param::list).unwrap_or_default();
        Self { settings: settings.into_iter().collect(), locals, ..self }
    }
}

/// The workflows of one file. `source` names it in errors.
pub fn read(source: &str, bytes: &[u8]) -> Result<Vec<Export>, Error> {
    if bytes.len() > MAX_EXPORT_BYTES {
        let limit = format_size(MAX_EXPORT_BYTES as u64);
        return Err(Error(format!(
            "{source}: an export is limited to {limit}; export fewer workflows a file"
        )));
    }
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let mut cursor = Cursor { source, bytes, offset: 0, line: 1, column: 1 };
    let text = std::str::from_utf8(bytes).map_err(|error| {
        Error(format!("{}: the file is not UTF-8 text; save it as UTF-8", cursor.place(error.valid_up_to())))
    })?;
    // One workflow at a time becomes a tree, which takes many times the memory of its text.
    let parts: Vec<&RawValue> = match text.trim_start().starts_with('[') {
        true => serde_json::from_str(text),
        false => serde_json::from_str(text).map(|one| vec![one]),
    }
    .map_err(|error| not_json(source, &error))?;
    if parts.is_empty() {
        return Err(Error(format!("{source}:1:1: the export holds no workflow")));
    }
    let export = |part: &RawValue| {
        let place = cursor.place(part.get().as_ptr().addr() - text.as_ptr().addr());
        let refuse = |problem: String| Error(format!("{place}: {problem}"));
        let mut root: Value =
            serde_json::from_str(part.get()).map_err(|error| refuse(format!("in this workflow, {error}")))?;
        let definition = &root[root.either(["workflowDefinition", "processDefinition"])];
        let (workflow, flow) = if root.get("processDefinitionJson").is_some() {
            (root.text("processDefinitionName"), named::flow(&mut root))
        } else if ["processDefinition", "workflowDefinition"].iter().any(|&key| root[key].is_object()) {
            (definition.text("name"), coded::flow(&mut root))
        } else {
            return Err(refuse(
                "this is no workflow from DolphinScheduler: it has none of `processDefinitionJson`, \
                 `processDefinition` and `workflowDefinition`"
                    .into(),
            ));
        };
        Ok(Export(match flow.and_then(linked) {
            Ok(flow) => Ok(Located { place, flow }),
            Err(reason) => Err(LeftOut { place, workflow, reason }),
        }))
    };
    parts.into_iter().map(export).collect()
}

fn not_json(source: &str, error: &serde_json::Error) -> Error {
    let (line, column) = (error.line(), error.column().max(1));
    let cause = error.to_string();
    Error(match error.is_eof() {
        true => format!("{source}:{line}:{column}: the file ends here, before its JSON does; it is cut off"),
        false => {
            let cause = cause.rsplit_once(" at line ").map_or(&*cause, |(cause, _)| cause);
            format!("{source}:{line}:{column}: the file is not JSON, so it is no export: {cause}")
        }
    })
}

/// Finds what each task needs, and puts the tasks in that order.
fn linked(mut flow: Flow) -> Result<Flow, String> {
    if flow.tasks.len() > MAX_TASKS {
        return Err(format!("an imported workflow is limited to {MAX_TASKS} tasks"));
    }
    let mut positions: BTreeMap<String, Vec<usize>> = BTreeMap::new();
    for (position, task) in flow.tasks.iter().enumerate() {
        positions.entry(task.key.clone()).or_default().push(position);
    }
    let mut needs = 0;
    for (position, task) in flow.tasks.iter_mut().enumerate() {
        task.after.sort();
        task.after.dedup();
        let named = task.after.iter().filter_map(|key| positions.get(key)).flatten();
        task.needs = named.copied().filter(|&need| need != position).collect();
        needs += task.needs.len();
        if needs > MAX_NEEDS {
            return Err(format!("a workflow is limited to {} edges", MAX_NEEDS));
        }
    }
    flow.tasks = graph::sorted(flow.tasks)?;
    Ok(flow)
}

/// Names places in a file, each no earlier than the last.
struct Cursor<'a> {
    source: &'a str,
    bytes: &'a [u8],
    offset: usize,
    line: usize,
    column: usize,
}

impl Cursor<'_> {
    fn place(&mut self, offset: usize) -> String {
        for &byte in &self.bytes[self.offset..offset] {
            match byte {
                b'\n' => (self.line, self.column) = (self.line + 1, 1),
                0x80..0xc0 => {}
                _ => self.column += 1,
            }
        }
        self.offset = offset;
        format!("{}:{}:{}", self.source, self.line, self.column)
    }
}
