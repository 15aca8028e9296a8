import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { test } from "node:test";

import { eventually, workbench } from "./workbench";

const LOAD = "__device__ inline float4 load(const float* p) { return *(const float4*)p; }\n";
const COPY = `#include "load.cuh"
__global__ void copy(float4* out, const float* in) {
    for (int i = 0; i < in[0]; ++i) out[i] = load(in + 4 * i);
}
`;

const bench = workbench({
  files: { "copy.cu": COPY, "load.cuh": LOAD, "fill.cu": "__global__ void fill(int* p) { *p = 1; }\n" },
  prepare({ folder }) {
    for (const words of ["init -q", "add .", "-c user.name=test -c user.email=test@example.com commit -qm start"])
      execFileSync("git", words.split(" "), { cwd: folder });
  },
});

/** The lines of the open diff that only its old side has, and those that only its new side has. */
async function difference(): Promise<[string[], string[]]> {
  const [old = [], now = []] = await bench.api(async (code) => {
    const input = code.window.tabGroups.all
      .map(({ activeTab }) => activeTab?.input)
      .find((each) => each instanceof code.TabInputTextDiff);
    if (!input) throw new Error("no diff is open");
    const sides = await Promise.all(
      [input.original, input.modified].map((uri) => code.workspace.openTextDocument(uri)),
    );
    return sides.map((each) => each.getText().split("\n"));
  });
  assert.ok(now.length > 10, now.join("\n"));
  return [old.filter((line) => !now.includes(line)), now.filter((line) => !old.includes(line))];
}

test("Compare with HEAD lists the kernels that a header changed, and opens their code", async () => {
  await bench.open("load.cuh");
  await bench.replace("load.cuh", "*(const float4*)p", "{p[0], p[1], p[2], p[3]}");
  bench.write("fill.cu", "__global__ void fill(int* p) { *p = 2; }\n");
  await bench.command("Warplens: Compare with HEAD");
  await bench.webview.getByText("1 changed; 1 with regressions").waitFor();
  await bench.webview.getByText("narrower global loads: 32 bits in place of 128").waitFor();
  await bench.webview.getByText("Compare all files").click();
  await bench.webview.getByText("2 changed; 1 with regressions").waitFor();
  await bench.webview.getByText("PTX", { exact: true }).first().click();
  await eventually(async () => {
    const [removed, added] = await difference();
    assert.match(removed.join(), /ld\.global\.v4/);
    assert.match(added.join(), /ld\.global\.[bf]32/);
  });
  await bench.screenshots("compare");
});

test("Compare with a Revision names one that is unknown", async () => {
  await bench.command("Warplens: Compare with a Revision");
  await bench.page.getByText("A branch, tag or commit").waitFor();
  await bench.execute("workbench.action.acceptSelectedQuickOpenItem");
  await bench.notice("unknown revision 'HEAD~1'");
  await bench.execute("notifications.hideList");
});

test("the changes since the last save hide renumbering, and outlast a new parameter", async () => {
  await bench.closeEditors();
  await bench.open("copy.cu");
  await bench.lens("copy.cu", "regs").waitFor();
  await bench.replace("copy.cu", "__global__", "__global__ void above() {}\n__global__");
  await bench.replace("copy.cu", "    for", "    __threadfence();\n    for");
  await bench.save();
  await bench.lens("copy.cu", "since last save: +1 instruction").waitFor();
  await bench.command("Warplens: Show Changes since the Last Save");
  await eventually(async () => assert.deepEqual(await difference(), [[], ["membar.gl;"]]));

  await bench.replace("copy.cu", "* in)", "* in, double unused)");
  await bench.save();
  await eventually(async () => assert.match((await difference()).join(), /^\.entry[^)]*\),\.entry.*64\)$/));
});
