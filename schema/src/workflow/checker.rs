//! Checks the expressions in a file against the names that it declares.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use serde_json::Value;

use super::limits::{MAX_CALENDARS, MAX_EXPRESSIONS, MAX_READS, MAX_SECRETS, MAX_VARS};
use super::literals::literal_key;
use super::syntax::{At, Content, Node, Pairs, Place, Read, Report, Text};
use crate::expr::{self, Mention, Mistake, Piece, Uses};
use crate::name::{self, nearest, normalize, quote, suggest};

/// The tasks of a file, by position and by name.
#[derive(Default)]
pub(super) struct TaskNames {
    pub names: Vec<String>,
    pub indexes: HashMap<String, u32>,
    pub provides: Vec<Provides>,
    /// For the tasks of a group, those beside the group.
    pub outer: Option<Rc<TaskNames>>,
    /// The groups with `for_each` that they are in.
    pub loops: Vec<String>,
}

/// What a task has for those that follow it.
#[derive(Clone, Copy)]
pub(super) struct Provides {
    pub only_strings: bool,
    pub results: bool,
    pub artifacts: bool,
    /// If its type has no folder and so can have no `artifacts`: that type, and a hint for a task that wants some.
    pub without_folder: Option<(&'static str, &'static str)>,
}

impl TaskNames {
    /// One of these, which comes with its index, or else one outside their group.
    fn find_visible(&self, name: &str) -> Result<(Option<u32>, Provides), Mistake> {
        match self.find(name) {
            Ok(task) => Ok((Some(task), self.provides[task as usize])),
            Err(mistake) => {
                let outside = self.outer.as_ref().and_then(|outer| outer.find_visible(name).ok());
                outside.map(|(_, provides)| (None, provides)).ok_or(mistake)
            }
        }
    }

    pub fn find(&self, name: &str) -> Result<u32, Mistake> {
        self.indexes.get(&normalize(name)).copied().ok_or_else(|| {
            let help = if name.starts_with("x-") {
                "keys that start with `x-` are ignored, so give the task another name".to_owned()
            } else if self.outer.as_ref().is_some_and(|outer| outer.find_visible(name).is_ok()) {
                "it is outside this group, so put it in the `needs` of the group".to_owned()
            } else {
                suggest(name, self.names.iter().map(String::as_str))
            };
            Mistake::new(0, format!("unknown task {}", quote(name))).help(help)
        })
    }
}

/// A task that an expression names, kept until the graph can say whether it is an ancestor.
pub(super) struct Reference {
    pub task: u32,
    pub text: At<Text>,
    pub offset: usize,
}

/// A task outside the group of the one that names it. It must be an ancestor of that group.
pub(super) struct OuterReference {
    pub name: String,
    pub is_input: bool,
    text: At<Text>,
    offset: usize,
}

/// Checks the expressions of one task, or of all the params' defaults.
#[derive(Default)]
pub(super) struct Checker<'a> {
    params: &'a [Text],
    /// How many of the params have values by now.
    pub visible: usize,
    /// `None` where no task has run yet.
    tasks: Option<&'a TaskNames>,
    count: usize,
    pub references: Vec<Reference>,
    pub outer: Vec<OuterReference>,
    /// Whether `outputs` has a value, and whether an expression may have looked at all its rows.
    pub has_outputs: bool,
    pub reads_all_rows: bool,
    /// Where the references of the current `if` or script begin.
    taken: usize,
    /// Whether `item` and `index` have values.
    pub has_item: bool,
    /// Whether `event` has one. Nothing else but `run` then has.
    pub has_event: bool,
    /// Those named so far; `None` where what is evaluated is stored or shown, so that none may be.
    pub secrets: Option<BTreeSet<String>>,
}

impl<'a> Checker<'a> {
    pub fn new(params: &'a [Text], tasks: Option<&'a TaskNames>) -> Self {
        Self { params, visible: params.len(), tasks, ..Self::default() }
    }

    /// Checks every text in a value, and says whether any holds an expression.
    pub fn nested(&mut self, node: &Node, report: &mut Report) -> bool {
        let mut found = false;
        match &node.content {
            Content::Null => {}
            Content::List(items) => items.iter().for_each(|item| found |= self.nested(item, report)),
            Content::Mapping(entries) => {
                for entry in entries.iter() {
                    literal_key(&entry.key, entry.place, report);
                    found |= self.nested(&entry.value, report);
                }
            }
            Content::Plain(_) | Content::Quoted(_) => {
                if let Some(text) = At::<Text>::read(node, report).filter(|text| expr::has_expression(text)) {
                    self.template(&text, report);
                    found = true;
                }
            }
        }
        found
    }

    /// Checks a text, and gives it in the form that is stored.
    pub fn string(&mut self, text: &At<Text>, report: &mut Report) -> String {
        self.template(text, report);
        text.to_string()
    }

    /// The same for a value of any type.
    pub fn value(&mut self, node: &Node, report: &mut Report) -> Value {
        self.nested(node, report);
        Value::read(node, report).unwrap_or_default()
    }

    pub fn values(&mut self, pairs: Option<&Pairs<Node>>, report: &mut Report) -> Vec<(String, Value)> {
        check_pairs(pairs, report, |node, report| self.value(node, report))
    }

    pub fn strings(&mut self, pairs: Option<&Pairs<At<Text>>>, report: &mut Report) -> Vec<(String, String)> {
        check_pairs(pairs, report, |text, report| self.string(text, report))
    }

    /// A task whose artifacts this one gets.
    pub fn input(&mut self, text: &At<Text>, report: &mut Report) -> Option<u32> {
        let tasks = self.tasks?;
        let (task, provides) =
            tasks.find_visible(text).map_err(|mistake| add(mistake, text, 0, report)).ok()?;
        if !provides.artifacts {
            let (lack, help) = match provides.without_folder {
                None => ("has no `artifacts`".into(), "list there the files that it hands on"),
                Some((kind, help)) => (format!("is of type `{kind}`, which has no artifacts"), help),
            };
            let message = format!("the task {} {lack}", quote(text));
            return report.refuse(text.place, message, help);
        }
        self.refer(
            task,
            OuterReference { name: normalize(text), is_input: true, text: text.clone(), offset: 0 },
        );
        task
    }

    fn refer(&mut self, task: Option<u32>, reference: OuterReference) {
        match task {
            Some(task) => {
                self.references.push(Reference { task, text: reference.text, offset: reference.offset })
            }
            None => self.outer.push(reference),
        }
    }

    /// Takes on what the tasks of a group name outside it.
    pub fn adopt(&mut self, references: Vec<OuterReference>) {
        for reference in references {
            self.refer(self.tasks.and_then(|tasks| tasks.indexes.get(&reference.name).copied()), reference);
        }
    }

    /// The name in its stored form.
    pub fn secret(&mut self, Mention { name, offset }: &Mention) -> Result<String, Mistake> {
        let secrets = self.secrets.as_mut().ok_or_else(|| {
            Mistake::new(*offset, "a secret cannot be used here, where its value would be stored or shown")
                .help("use it in the `env` or the body of a task that runs on a worker")
        })?;
        let name =
            name::check(name).map_err(|error| Mistake::new(*offset, format!("bad secret: {error}")))?;
        secrets.insert(name.clone());
        if secrets.len() > MAX_SECRETS {
            return Err(Mistake::new(*offset, format!("one task may name {MAX_SECRETS} secrets")));
        }
        Ok(name)
    }

    /// Checks every `${{ }}` in a text.
    pub fn template(&mut self, text: &At<Text>, report: &mut Report) {
        for piece in expr::pieces(text) {
            match piece {
                _ if self.count > MAX_EXPRESSIONS || report.is_full() => return,
                Ok(Piece::Literal(_)) => {}
                Ok(Piece::Expression(source, offset)) => drop(self.expression(text, source, offset, report)),
                Err(mistake) => add(mistake, text, 0, report),
            }
        }
    }

    /// Checks the one expression that `key` holds, with or without its `${{ }}`. Gives its source, and
    /// its type if the text decides that.
    pub fn lone(
        &mut self,
        key: &str,
        text: &At<Text>,
        report: &mut Report,
    ) -> Option<(String, Option<&'static str>)> {
        if text.len() > expr::MAX_BYTES {
            report.add(text.place, format!("an `{key}` is limited to {} bytes", expr::MAX_BYTES), None);
            return None;
        }
        let indent = text.len() - text.trim_start().len();
        let (source, offset) = match expr::lone_expression(text.trim()) {
            Some((source, offset)) => (source, indent + offset),
            None if expr::has_expression(text) && expr::inspect(text).is_err() => {
                let help = "remove the `${{` and `}}` inside it";
                return report.refuse(text.place, format!("`{key}` must be one expression"), help);
            }
            None => (&***text, 0),
        };
        Some((source.trim().to_owned(), self.expression(text, source, offset, report)?.yields))
    }

    /// The tasks named since the last call, ascending.
    pub fn take_reads(&mut self, place: Place, report: &mut Report) -> Vec<u32> {
        let mut reads: Vec<_> =
            self.references[self.taken..].iter().map(|reference| reference.task).collect();
        self.taken = self.references.len();
        reads.sort_unstable();
        reads.dedup();
        if reads.len() > MAX_READS {
            let help = "a script finds the outputs of all its needs in $PORPOISE_INPUT";
            report.advise(place, format!("one `if` or script may name {MAX_READS} tasks"), help);
        }
        reads
    }

    fn expression(
        &mut self,
        text: &At<Text>,
        source: &str,
        offset: usize,
        report: &mut Report,
    ) -> Option<Uses> {
        self.count += 1;
        let uses = self
            .resolve(text, source, offset)
            .and_then(|uses| note_vars(&uses, report).and(note_facts(&uses, report)).map(|()| uses));
        uses.map_err(|mistake| add(mistake, text, offset, report)).ok()
    }

    fn resolve(&mut self, text: &At<Text>, source: &str, offset: usize) -> Result<Uses, Mistake> {
        if self.count > MAX_EXPRESSIONS {
            return Err(Mistake::new(
                0,
                format!("one task, or all params together, may hold {MAX_EXPRESSIONS} expressions"),
            ));
        }
        let uses = expr::inspect(source).map_err(|mistake| self.point_to_param(mistake))?;
        if let Some(offset) = uses.event.filter(|_| !self.has_event) {
            let help =
                "a delivery is not stored: take what is needed into a param, under the `params` of `webhook`";
            return Err(Mistake::new(offset, "`event` has no value here").help(help));
        }
        if let Some(offset) = uses.own_outputs.filter(|_| !self.has_outputs) {
            let help = "it has one in an `assert`; those of another task are `tasks.NAME.outputs`";
            return Err(Mistake::new(offset, "`outputs` has no value here").help(help));
        }
        self.reads_all_rows |= uses.reads_all_rows;
        let loops = self.tasks.map_or(&[][..], |tasks| &tasks.loops);
        if let Some(Mention { name, offset }) =
            uses.groups.iter().find(|it| !loops.contains(&normalize(&it.name)))
        {
            let message = format!("this is in no group {} with `for_each`", quote(name));
            return Err(Mistake::new(*offset, message).help(suggest(name, loops.iter().map(String::as_str))));
        }
        let of_runs = [&uses.params, &uses.tasks, &uses.state, &uses.calendars].into_iter().flatten().next();
        if let Some(mention) = of_runs.filter(|_| self.has_event) {
            return Err(Mistake::new(
                mention.offset,
                "a webhook's expressions see only `event`, `run` and `vars`",
            ));
        }
        uses.params.iter().try_for_each(|mention| self.param(mention))?;
        for mention in &uses.tasks {
            let tasks = self.tasks.ok_or_else(|| {
                Mistake::new(
                    mention.offset,
                    "this is evaluated before any task runs, so it cannot use `tasks`",
                )
            })?;
            let (task, _) = tasks
                .find_visible(&mention.name)
                .map_err(|mistake| Mistake { offset: mention.offset, ..mistake })?;
            let (name, offset) = (normalize(&mention.name), offset + mention.offset);
            self.refer(task, OuterReference { name, is_input: false, text: text.clone(), offset });
        }
        uses.secrets.iter().try_for_each(|mention| self.secret(mention).map(drop))?;
        if let Some(Mention { name, offset }) = uses.item.as_ref().filter(|_| !self.has_item) {
            let help = "it has one in the body and settings of a task with `for_each`, and not in its `if`";
            return Err(Mistake::new(*offset, format!("`{name}` has no value here")).help(help));
        }
        self.check_provided(&uses)?;
        Ok(uses)
    }

    fn check_provided(&self, uses: &Uses) -> Result<(), Mistake> {
        let Some(tasks) = self.tasks else { return Ok(()) };
        let provides = |name: &str| tasks.find_visible(name).map(|(_, provides)| provides);
        for Mention { name, offset } in &uses.results {
            if !provides(name)?.results {
                let message = format!("the task {} has no `for_each`, and so no `results`", quote(name));
                return Err(Mistake::new(*offset, message).help("read its `outputs`"));
            }
        }
        // A string is never equal to a boolean, whatever it holds.
        for (task, Mention { name, offset }) in &uses.compared {
            if provides(task)?.only_strings {
                let message =
                    format!("the output {} is a string, and is compared with a boolean", quote(name));
                return Err(
                    Mistake::new(*offset, message).help(r#"compare it with a string, such as "true""#)
                );
            }
        }
        Ok(())
    }

    fn param(&self, Mention { name, offset }: &Mention) -> Result<(), Mistake> {
        match self.params.iter().position(|param| **param == **name) {
            Some(index) if index < self.visible => Ok(()),
            Some(_) => Err(Mistake::new(*offset, format!("the param `{name}` has no value yet"))
                .help("a default can use only the params declared above it")),
            None => {
                let help = match nearest(name, self.params.iter().map(|param| &**param)) {
                    Some(param) => format!("did you mean `{param}`?"),
                    None => "declare it under `params`".to_owned(),
                };
                Err(Mistake::new(*offset, format!("unknown param {}", quote(name))).help(help))
            }
        }
    }

    /// A bare name that is a param's has only lost its prefix.
    fn point_to_param(&self, mistake: Mistake) -> Mistake {
        match self.params.iter().find(|param| mistake.message == format!("unknown name {}", quote(param))) {
            Some(param) => mistake.help(format!("did you mean `params.{}`?", &**param)),
            None => mistake,
        }
    }
}

fn note_vars(uses: &Uses, report: &mut Report) -> Result<(), Mistake> {
    for Mention { name, offset } in &uses.vars {
        let name = name::check(name).map_err(|error| Mistake::new(*offset, format!("bad var: {error}")))?;
        *report.vars.entry(name).or_default() |= !uses.has_fallback;
        if report.vars.len() > MAX_VARS {
            return Err(Mistake::new(*offset, format!("a workflow may name {MAX_VARS} vars")));
        }
    }
    Ok(())
}

fn note_facts(uses: &Uses, report: &mut Report) -> Result<(), Mistake> {
    if let Some(Mention { name, offset }) = uses.state.iter().find(|key| !report.state.contains(&key.name)) {
        let help = match nearest(name, report.state.iter().map(String::as_str)) {
            Some(key) => format!("did you mean `{key}`?"),
            None => "say under the workflow's `state` what each run saves".to_owned(),
        };
        return Err(Mistake::new(*offset, format!("unknown state {}", quote(name))).help(help));
    }
    for Mention { name, offset } in &uses.calendars {
        let name =
            name::check(name).map_err(|error| Mistake::new(*offset, format!("bad calendar: {error}")))?;
        report.calendars.insert(name);
        if report.calendars.len() > MAX_CALENDARS {
            return Err(Mistake::new(*offset, format!("a workflow may name {MAX_CALENDARS} calendars")));
        }
    }
    Ok(())
}

/// Checks each value of a mapping, whose keys can hold no expression.
pub(super) fn check_pairs<T, U>(
    pairs: Option<&Pairs<T>>,
    report: &mut Report,
    mut check: impl FnMut(&T, &mut Report) -> U,
) -> Vec<(String, U)> {
    let checked = pairs.iter().flat_map(|pairs| &pairs.0).map(|(key, value)| {
        literal_key(key, key.place, report);
        (key.to_string(), check(value, report))
    });
    checked.collect()
}

fn add(mistake: Mistake, text: &At<Text>, offset: usize, report: &mut Report) {
    let place = report.narrow(text.place, text, offset + mistake.offset);
    report.add(place, mistake.message, mistake.help);
}
