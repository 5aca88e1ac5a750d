//! What is printed, and how. Text that a user or a task wrote passes through [`text`] before it reaches [`output`].

pub mod caller;
pub mod output;
pub mod report;
pub mod text;
