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
  params?: Param[];
  source?: string;
}

interface Schedule {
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

interface Task {
  name: string;
  type: string;
  state: string;
  attempt: number;
  outputs: Record<string, unknown>;
  reason: string | null;
  group: string;
  pool?: string;
  worker: string | null;
  job_id?: string;
  child_run?: string;
  approval?: Quorum;
  queued_at: string | null;
  started_at: string | null;
  ended_at: string | null;
}

interface Attempt {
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
}

interface Machine {
  id: string;
  name: string;
  groups: string[];
  slots: number;
  running: number;
  limited_by: string | null;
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

interface Pool {
  name: string;
  limit: number | null;
  in_use: number;
  waiting: number;
}

interface JSON {
  rawJSON?(text: string): unknown;
}
