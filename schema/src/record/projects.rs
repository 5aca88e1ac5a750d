//! Projects.

use prost::Message;

#[derive(Clone, PartialEq, Message)]
pub struct Project {
    #[prost(string, tag = "1")]
    pub name: String,
    /// The worker groups that it claims, in order.
    #[prost(string, repeated, tag = "2")]
    pub groups: Vec<String>,
    /// The most of its tasks that run at once.
    #[prost(uint32, optional, tag = "3")]
    pub limit: Option<u32>,
    #[prost(uint32, tag = "4")]
    pub weight: u32,
    #[prost(int64, optional, tag = "5")]
    pub updated_at: Option<i64>,
    #[prost(string, optional, tag = "6")]
    pub updated_by: Option<String>,
}

impl Project {
    /// A project that nobody has changed.
    pub fn new(project: &crate::Project) -> Self {
        Self { name: project.to_string(), weight: 1, ..Self::default() }
    }
}
