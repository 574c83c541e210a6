// The parts of the API's answers that the console reads. /openapi.json describes them all.

declare const uPlot: typeof import("uplot");

type Maybe<T> = T | null | undefined;
type Child = Node | string | false | null | undefined | Child[];
type Tone = "good" | "warn" | "bad" | "accent" | "soft";
type Fate = "accepted" | "acked" | "depth" | "expired" | "shed" | "dead_lettered" | "moved" | "purged" | "lost";
type Books = Record<Fate, number>;

interface Plan {
  rate: number;
  percentile: number;
  outage_seconds: number;
  utilization: number;
  percentile_messages: number;
  observed_percentile_messages: number | null;
  memory_bytes: number;
  disk_bytes: number;
}

interface Band { band: number; utility: number | null; shed: number; would_shed: number }

interface Queue extends Books {
  manager: string;
  name: string;
  storage: string;
  paused: boolean;
  refused: number;
  consumers: number;
  in_flight: number;
  payload_bytes: number;
  ram_messages: number;
  limit_messages: number | null;
  limit_bytes: number | null;
  plan: Plan | null;
  outage_survival_seconds: number | null;
  measured: { arrival_rate: number; load: number | null } | null;
  shedding: { dry_run: boolean; active: boolean; plan: string; kept_share: number; bands: Band[] } | null;
  shed_by_reason: Record<string, number>;
}

interface TailPoint { depth: number; predicted: number | null; observed: number | null }
interface QueueDetail extends Queue { declared_by: string; settings: object; tail: TailPoint[] }

interface Channel {
  name: string;
  from: string;
  to: string;
  state: string;
  reason: string | null;
  held: number;
  forwarded: number;
  oldest_age_seconds: number | null;
  drain_seconds: number | null;
  falling_behind: boolean;
}

interface Pool { name: string; queues: string[]; objective: string; load: number; lossless_load: number }
interface Alarm { kind: string; text: string }

interface Manager {
  name: string;
  memory_bytes: number;
  memory_budget_bytes: number;
  disk_bytes: number;
  disk_budget_bytes: number | null;
  alarms: Alarm[];
  topics: { expired: number; lost: number; refused: number };
  sessions: {
    ready: number;
    inactive: number;
    connected: number;
    memory_bytes: number;
    books: Books;
    window: { seconds: number | null; hit_rate: number | null };
  };
  pools: Pool[];
  channels: Channel[];
}

interface Status { version: string; uptime_seconds: number; connections: number; managers: Manager[]; queues: Queue[] }
interface Identity { user: string | null; role: string | null }
interface Effect { messages: number; skipped: number; reason: string | null }

interface Session extends Books {
  name: string;
  owner: string | null;
  state: string;
  connected: boolean;
  subscriptions: { filter: string; selector: string | null }[];
  idle_seconds: number;
}

interface Browsed {
  state: string;
  attempts: number;
  age_seconds: number;
  payload_bytes: number;
  truncated: boolean;
  message: { topic?: string; payload: unknown; priority: number; attributes: Record<string, unknown> };
}

interface Estimate {
  plan: Plan;
  ram_messages: number;
  limit_messages: number;
  drain_seconds: number;
  arithmetic: string[];
  tail: TailPoint[];
  toml: string;
}

/** A page. It is told of each new status until it is left. */
interface View { root: Child; update(status: Status): void | Promise<void> }

interface Column<T> { title: string; cell(row: T): Child; kind?: "number" | "text" }
interface Line { label: string; tone: Tone; isDashed?: boolean; isFilled?: boolean }
interface Verdict { question: string; answer: string; tone: Tone; details: Child[] }
