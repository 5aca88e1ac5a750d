//! The workflows that the workloads run.

use serde_json::{Map, Value, json};

use crate::client::WORKFLOW;

pub const DIAMOND: [usize; 3] = [1, 2, 1];

pub const STEPS: &str = include_str!("../python/steps.py");
pub const STEPS_PATH: &str = "steps.py";

/// Layers of like tasks, each of which needs the whole layer before it.
pub struct Shape {
    widths: Vec<usize>,
    task: Value,
    /// The source of the module that its tasks call, if they are functions.
    module: Option<String>,
}

impl Shape {
    fn new(widths: &[usize], task: Value) -> Self {
        Self { widths: widths.to_vec(), task, module: None }
    }

    pub fn noops(widths: &[usize]) -> Self {
        Self::new(widths, json!({ "noop": {} }))
    }

    pub fn scripts(widths: &[usize], script: &str) -> Self {
        Self::new(widths, json!({ "shell": script, "interpreter": ["sh"] }))
    }

    pub fn requests(widths: &[usize], url: &str) -> Self {
        Self::new(widths, json!({ "http": { "url": url } }))
    }

    /// Each takes the results of its needs, and returns their sum plus one. Their module has these imports.
    pub fn functions(widths: &[usize], imports: &[&str]) -> Self {
        let imports: String = imports.iter().map(|name| format!("import {name}\n")).collect();
        let task = json!({ "function": { "call": "steps:add" } });
        Self { module: Some(format!("{STEPS}{imports}")), ..Self::new(widths, task) }
    }

    /// Makes the file larger by giving every task a description of this many bytes.
    pub fn described(mut self, bytes: usize) -> Self {
        self.task["description"] = json!("x".repeat(bytes));
        self
    }

    pub fn tasks(&self) -> usize {
        self.widths.iter().sum()
    }

    /// What its last task returns, if each returns the sum of its needs' results plus one.
    pub fn result(&self) -> u64 {
        self.widths.iter().fold(0, |inputs, &width| (inputs + 1) * width as u64)
    }

    /// The path and the content of the workflow's one file, if its tasks are functions.
    pub fn module(&self) -> Option<(&str, &str)> {
        self.module.as_deref().map(|source| (STEPS_PATH, source))
    }

    /// As Restate's services take it.
    pub fn outline(&self) -> String {
        json!({ "widths": self.widths, "script": self.task.get("shell") }).to_string()
    }

    pub fn file(&self) -> String {
        let mut tasks = Map::new();
        let mut previous = Vec::new();
        let result_of = |task: &String| format!("${{{{ tasks.{task}.outputs.result }}}}");
        for &width in &self.widths {
            let mut task = self.task.clone();
            task["needs"] = json!(previous);
            if let Some(function) = task.get_mut("function") {
                function["args"] = json!({ "inputs": Vec::from_iter(previous.iter().map(result_of)) });
            }
            previous = (tasks.len()..).take(width).map(|index| format!("t{index}")).collect();
            tasks.extend(previous.iter().map(|name| (name.clone(), task.clone())));
        }
        let mut file = json!({ "name": WORKFLOW, "tasks": tasks });
        if self.module.is_some() {
            file["files"] = json!([STEPS_PATH]);
        }
        file.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn three_layers_make_a_diamond() {
        let diamond = Shape::noops(&[1, 2, 1]);
        let file: Value = serde_json::from_str(&diamond.file()).unwrap();
        let needs: Vec<_> = file["tasks"].as_object().unwrap().values().map(|task| &task["needs"]).collect();
        assert_eq!(json!(needs), json!([[], ["t0"], ["t0"], ["t1", "t2"]]));
        assert_eq!(diamond.tasks(), 4);
    }

    #[test]
    fn a_function_takes_the_results_of_its_needs() {
        let diamond = Shape::functions(&DIAMOND, &[]);
        let file: Value = serde_json::from_str(&diamond.file()).unwrap();
        assert_eq!(
            file["tasks"]["t3"]["function"]["args"]["inputs"],
            json!(["${{ tasks.t1.outputs.result }}", "${{ tasks.t2.outputs.result }}"])
        );
        assert_eq!(diamond.result(), 1 + 2 + 2);
        assert_eq!(Shape::functions(&[1; 100], &[]).result(), 100);
    }
}
