// The parts of the HTTP API's bodies that the pages use. /openapi.json describes them whole.

type View = import("preact").ComponentChildren;

interface Page<T> {
  items: T[];
  next: string | null;
}

interface Me {
  name: string;
  /** By project, with `*` for all. */
  projects: Record<string, string>;
  person?: boolean;
  groups?: string[];
}

interface Provider {
  issuer: string;
  redirect_uri: string;
}

interface Param {
  name: string;
  type: string;
  required: boolean;
  default: unknown;
  enum: unknown[] | null;
  description: string | null;
}

interface Workflow {
  name: string;
  version: number;
  description: string | null;
  task_count: number;
  created_at: string;
  created_by: string;
  tags: string[];
  params?: Param[];
  files?: StoredFile[];
  source?: string;
  set?: string;
  warnings?: string[];
}

interface Schedule {
  workflow: string;
  calendar?: string;
  warning?: string;
  switched_by?: string;
  last_run: string | null;
  skipped: { first: string; last: string; reason: string }[];
  cron: string;
  timezone: string;
  enabled: boolean;
  next: string[];
  error: string | null;
}

interface Overview {
  workflow: Workflow;
  schedule: Schedule | null;
  recent: Run[];
}

interface Run {
  id: string;
  project: string;
  workflow: string;
  version: number;
  state: string;
  reason: string | null;
  priority: string;
  time: string;
  params: Record<string, unknown>;
  outputs?: Record<string, unknown>;
  assets?: Record<string, { count: number }>;
  failing?: boolean;
  generation: number;
  trigger: string;
  started_by: string;
  parent?: string;
  deadline?: string;
  late: boolean;
  trace_id?: string;
  task_count: number;
  created_at: string;
  ended_at: string | null;
}

interface Resources {
  millicores: number;
  memory: number;
  gpus: number;
}

interface Usage {
  cpu_us: number;
  peak_memory: number;
}

interface Task {
  resources?: Resources;
  usage?: Usage;
  name: string;
  type: string;
  state: string;
  attempt: number;
  outputs: Record<string, unknown>;
  reason: string | null;
  group: string;
  pool?: string;
  worker: string | null;
  item?: string;
  allow_failure?: boolean;
  is_marked?: boolean;
  is_part?: boolean;
  job_id?: string;
  child_run?: string;
  approval?: Quorum;
  queued_at: string | null;
  started_at: string | null;
  ended_at: string | null;
}

interface TaskOutline extends Pick<Task, "name" | "state" | "attempt" | "item" | "allow_failure" | "is_marked"> {
  is_idle?: boolean;
  has_child_run?: boolean;
  queued_ms?: number;
  started_ms?: number;
  ended_ms?: number;
}

interface Outline {
  run: string;
  tasks: TaskOutline[];
  is_cut: boolean;
}

interface Attempt {
  usage?: Usage;
  attempt: number;
  outcome: string;
  reason: string;
  worker: string;
  started_at: string;
  ended_at: string;
}

interface Action {
  at: string;
  by: string;
  action: string;
  task: string | null;
  detail: string | null;
}

interface Graph {
  tasks: { name: string; needs: number[] }[];
}

interface Delivery {
  at: string;
  outcome: string;
  reason: string | null;
  id: string | null;
  event: string | null;
  run: string | null;
}

interface Quorum {
  approvers?: string[];
  excluded?: string[];
  approved_by: string[];
  missing: number;
  inputs: Param[];
  values: Record<string, unknown>;
}

interface Approval extends Quorum {
  run: string;
  workflow: string;
  task: string;
  reason: string;
  since: string;
  time: string;
  started_by: string;
  params: Record<string, unknown>;
}

interface Machine {
  resources: Resources | null;
  in_use: Resources;
  enforces_resources: boolean;
  id: string;
  name: string;
  groups: string[];
  slots: number;
  running: number;
  limited_by: string | null;
  drained?: boolean;
  responding: boolean;
  cores: number;
  load_average: number;
  memory_available: number;
  version: string;
}

interface Queue {
  group: string;
  depth: number;
  oldest: string | null;
}

interface Pool extends Updated {
  name: string;
  limit: number | null;
  in_use: number;
  waiting: number;
}

interface WaitingTask {
  run: string;
  workflow: string;
  task: string;
  group: string;
  since: string | null;
  reason: string;
  workers: number;
}

interface StoredFile {
  path: string;
  sha256: string;
  size: number;
}

interface LogMatch {
  task: string;
  attempt: number;
  line: number;
  offset: number;
  text: string;
}

interface Checked {
  errors: { line: number; column: number; message: string; help?: string }[];
  name: string | null;
  graph: Graph | null;
}

interface Backfill {
  id: string;
  workflow: string;
  state: string;
  reason?: string;
  first: string;
  last: string;
  total: number;
  remaining: number;
  running: number;
  succeeded: number;
  failed: number;
  cancelled: number;
  passed_over: number;
  created_at: string;
  created_by: string;
}

interface AssetUpdate {
  number: number;
  at: string;
  by: string;
  run: string | null;
  task: string | null;
  data: Record<string, unknown>;
}

interface Asset {
  name: string;
  updates: number;
  last: AssetUpdate | null;
  producers: string[];
  consumers: string[];
}

interface AuditEntry {
  at: string;
  by: string;
  from?: string;
  project?: string;
  action: string;
  target: string;
  outcome: string;
  detail?: string;
}

interface Updated {
  name: string;
  updated_at?: string;
  updated_by?: string;
}

interface Var extends Updated {
  value: unknown;
}

interface Calendar extends Updated {
  dates: string[];
  weekend: string[];
  working_days: string[];
  first_year: number;
  last_year: number;
  warning?: string;
}

interface Channel extends Updated {
  kind: string;
  host: string;
  sent: number;
  waiting: number;
  error?: string;
}

interface AlertRule extends Updated {
  on: string[];
  to: string;
  match: string;
  tag?: string;
  stuck_after?: string;
}

interface Project extends Updated {
  groups: string[];
  limit?: number;
  weight: number;
  running: number;
  queued: number;
}

interface Token {
  name: string;
  role: string;
  projects?: string[];
  expires_at?: string;
  last_used_at?: string;
}

interface Grant {
  role: string;
  user?: string;
  group?: string;
  created_at: string;
  created_by: string;
}

/** Something that the settings list, make, change and delete. */
interface Kind<T> {
  noun: string;
  /** The least that may change one. */
  role: string;
  layout: import("./parts/table.js").Layout<T>;
  /** What a deletion leads to. */
  consequence: string;
  fields(item?: T): View;
  /** Of a `PUT` to its name. */
  body?(fields: FormData): object;
  /** In place of that, for what only an admin sees and nobody can change. */
  create?(fields: FormData): Promise<unknown>;
  /** For what has no name. */
  remove?(item: T): Promise<unknown>;
}

interface JSON {
  rawJSON?(text: string): unknown;
}
