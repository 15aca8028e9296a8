/** The page of a check of files that need not be open. */

import type { CheckReport } from "../protocol";
import { type Html, html } from "./html";
import { link } from "./parts";

export function checksPage(reports: (CheckReport & { folder: string })[]): Html {
  const sum = (key: keyof CheckReport["summary"]): number =>
    reports.reduce((total, { summary }) => total + summary[key], 0);
  const isOk =
    !sum("failed") && reports.every(({ diagnostics }) => diagnostics.every(({ severity }) => severity !== "error"));
  return html`<h1>Checks</h1>
    <p class="summary">
      <b class="${isOk ? "passed" : "failed"}">${isOk ? "Passed" : "Failed"}:</b> ${sum("passed")} passed, ${sum("failed")} failed, ${sum("skipped")} skipped
    </p>
    ${reports.map(({ diagnostics, folder }) => diagnostics.map((each) => html`<p class="note ${each.severity}">${link(each, folder)} ${each.message}</p>`))}
    <table>
      <tr><th>kernel</th><th>target</th><th>result</th><th>where</th></tr>
      ${reports.map(({ results, folder }) =>
        results.map(
          (each) =>
            html`<tr><td class="name">${each.kernel}</td><td>${each.arch}</td><td class="${each.status}">${each.status}</td><td>${link(each, folder)}</td></tr>`,
        ),
      )}
    </table>`;
}
