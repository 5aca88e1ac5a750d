//! Checks the expressions in a file against the names that it declares.

use std::collections::HashMap;

use crate::expr::{self, Mention, Mistake, Piece, Uses};
use crate::name::{nearest, normalize, quote, suggest};
use crate::workflow::diagnostic::{Place, Report};
use crate::workflow::read::{At, Text};
use crate::workflow::{Condition, MAX_EXPRESSIONS, MAX_READS};

/// The tasks of a file, by position and by name.
#[derive(Default)]
pub(super) struct TaskNames {
    pub names: Vec<String>,
    pub indexes: HashMap<String, u32>,
}

impl TaskNames {
    pub fn find(&self, name: &str) -> Result<u32, Mistake> {
        self.indexes.get(&normalize(name)).copied().ok_or_else(|| {
            let help = if name.starts_with("x-") {
                "keys that start with `x-` are ignored, so give the task another name".to_owned()
            } else {
                suggest(name, self.names.iter().map(String::as_str))
            };
            Mistake::new(0, format!("unknown task {}", quote(name))).help(help)
        })
    }
}

/// A task that an expression names, kept until the graph can say whether it is an ancestor.
pub(super) struct Reading {
    pub task: u32,
    pub text: At<Text>,
    pub offset: usize,
}

/// Checks the expressions of one task, or of all the params' defaults.
pub(super) struct Checker<'a> {
    params: &'a [Text],
    /// How many of the params have values by now.
    pub visible: usize,
    /// `None` where no task has run yet.
    tasks: Option<&'a TaskNames>,
    count: usize,
    pub readings: Vec<Reading>,
    /// Where the readings of the current `if` or script begin.
    taken: usize,
}

impl<'a> Checker<'a> {
    pub fn new(params: &'a [Text], tasks: Option<&'a TaskNames>) -> Self {
        Self { params, visible: params.len(), tasks, count: 0, readings: Vec::new(), taken: 0 }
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

    /// Checks an `if`, with or without its `${{ }}`.
    pub fn condition(&mut self, text: &At<Text>, report: &mut Report) -> Option<Condition> {
        if text.len() > expr::MAX_BYTES {
            report.add(text.place, format!("an `if` is limited to {} bytes", expr::MAX_BYTES), None);
            return None;
        }
        let indent = text.len() - text.trim_start().len();
        let (source, offset) = match expr::lone_expression(text.trim()) {
            Some((source, offset)) => (source, indent + offset),
            None if expr::has_expression(text) && expr::inspect(text).is_err() => {
                return report.refuse(
                    text.place,
                    "`if` must be one expression",
                    "remove the `${{` and `}}` inside it",
                );
            }
            None => (&***text, 0),
        };
        let uses = self.expression(text, source, offset, report);
        let reads = self.take_reads(text.place, report);
        if let Some(kind) = uses?.yields.filter(|&kind| kind != "boolean") {
            let message = format!("`if` must be true or false, but this is of type {kind}");
            return report.refuse(text.place, message, "compare it with something");
        }
        Some(Condition { source: source.trim().to_owned(), reads })
    }

    /// The tasks named since the last call, ascending.
    pub fn take_reads(&mut self, place: Place, report: &mut Report) -> Vec<u32> {
        let mut reads: Vec<_> = self.readings[self.taken..].iter().map(|reading| reading.task).collect();
        self.taken = self.readings.len();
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
        let uses = self.resolve(text, source, offset);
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
        uses.params.iter().try_for_each(|mention| self.param(mention))?;
        for mention in &uses.tasks {
            let tasks = self
                .tasks
                .ok_or_else(|| Mistake::new(mention.offset, "a param's default cannot use `tasks`"))?;
            let task =
                tasks.find(&mention.name).map_err(|mistake| Mistake { offset: mention.offset, ..mistake })?;
            self.readings.push(Reading { task, text: text.clone(), offset: offset + mention.offset });
        }
        Ok(uses)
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

fn add(mistake: Mistake, text: &At<Text>, offset: usize, report: &mut Report) {
    let place = report.narrow(text.place, text, offset + mistake.offset);
    report.add(place, mistake.message, mistake.help);
}
