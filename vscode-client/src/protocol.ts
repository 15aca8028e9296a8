/** What the server sends beyond standard LSP. Lines count from 1. */

export interface FileStatus {
  uri: string;
  version: number;
  state: "compiling" | "pending" | "done" | "error";
  /** While it is compiling: the edited kernels have been judged on their own. */
  early?: boolean;
  passed: number;
  failed: number;
  skipped: number;
  /** The counts above are of instances on targets. An older server sends only those. */
  kernels?: Summary;
  message: string | null;
  flags?: FlagsOrigin | null;
  install?: MissingWheel | null;
}

export interface FlagsOrigin {
  origin: string;
  guessed: boolean;
}

export interface MissingWheel {
  wheel: string;
  /** The server's own. */
  python: string;
}

export interface Resources {
  regs: number;
  spills: number;
  stack: number;
  smem: number;
}

/** Its lines are those of the code, from 0. */
export interface LoopMark {
  first: number;
  last: number;
  label: string;
}

export interface KernelCode {
  id: string;
  /** It was compiled on its own, and the whole file follows. */
  early?: boolean;
  kernel: string;
  arch: string;
  variant: string | null;
  /** The variant, the target and the includer, in words. */
  build: string;
  line: number;
  firstLine: number;
  lastLine: number;
  status: string;
  resources: Resources | null;
  code: string;
  /** For each line of `code`, the lines of the source that made it. */
  sourceLines: number[][];
  loops?: LoopMark[];
  /** By the last save. */
  changed: boolean;
}

export interface CodeChanges {
  language: string;
  /** Each starts with a blank, `-` or `+`. */
  lines: string[];
}

export interface FileCode {
  version: number;
  stale: boolean;
  /** Compiled without host code that has errors. */
  partial?: boolean;
  problem: string | null;
  kernels: KernelCode[];
}

export interface Place {
  path: string | null;
  line: number | null;
}

export interface Diagnostic extends Place {
  severity: "error" | "warning" | "info";
  code?: string;
  message: string;
}

export interface Summary {
  passed: number;
  failed: number;
  skipped: number;
}

export interface CheckReport {
  diagnostics: Diagnostic[];
  results: (Place & {
    kernel: string;
    arch: string;
    status: string;
    variant?: string | null;
    reason?: string | null;
  })[];
  summary: Summary;
}

export interface RankResult extends Place {
  rank: number;
  status: string;
  reason: string;
  details: string;
  output: string;
}

export interface Measurement {
  bytes: number;
  seconds: number;
  algbw: number;
  busbw: number;
}

export interface TestResult extends Place {
  suite: string;
  kind: string;
  id: string;
  name: string;
  ranks: number | null;
  status: "passed" | "failed" | "timeout" | "skipped" | "listed";
  failed_ranks: number[];
  reason: string;
  seconds: number;
  details: string;
  per_rank: RankResult[];
  measurements: Measurement[];
}

export interface TestState {
  token: string;
  state: "queued" | "running";
  tests: TestResult[];
}

export interface TestReport {
  tests: TestResult[];
  notes: string[];
  ok: boolean;
}

export interface Candidate {
  id: string;
  config: Record<string, string | number | boolean>;
  status: "approved" | "rejected" | "planned";
  median_ms?: number | null;
  max_error?: number;
  resources?: Resources;
  reason?: string;
}

export interface TuneRow {
  kernel: string;
  size: Record<string, number>;
  mode: string;
  selected: string | null;
  /** Why the row failed. */
  problem?: string | null;
  /** After and by TUNE-WHERE. */
  space?: { configurations: number; removed: number } | null;
  search?: { tried: number; of: number } | null;
  candidates: Candidate[];
}

export interface TuneReport {
  device: string | null;
  rows: TuneRow[];
  notes: string[];
  written: string[];
  diagnostics: Diagnostic[];
}

export type Figures = Record<keyof Resources | "occupancy" | "instructions", number | null>;

export interface KernelChange extends Place {
  kernel: string;
  symbol: string;
  file: string;
  variant: string | null;
  arch: string;
  status: "same" | "changed" | "added" | "removed";
  old: Figures | null;
  new: Figures | null;
  regressions: string[];
  was: string | null;
  reason: string | null;
  code?: CodeChanges;
}

export interface DiffReport {
  old: string;
  kernels: KernelChange[];
  diagnostics: Diagnostic[];
  summary: { regressed: number };
  headline: string;
  ok: boolean;
}

export interface Commands {
  "warplens.diff": DiffReport;
  "warplens.check": CheckReport;
  "warplens.runTests": TestReport;
  "warplens.runCollectives": TestReport;
  "warplens.tune": TuneReport;
}
