/** The pages of runs that need a GPU, from reports that were recorded on one. */

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import { test } from "node:test";

import type { TestReport, TuneReport } from "../../src/protocol";
import { given } from "../given";
import { eventually, workbench } from "./workbench";

const REPLAY = resolve("../tests/vscode/replay.py");
const recorded = (name: string): unknown =>
  JSON.parse(readFileSync(`../tests/fixtures/recorded/${name}_report.json`, "utf8"));

const bench = workbench({
  files: { "matmul.cu": readFileSync("../tests/fixtures/tune/matmul.cu", "utf8") },
  settings: { "warplens.serverPath": "./replay", "warplens.collectives.shareGpu": true },
  prepare(early) {
    early.write("replay", `#!/bin/sh\nexec '${given("PYTHON")}' '${REPLAY}' "$@"\n`, 0o755);
  },
});

test("a large space is searched, and the page ranks every candidate under the winner", async () => {
  const [row] = (recorded("tune") as TuneReport).rows;
  assert.ok(row);
  await bench.open("matmul.cu");
  await bench.command("Warplens: Tune Kernel");
  await bench.choice("Try all 192").waitFor();
  await bench.choice("Search for 1 minute").click();
  const verdict = await bench.webview.locator(".verdict").innerText();
  assert.match(
    verdict,
    /^Selected: matmul\[BX=16,BY=16,TX=8,TY=8\], \d+ µs, the best of 40 out of 192 configurations$/,
  );
  await eventually(() => assert.match(bench.log(), /replayed .*"budget": "1m"/));
  await bench.screenshots("tuning");

  await bench.webview.getByText("27 more").click();
  const cells = await bench.webview
    .locator("tr.candidate")
    .evaluateAll((rows) => rows.map((each) => [...each.children].map((cell) => cell.textContent)));
  assert.deepEqual(cells[0]?.slice(0, 4), ["16", "16", "8", "8"]);
  const times = row.candidates.flatMap(({ median_ms }) => median_ms ?? []).sort((a, b) => a - b);
  assert.deepEqual(
    cells.slice(0, -1).map((each) => each[4]),
    times.map((each) => each.toPrecision(4)),
  );
  assert.deepEqual(cells.at(-1), ["32", "32", "8", "8", "32", "33792", "spills: 4920, budget == 0"]);
  assert.equal(await bench.webview.getByRole("img", { name: "Time" }).locator("circle").count(), times.length);
});

test("a save outdates the page", async () => {
  await bench.replace("matmul.cu", "DEPTH = 16", "DEPTH = 8");
  await bench.save();
  await bench.webview.getByText("matmul.cu has been saved since").waitFor();
  await bench.closeEditors();
});

test("NCCL's bandwidth is charted, with a point for each message size", async () => {
  const { tests } = recorded("nccl") as TestReport;
  await bench.command("Warplens: Run Collectives Tests");
  await bench.choice("This machine's NCCL").click();
  assert.match(await bench.webview.locator(".summary").innerText(), new RegExp(`^Passed: ${tests.length} passed`));
  await eventually(() => assert.match(bench.log(), /replayed .*"share-gpu": true.*"backend": "nccl"/));
  const reduce = tests.find(({ name, ranks }) => name.startsWith("all_reduce") && ranks === 2);
  assert.ok(reduce?.measurements.length);
  const tips = await bench.webview
    .getByRole("img", { name: reduce.name, exact: true })
    .locator("circle")
    .allTextContents();
  assert.deepEqual(
    tips.map((tip) => Number(/: (\S+) GB\/s/.exec(tip)?.[1])),
    reduce.measurements.map(({ busbw }) => Number(busbw.toPrecision(3))),
  );
  await bench.screenshots("nccl");
});
