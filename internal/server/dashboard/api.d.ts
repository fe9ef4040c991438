// What the page reads of the API's answers, and the shape of its own views. Only the type check uses this file.

interface Job {
  name: string;
  state: string;
  error?: string;
  batch: number;
  interval_seconds: number;
  last_batch?: Batch;
  paused?: string;
  waiting?: boolean;
  stale?: Stale;
  storage?: StorageHealth[];
  rate_seconds?: number;
  bottleneck?: string;
  warnings?: string[];
  dead_letters: number;
  steps: Step[] | null;
  mode: string;
  run_id: string;
  submitted: string;
  node?: string;
}

interface Stale {
  cause: string;
  as_of?: string;
  age_seconds?: number;
  out_of_touch?: boolean;
}

interface Health {
  down_since?: string;
  outages?: number;
  last_error?: string;
  blocking?: boolean;
}

interface StorageHealth extends Health {
  what: string;
}

interface Replayed {
  letters: number;
  left: number;
  unanswered?: string[];
}

interface Step extends Health {
  step: string;
  kind: string;
  inputs?: string[];
  target?: string;
  promise?: string;
  has_results?: boolean;
  final?: boolean;
  in: number;
  filtered: number;
  dead: number;
  out: number;
  used: number;
  waiting?: number;
  keys?: number;
  state_bytes?: number;
  watermark?: string;
  backlog_bytes?: number;
  outside?: boolean;
  rate?: { in?: number; out?: number; pressure: number };
  unread?: number;
  unread_bytes?: number;
}

interface Batch {
  number: number;
  end: string;
  span_seconds: number;
  read: number;
  rows: number;
  dead: number;
  processing_seconds: number;
  delay_seconds: number;
  unread: number;
  unread_bytes: number;
}

interface JobHistory {
  batches: Batch[] | null;
  seconds: Batch[] | null;
}

interface ClusterNode {
  name: string;
  cores: number;
  key_groups: number;
  jobs: string[] | null;
  leaving?: boolean;
}

/** A tab of a job's page. It is made once its job is known, and ends with the signal that it was given. */
interface Tab {
  element: HTMLElement;
  show(job: Job): void;
}
