/** The page of a test run: its failures rank by rank, every verdict, and bandwidth by message size. */

import { groupBy } from "../groups";
import type { TestReport, TestResult } from "../protocol";
import { alikeRanks, isFailure, nameRanks, titleOf, whereOf } from "../runs/wording";
import { counted } from "../text";
import { type Html, html } from "./html";
import { block, bytes, digits, duration, link } from "./parts";
import { linearAxis, logAxis, plot } from "./plot";

export interface FolderReport extends TestReport {
  folder: string;
  /** As the Testing view calls it. */
  project: string;
  /** Only for a run that was cancelled or broke off: the tests that were running then, and how many were to come. */
  cutShort?: { running: TestResult[]; queued: number };
}

const MAX_FAILURES = 100;
const SERIES_STYLES = 6;

export function testsPage(title: string, all: FolderReport[]): Html {
  // A folder with no test of the wanted kind is worth a word only if all are so.
  const telling = all.filter(({ tests, cutShort }) => tests.length || cutShort);
  const reports = telling.length ? telling : all;
  const named = ({ project }: FolderReport, text: string): string =>
    reports.length > 1 ? `${project}: ${text}` : text;
  const tests = reports.flatMap((report) => report.tests);
  const count = (status: string): number => tests.filter((test) => test.status === status).length;
  const failures = reports.flatMap((report) => report.tests.filter(isFailure).map((test) => ({ report, test })));
  const running = reports.flatMap((report) => (report.cutShort?.running ?? []).map((test) => ({ report, test })));
  const queued = reports.reduce((sum, { cutShort }) => sum + (cutShort?.queued ?? 0), 0);
  // As within one project, skips don't spoil a pass.
  const isSkipped = (report: FolderReport): boolean =>
    !report.cutShort && report.tests.every(({ status }) => status === "skipped");
  const isOk = reports.some(({ ok }) => ok) && reports.every((report) => report.ok || isSkipped(report));
  return html`<h1>${title}</h1>
    <p class="summary">
      <b class="${isOk ? "passed" : "failed"}">${isOk ? "Passed" : failures.length ? "Failed" : "Not passed"}:</b>
      ${count("passed")} passed, ${failures.length} failed, ${count("skipped")} skipped${running.length > 0 && `, ${running.length} not finished`}${queued > 0 && `, ${queued} not run`}
    </p>
    ${reports.map((report) => report.notes.map((note) => html`<p class="note">${named(report, note)}</p>`))}
    ${running.map(({ report, test }) => html`<p class="note error"><b>${titleOf(test)}</b> <span class="faint">${named(report, test.suite)}</span> ${link(test, report.folder)} was running, and did not finish.</p>`)}
    ${failures.slice(0, MAX_FAILURES).map(({ report, test }, index) => failure(test, report.folder, named(report, test.suite), index === 0))}
    ${failures.length > MAX_FAILURES && html`<p class="note">The Testing view has the other ${failures.length - MAX_FAILURES} failures.</p>`}
    ${reports.map((report) => [...groupBy(report.tests, (test) => test.suite)].map(([name, tests]) => suite(named(report, name), tests)))}`;
}

function failure(test: TestResult, folder: string, where: string, isFirst: boolean): Html {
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
    <div><b>${titleOf(test)}</b> <span class="faint">${where}</span> ${link(test, folder)}</div>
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
  const namesakes = groupBy(rows, ([{ name }]) => name);
  const nameOf = (test: TestResult): Html =>
    html`${test.name}${(namesakes.get(test.name)?.length ?? 0) > 1 && html` <span class="faint">${whereOf(test)}</span>`}`;
  return html`<h2>${name}</h2>
    <div class="plots">${rows.map(bandwidth)}</div>
    <table>
      <tr><th>test</th>${counts.map((count) => html`<th>${count === null ? "result" : counted(count, "rank")}</th>`)}</tr>
      ${rows.map((row) => html`<tr><td class="name">${nameOf(row[0])}</td>${counts.map((count) => cell(row.find(({ ranks }) => ranks === count)))}</tr>`)}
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
