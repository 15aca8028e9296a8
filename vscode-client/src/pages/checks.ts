/** The page of a check of files that need not be open. */

import { basename } from "node:path";

import type { CheckReport, Diagnostic } from "../protocol";
import { counted } from "../text";
import { type Html, html } from "./html";
import { link } from "./parts";

export type FolderChecks = CheckReport & { folder: string };

/** A folder with nothing to check is no failure, though it is no pass either. */
function isRemark({ code }: Diagnostic): boolean {
  return code === "nothing-checked";
}

export function checksPage(reports: FolderChecks[]): Html {
  const sum = (key: keyof CheckReport["summary"]): number =>
    reports.reduce((total, { summary }) => total + summary[key], 0);
  const errors = reports
    .flatMap(({ diagnostics }) => diagnostics)
    .filter((each) => each.severity === "error" && !isRemark(each)).length;
  const [style, verdict] =
    sum("failed") || errors ? ["failed", "Failed"] : sum("passed") ? ["passed", "Passed"] : ["", "Nothing was checked"];
  return html`<h1>Checks</h1>
    <p class="summary">
      <b class="${style}">${verdict}:</b> ${!sum("failed") && errors > 0 && `${counted(errors, "error")}; `}${sum("passed")} passed, ${sum("failed")} failed, ${sum("skipped")} skipped
      <span class="faint">(each kernel instance on each target)</span>
    </p>
    ${reports.map((report) => [reports.length > 1 && html`<h2>${basename(report.folder)}</h2>`, section(report)])}`;
}

function section({ diagnostics, results, folder }: FolderChecks): Html {
  const notes = diagnostics.map((each) =>
    isRemark(each)
      ? html`<p class="note info">${each.message.replace("in the folder . ", "in this folder ")}</p>`
      : html`<p class="note ${each.severity}">${link(each, folder)} ${each.message}</p>`,
  );
  // A failure's message is among the notes.
  const said = new Set(diagnostics.map(({ message }) => message));
  const rows = results.map(
    (each) =>
      html`<tr><td class="name">${each.kernel}</td><td>${[each.arch, each.variant].filter(Boolean).join(", ")}</td><td><span class="${each.status}">${each.status}</span>${each.reason && !said.has(each.reason) && html`<span class="faint">: ${each.reason}</span>`}</td><td>${link(each, folder)}</td></tr>`,
  );
  return html`${notes}
    ${rows.length > 0 && html`<table><tr><th>kernel</th><th>target</th><th>result</th><th>where</th></tr>${rows}</table>`}`;
}
