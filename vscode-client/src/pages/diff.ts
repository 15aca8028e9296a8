/** The page of a comparison with a revision. */

import type { DiffReport, Figures, KernelChange } from "../protocol";
import { type Html, html } from "./html";
import { action, link } from "./parts";

export const OPEN_KERNEL = "warplens.openComparedKernel";
export const ALL_FILES = "warplens.compareAllFiles";
const MAX_ROWS = 2000;
const FIGURES: Record<keyof Figures, [name: string, unit: string]> = {
  regs: ["regs", ""],
  spills: ["spills", ""],
  stack: ["stack", ""],
  smem: ["smem", ""],
  occupancy: ["occupancy", "%"],
  instructions: ["instructions", ""],
};

export interface Comparison extends DiffReport {
  revision: string;
  /** Where its paths start. */
  folder: string;
  /** Set if only the kernels of one file were compared. */
  file: string | undefined;
}

export function diffPage(report: Comparison): Html {
  const { kernels, diagnostics, folder, file, headline } = report;
  const notable = [...kernels.entries()].filter(([, { status }]) => status !== "same");
  // A narrow page has no room for figures that say nothing.
  const figures = (Object.keys(FIGURES) as (keyof Figures)[]).filter(
    (name) => name === "regs" || name === "instructions" || notable.some(([, each]) => moves(each, name)),
  );
  const rows = notable.slice(0, MAX_ROWS).map(([index, each]) => row(each, index, figures, folder));
  const heads = figures.map((name) => html`<th class="number">${FIGURES[name][0]}</th>`);
  return html`<h1>Kernels since ${report.old}</h1>
    <p class="summary"><b class="${(report.summary.regressed > 0 || !report.ok) && "failed"}">${headline}</b>
      ${file !== undefined && html`<span class="faint">· for ${file} only ·</span> ${action("Compare all files", ALL_FILES)}`}
    </p>
    ${diagnostics.map((each) => html`<p class="note ${each.severity}">${link(each, folder)} ${each.message}</p>`)}
    ${rows.length > 0 && html`<table><tr><th>kernel</th>${heads}<th>code</th></tr>${rows}</table>`}
    ${notable.length > MAX_ROWS && html`<p class="faint">${notable.length - MAX_ROWS} more kernels are left out.</p>`}`;
}

function moves({ old, new: now }: KernelChange, name: keyof Figures): boolean {
  return old !== null && now !== null && old[name] !== now[name];
}

function row(change: KernelChange, index: number, figures: (keyof Figures)[], folder: string): Html {
  const cells = figures.map((name) => {
    const values = [change.old, change.new].flatMap((side) =>
      side ? [side[name] === null ? "?" : `${side[name]}${FIGURES[name][1]}`] : [],
    );
    return html`<td class="number">${[...new Set(values)].join("\u00a0→\u00a0")}</td>`;
  });
  const about = [change.status, [change.variant, change.arch].filter(Boolean).join(" on ")];
  if (change.was !== null) about.push(`was ${change.was}`);
  if (change.reason !== null) about.push(change.reason);
  return html`<tr><td><span class="name">${change.kernel}</span><br><span class="faint">${about.join(" · ")} ·</span> ${link(change, folder)}
    ${change.regressions.map((each) => html`<br><span class="failed">${each}</span>`)}</td>
    ${cells}<td>${action("PTX", OPEN_KERNEL, index, "ptx")}&nbsp;${action("SASS", OPEN_KERNEL, index, "sass")}</td></tr>`;
}
