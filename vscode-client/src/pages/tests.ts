/** The page of a test run: its failures rank by rank, every verdict, and bandwidth by message size. */

import { groupBy } from "../groups";
import type { TestReport, TestResult } from "../protocol";
import { alikeRanks, isFailure, nameRanks, titleOf } from "../runs/wording";
import { counted } from "../text";
import { type Html, html } from "./html";
import { block, bytes, digits, duration, link } from "./parts";
import { linearAxis, logAxis, plot } from "./plot";

export interface FolderReport extends TestReport {
  folder: string;
}

const MAX_FAILURES = 100;
const SERIES_STYLES = 6;

export function testsPage(title: string, reports: FolderReport[]): Html {
  const tests = reports.flatMap((report) => report.tests);
  const count = (status: string): number => tests.filter((test) => test.status === status).length;
  const failures = reports.flatMap(({ folder, tests }) => tests.filter(isFailure).map((test) => ({ folder, test })));
  const isOk = reports.every(({ ok }) => ok);
  return html`<h1>${title}</h1>
    <p class="summary">
      <b class="${isOk ? "passed" : "failed"}">${isOk ? "Passed" : failures.length ? "Failed" : "Not passed"}:</b>
      ${count("passed")} passed, ${failures.length} failed, ${count("skipped")} skipped
    </p>
    ${reports.flatMap(({ notes }) => notes).map((note) => html`<p class="note">${note}</p>`)}
    ${failures.slice(0, MAX_FAILURES).map(({ folder, test }, index) => failure(test, folder, index === 0))}
    ${failures.length > MAX_FAILURES && html`<p class="note">The Testing view has the other ${failures.length - MAX_FAILURES} failures.</p>`}
    ${reports.map((report) => [...groupBy(report.tests, (test) => test.suite)].map(([name, tests]) => suite(name, tests)))}`;
}

function failure(test: TestResult, folder: string, isFirst: boolean): Html {
  const ranks = alikeRanks(test).map(({ who, result }, index) => {
    const head = html`<span class="${result.status}">${who} ${result.status}</span> ${result.status !== "passed" && link(result, folder)}`;
    const body = [
      block(result.details),
      result.output !== "" && html`<div class="faint">It printed:</div>${block(result.output)}`,
    ];
    if (!body.some(Boolean)) return test.ranks !== null && html`<div class="rank">${head}</div>`;
    return html`<details ${isFirst && index === 0 && "open"}><summary>${head}</summary>${body}</details>`;
  });
  return html`<section class="failure">
    <div><b>${titleOf(test)}</b> <span class="faint">${test.suite}</span> ${link(test, folder)}</div>
    <div class="reason">${test.reason}</div>
    ${block(test.details)} ${ranks}
  </section>`;
}

function suite(name: string, tests: TestResult[]): Html {
  const counts = [...new Set(tests.map(({ ranks }) => ranks))].sort((a, b) => (a ?? 0) - (b ?? 0));
  const rows = [...groupBy(tests, ({ id }) => id).values()];
  const skips = groupBy(
    tests.filter(({ status }) => status === "skipped"),
    ({ reason }) => reason,
  );
  return html`<h2>${name}</h2>
    <div class="plots">${rows.map(bandwidth)}</div>
    <table>
      <tr><th>test</th>${counts.map((count) => html`<th>${count === null ? "result" : counted(count, "rank")}</th>`)}</tr>
      ${rows.map((row) => html`<tr><td class="name">${row[0].name}</td>${counts.map((count) => cell(row.find(({ ranks }) => ranks === count)))}</tr>`)}
    </table>
    ${[...skips].map(([reason, skipped]) => html`<p class="faint">${skipped.length} skipped: ${reason}</p>`)}`;
}

function cell(test: TestResult | undefined): Html {
  if (!test) return html`<td></td>`;
  const where = test.ranks !== null && test.failed_ranks.length > 0 && ` on ${nameRanks(test.failed_ranks)}`;
  const latency = test.measurements.find(({ bytes }) => bytes === 0);
  return html`<td title="${test.reason}"><span class="${test.status}">${test.status}${where}</span>${latency && html` <span class="faint">${duration(latency.seconds)}</span>`}</td>`;
}

/** A team of one rank sends nothing, yet its broadcast has a bandwidth that would dwarf the real ones. */
function sendsData({ name, ranks }: TestResult): boolean {
  return (ranks ?? 1) > (name.endsWith("[split]") ? 2 : 1);
}

function bandwidth(row: [TestResult, ...TestResult[]]): Html | false {
  const series = row
    .map((test) => ({
      name: counted(test.ranks ?? 1, "rank"),
      isLine: true,
      points: (sendsData(test) ? test.measurements : [])
        .filter((each) => each.bytes > 0 && each.busbw > 0 && Number.isFinite(each.busbw))
        .map((each) => ({
          x: each.bytes,
          y: each.busbw,
          tip: `${bytes(each.bytes)}: ${digits(each.busbw)} GB/s, ${duration(each.seconds)}`,
        })),
    }))
    .map((each, index) => ({ ...each, style: `series-${index % SERIES_STYLES}` }));
  const points = series.flatMap((each) => each.points);
  if (!points.length) return false;
  const across = logAxis(
    "message size",
    points.map(({ x }) => x),
    bytes,
  );
  return plot(
    row[0].name,
    across,
    linearAxis(
      "bus bandwidth, GB/s",
      points.map(({ y }) => y),
    ),
    series,
    340,
    200,
  );
}
