/** The page of a tuning run or plan: for each row its winner, a plot and every candidate. */

import { groupBy } from "../groups";
import type { Candidate, TuneReport, TuneRow } from "../protocol";
import { counted } from "../text";
import { type Html, html } from "./html";
import { digits, duration, link } from "./parts";
import { linearAxis, logAxis, plot, type Series } from "./plot";

const FIRST_ROWS = 12;
const MAX_ROWS = 2000;

type Timed = Candidate & { median_ms: number };

interface Column {
  title: string;
  style: "name" | "number" | "reason";
  /** A column with no value at all is left out. */
  cell: (candidate: Candidate) => string | number | undefined;
}

export function tuningPage(title: string, report: TuneReport, folder: string): Html {
  return html`<h1>${title}</h1>
    <p class="summary">${report.device}</p>
    ${report.written.map((path) => html`<p>Written to ${link({ path, line: null }, folder)}</p>`)}
    ${report.notes.map((note) => html`<p class="note">${note}</p>`)}
    ${report.diagnostics.map((each) => html`<p class="note ${each.severity}">${link(each, folder)} ${each.message}</p>`)}
    ${report.rows.map(section)}`;
}

function section(row: TuneRow): Html {
  const sizes = Object.entries(row.size).map(([name, value]) => `${name} = ${value}`);
  const ranked = row.candidates.toSorted(
    (a, b) => Number(b.id === row.selected) - Number(a.id === row.selected) || time(a) - time(b),
  );
  const kept = ranked.filter(({ status }) => status !== "rejected");
  const rejected = ranked.filter(({ status }) => status === "rejected");
  const winner = row.problem ? undefined : kept.find(({ id }) => id === row.selected);
  const isPlan = kept.some(({ status }) => status === "planned");
  const share = row.search && `${row.search.tried} out of ${counted(row.search.of, "configuration")}`;
  const verdict = row.problem
    ? html`<b class="failed">Failed:</b> ${row.problem}`
    : winner
      ? html`<b class="passed">Selected:</b> <code>${winner.id}</code>${isTimed(winner) && `, ${duration(winner.median_ms / 1e3)}`}${share && `, the best of ${share}`}`
      : isPlan
        ? html`<b>A plan${share && ` of ${share}`}:</b> nothing was run, so nothing is approved or selected.`
        : html`<b class="failed">No winner:</b> ${kept.length ? "none was selected" : "every candidate was rejected"}.`;
  return html`<section>
    <h2>${[row.kernel, ...sizes, row.mode].join(" · ")}</h2>
    <p class="verdict">${verdict}</p>
    ${!!row.space?.removed && html`<p class="faint">TUNE-WHERE left out ${counted(row.space.removed, "combination")}.</p>`}
    <div class="plots">${times(ranked.filter(isTimed), winner)} ${survival(row.candidates, isPlan)}</div>
    ${table(isPlan ? "would be timed" : "approved", kept, row, winner)} ${table("rejected", rejected, row, winner)}
  </section>`;
}

function isTimed(candidate: Candidate): candidate is Timed {
  return Number.isFinite(candidate.median_ms) && Number(candidate.median_ms) > 0;
}

function time(candidate: Candidate): number {
  return isTimed(candidate) ? candidate.median_ms : Number.MAX_VALUE;
}

function times(timed: Timed[], winner: Candidate | undefined): Html | false {
  if (!timed.length) return false;
  const kindOf = (each: Candidate): string => (each === winner ? "selected" : each.status);
  const points = timed
    .toSorted((a, b) => a.median_ms - b.median_ms)
    .map((each, index) => ({
      kind: kindOf(each),
      x: index + 1,
      y: each.median_ms,
      tip: `${each.id}: ${digits(each.median_ms)} ms`,
    }));
  const series = ["approved", "rejected", "selected"].map((name): Series => ({
    name,
    style: name,
    isLine: false,
    points: points.filter(({ kind }) => kind === name),
  }));
  const up = logAxis(
    "median, ms",
    points.map(({ y }) => y),
    digits,
    points[0]?.y,
  );
  return plot("Time", linearAxis("candidates, fastest first", [points.length], 1), up, series);
}

/** For each value of each parameter, how many of its candidates are left. It shows which values cause the rejections. */
function survival(candidates: Candidate[], isPlan: boolean): Html | false {
  const names = parameters(candidates);
  const bars = names.flatMap((name) => {
    const groups = groupBy(
      candidates.filter(({ config }) => name in config),
      ({ config }) => config[name],
    );
    const sorted = [...groups].sort(([a], [b]) => String(a).localeCompare(String(b), "en", { numeric: true }));
    return sorted.map(([value, group]) => {
      const rejected = group.filter(({ status }) => status === "rejected").length;
      const share = (100 * (group.length - rejected)) / group.length;
      return html`<span>${name} = ${String(value)}</span>
        <svg role="img" aria-label="${rejected} of ${group.length} rejected">
          <rect class="approved" width="${share}%" height="100%" /><rect class="rejected" x="${share}%" width="${100 - share}%" height="100%" />
        </svg>
        <span>${rejected} of ${group.length}</span>`;
    });
  });
  return (
    bars.length > 0 &&
    html`<figure>
      <figcaption><b>Rejections by value</b><span class="key approved">${isPlan ? "planned" : "approved"}</span><span class="key rejected">rejected</span></figcaption>
      <div class="bars">${bars}</div>
    </figure>`
  );
}

function parameters(candidates: Candidate[]): string[] {
  return [...new Set(candidates.flatMap(({ config }) => Object.keys(config)))];
}

function table(what: string, candidates: Candidate[], row: TuneRow, winner: Candidate | undefined): Html | false {
  if (!candidates.length) return false;
  const shown = candidates.slice(0, MAX_ROWS);
  const columns = columnsOf(row, winner).filter(({ cell }) => shown.some((each) => cell(each) !== undefined));
  const head = html`<tr>${columns.map(({ title, style }) => html`<th class="${style === "number" && style}">${title}</th>`)}</tr>`;
  const line = (each: Candidate): Html =>
    html`<tr class="candidate ${each === winner && "winner"}" title="${each.id}">
      ${columns.map(({ style, cell }) => html`<td class="${style}">${cell(each)}</td>`)}
    </tr>`;
  const rest = shown.slice(FIRST_ROWS);
  return html`<h3>${counted(candidates.length, "candidate")} ${what}</h3>
    <table>${head}${candidates.slice(0, FIRST_ROWS).map(line)}</table>
    ${rest.length > 0 && html`<details><summary>${rest.length} more</summary><table>${head}${rest.map(line)}</table></details>`}
    ${candidates.length > MAX_ROWS && html`<p class="faint">The other ${candidates.length - MAX_ROWS} are in the output of <code>warplens tune --format json</code>.</p>`}`;
}

function columnsOf(row: TuneRow, winner: Candidate | undefined): Column[] {
  const names = parameters(row.candidates);
  const nameOf = ({ id }: Candidate): string => id.replace(/\[.*/s, "");
  const hasRivals = !names.length || new Set(row.candidates.map(nameOf)).size > 1;
  const best = winner && isTimed(winner) ? winner.median_ms : undefined;
  const number = (title: string, cell: Column["cell"]): Column => ({ title, style: "number", cell });
  return [
    { title: "kernel", style: "name", cell: (each) => (hasRivals ? nameOf(each) : undefined) },
    ...names.map((name) => number(name, ({ config }) => config[name]?.toString())),
    number("median, ms", (each) => (isTimed(each) ? each.median_ms.toPrecision(4) : undefined)),
    number("× selected", (each) => (isTimed(each) && best ? (each.median_ms / best).toFixed(2) : undefined)),
    number("max error", ({ max_error }) =>
      max_error === undefined ? undefined : max_error && max_error.toExponential(1),
    ),
    number("regs", ({ resources }) => resources?.regs),
    number("smem", ({ resources }) => resources?.smem),
    { title: "reason", style: "reason", cell: ({ reason }) => reason },
  ];
}
