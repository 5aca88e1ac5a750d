//! The files of DolphinScheduler's resource centre, of which an export holds only the names or ids.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use crate::export::{Fields, Flow, Task};
use crate::mapping::Mapping;

pub(crate) struct Resource {
    /// Beneath the workflow's folder, unless the mapping file gives an absolute path or a URL.
    pub path: String,
    /// The id, if that is all that is known of it.
    pub bare_id: Option<String>,
    /// Where its task found it, if the mapping file puts it elsewhere.
    pub moved_from: Option<String>,
}

impl Resource {
    pub fn of(resource: &Value, task: &Task, mapping: &Mapping) -> Option<Self> {
        let id = resource.code("id");
        let alike = task
            .settings
            .list("resourceList")
            .iter()
            .filter(|other| !id.is_empty() && other.code("id") == id);
        let names = std::iter::once(resource)
            .chain(alike)
            .flat_map(|it| ["resourceName", "res", "name"].map(|key| it.trimmed(key)));
        let name = names.into_iter().find(|name| !name.is_empty()).unwrap_or_default();
        let path = inner_path(&name);
        if let Some(mapped) = [&id, &name, &path].into_iter().find_map(|key| mapping.resources.get(key)) {
            let mapped = mapped.trim_start_matches("./").to_owned();
            let moved_from = Some(path.clone()).filter(|path| !path.is_empty() && *path != mapped);
            return Some(Self { path: mapped, bare_id: None, moved_from });
        }
        match (path.is_empty(), id.is_empty()) {
            (false, _) => Some(Self { path, bare_id: None, moved_from: None }),
            (true, false) => Some(Self {
                path: inner_path(&format!("resource-{id}")),
                bare_id: Some(id),
                moved_from: None,
            }),
            (true, true) => None,
        }
    }

    /// Whether it is uploaded with the workflow.
    pub fn is_local(&self) -> bool {
        inner_path(&self.path) == self.path
    }
}

/// The paths that resources of different names come to, such as those of two tenants.
pub(crate) fn shared_paths(flows: &[&Flow], mapping: &Mapping) -> HashSet<String> {
    let (mut firsts, mut shared) = (HashMap::new(), HashSet::new());
    for task in flows.iter().flat_map(|flow| &flow.tasks) {
        for resource in task.settings.list("resourceList").iter().chain([task.settings.field("mainJar")]) {
            let name =
                resource.trimmed(resource.either(["resourceName", "res"])).trim_start_matches('/').to_owned();
            if !name.is_empty()
                && let Some(Resource { path, moved_from: None, .. }) = Resource::of(resource, task, mapping)
                && *firsts.entry(path.clone()).or_insert_with(|| name.clone()) != name
            {
                shared.insert(path);
            }
        }
    }
    shared
}

/// 3.2 writes the whole path in its storage, of which a task saw what follows the tenant's `resources` folder.
fn inner_path(name: &str) -> String {
    let is_whole = name.starts_with('/') || name.contains(":/") || name.starts_with("dolphinscheduler/");
    let name = name.split_once("/resources/").filter(|_| is_whole).map_or(name, |(_, inner)| inner);
    let parts = name.split(['/', '\\']).filter(|part| !matches!(*part, "" | "." | ".."));
    Vec::from_iter(parts).join("/").replace(char::is_control, "_").replace("${{", "_{{")
}
