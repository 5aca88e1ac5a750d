//! The limits of a workflow as a whole, and of what all task types share.

/// The largest workflow file.
pub const MAX_SOURCE_BYTES: usize = 16 << 20;
/// The most text in a workflow once its aliases, and again once its `defaults`, are written out.
pub const MAX_EXPANDED_BYTES: usize = 32 << 20;
/// The most keys and values in a file once its aliases are written out.
pub const MAX_NODES: usize = 4_000_000;
/// How deep lists and mappings may nest, in a file or in a run's params.
pub const MAX_NESTING: usize = 32;
/// The most tasks in a workflow.
pub const MAX_TASKS: usize = 200_000;
/// The most `needs` in a workflow, over all its tasks.
pub const MAX_NEEDS: usize = 1_000_000;
/// The most tasks that one `if`, or one script with its settings, may name.
pub const MAX_READS: usize = 64;
/// The most expressions in one task, or in the defaults of all params.
pub const MAX_EXPRESSIONS: usize = 256;
/// The most secrets that one task may name.
pub const MAX_SECRETS: usize = 32;
/// The most params in a workflow.
pub const MAX_PARAMS: usize = 256;
/// The size of a run's resolved params, as JSON.
pub const MAX_PARAMS_BYTES: usize = 64 << 10;
/// The most vars that a workflow may name, and the size of their values in one run, as JSON.
pub const MAX_VARS: usize = 128;
pub const MAX_VARS_BYTES: usize = 16 << 10;
/// The most tags of a workflow.
pub const MAX_TAGS: usize = 32;
/// The most files that a workflow includes, directly or through others.
pub const MAX_INCLUDES: usize = 64;
/// The most different files that its `sql` tasks name.
pub const MAX_SQL_FILES: usize = 2000;
/// The most calendars that its expressions name.
pub const MAX_CALENDARS: usize = 8;
/// The most assets that one task produces, or that trigger one workflow.
pub const MAX_ASSETS: usize = 32;
/// The most different `resources` among its tasks. Each has a queue, whose head every claim reads.
pub const MAX_AMOUNTS: usize = 64;
/// The longest reference of an image.
pub const MAX_IMAGE_BYTES: usize = 512;
/// The size of its `state`, as JSON.
pub const MAX_STATE_BYTES: usize = 16 << 10;
/// The most tasks of one group, or of a graph that is decided at run time. One transaction reads them all for a retry.
pub const MAX_GRAPH_TASKS: usize = 5000;
/// How deep groups may nest.
pub const MAX_GROUP_DEPTH: usize = 8;
/// The size of the inputs of one approval, as JSON.
pub const MAX_INPUTS_BYTES: usize = 8 << 10;
/// The largest `retry.times`.
pub const MAX_RETRIES: u32 = 1_000_000;
/// Linux's limit on one argument or one `name=value`, its final NUL included.
pub const MAX_VARIABLE_BYTES: usize = 128 << 10;
/// The size of all of a process's params, `env` and `interpreter`: half of what Linux allows by default.
pub const MAX_ENVIRONMENT_BYTES: usize = 1 << 20;
