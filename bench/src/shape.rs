//! The workflows that the workloads run.

use serde_json::{Map, Value, json};

use crate::client::WORKFLOW;

pub const DIAMOND: [usize; 3] = [1, 2, 1];

/// Layers of like tasks, each of which needs the whole layer before it.
pub struct Shape {
    widths: Vec<usize>,
    task: Value,
}

impl Shape {
    pub fn noops(widths: &[usize]) -> Self {
        Self { widths: widths.to_vec(), task: json!({ "noop": {} }) }
    }

    pub fn scripts(widths: &[usize], script: &str) -> Self {
        Self { widths: widths.to_vec(), task: json!({ "shell": script, "interpreter": ["sh"] }) }
    }

    /// Makes the file larger by giving every task a description of this many bytes.
    pub fn described(mut self, bytes: usize) -> Self {
        self.task["description"] = json!("x".repeat(bytes));
        self
    }

    pub fn tasks(&self) -> usize {
        self.widths.iter().sum()
    }

    /// As Restate's service takes it.
    pub fn outline(&self) -> String {
        json!({ "widths": self.widths, "script": self.task.get("shell") }).to_string()
    }

    pub fn file(&self) -> String {
        let mut tasks = Map::new();
        let mut previous = Vec::new();
        for &width in &self.widths {
            let mut task = self.task.clone();
            task["needs"] = json!(previous);
            previous = (tasks.len()..).take(width).map(|index| format!("t{index}")).collect();
            tasks.extend(previous.iter().map(|name| (name.clone(), task.clone())));
        }
        json!({ "name": WORKFLOW, "tasks": tasks }).to_string()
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
}
