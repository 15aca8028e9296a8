import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import type { Locator } from "playwright-core";

import { eventually, workbench } from "./workbench";

const SCALE = `// ARCH: sm_80 sm_90

// INSTANCE: <float4>
// INSTANCE: <float>
// CHECK[<float4>]: ld.global.nc.v4
// CHECK-NOT: ld.local
// CHECK-BUDGET: regs <= 32, spills == 0
template <class T>
__global__ void copy(T* out, const T* __restrict__ in) {
    out[threadIdx.x] = in[threadIdx.x];
}

// CHECK: ld.global.v4.f32
// CHECK-COUNT-1: fma.rn.f32
// CHECK-SASS: FFMA
__global__ void axpy(float* y, float* x, float a, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float value = x[i];
    y[i] += a * value;
}
`;
const FILL = "__global__ void fill(int* out) { *out = 1; }\n";

const bench = workbench({
  files: {
    "axpy.cu": SCALE,
    "kernel.hpp": `// CHECK: st.shared\n${FILL}`,
    "plain.h": "#include <absent.h>\n// Check the bounds: first.\nint twice(int);\n",
    "later.h": "\n",
    "odd.cu": `/* 😀 */\t// CHECK: <img src=x>\\[a\\]\\(command:b\\)\r\n${FILL}`,
  },
});
const source = (): Locator => bench.editor("axpy.cu");
const lens = bench.lens.bind(bench);
const squiggles = (): Locator => bench.page.locator(".squiggly-error");

test("ordinary C++ starts no server", async () => {
  await bench.open("plain.h");
  await bench.command("Warplens: Show Log");
  await bench.page.locator(".panel .output-view").waitFor();
  assert.equal(bench.log(), "");
  await bench.execute("workbench.action.closePanel");
  await bench.execute("workbench.action.closeSidebar");
});

test("a failed check is underlined, and the log names the server", async () => {
  await bench.open("axpy.cu");
  await bench.status("2 failed, 4 passed");
  await squiggles().first().waitFor();
  await eventually(() => assert.match(bench.log(), /Using \S*\/warplens, from PATH\. The workspace is trusted/));
  await lens("axpy.cu", /failed/).waitFor();
});

test("hovers show a line's PTX, and what a pattern missed", async () => {
  await bench.hover("axpy.cu", "value = x", /ld\.global\.f32/);
  await bench.screenshots("hover-line", () => bench.hover("axpy.cu", "value = x", /ld\.global\.f32/));
  await bench.screenshots("hover-kernel", () => bench.hover("axpy.cu", "axpy", /regs|registers/));
  await bench.hover("axpy.cu", "global.v4.f32", /found 0 time/);
  await bench.screenshots("hover-check", () => bench.hover("axpy.cu", "global.v4.f32", /found 0 time/));
});

test("the side view follows the cursor, in both directions", async () => {
  await bench.moveTo("axpy.cu", "value = x");
  await bench.page.getByRole("button", { name: "Open PTX to the Side" }).click();
  const view = bench.editor("axpy.cu.ptx");
  await lens("axpy.cu.ptx", "axpy on sm_80").waitFor();
  await eventually(async () => assert.match((await bench.linked(view)).join("\n"), /ld\.global\.f32/));
  assert.doesNotMatch((await bench.linked(view)).join("\n"), /fma/);
  const margin = bench.line(view, "fma.rn").locator("[class*=TextEditorDecorationType]").first();
  await eventually(async () =>
    assert.equal(await margin.evaluate((element) => getComputedStyle(element, "::before").content), '"20"'),
  );
  await bench.screenshots("side-view");

  await bench.moveTo("axpy.cu.ptx", "fma.rn");
  await eventually(async () => assert.deepEqual(await bench.linked(source()), ["y[i] += a * value;"]));
  await bench.moveTo("axpy.cu", "out[threadIdx");
  await lens("axpy.cu.ptx", /copy<float4?> on sm_80/).waitFor();
});

test("the side view has a choice of instance and target, and SASS", async () => {
  await bench.follow("axpy.cu.ptx", " on sm_80");
  await bench.page
    .locator(".quick-input-list .monaco-list-row")
    .filter({ hasText: /copy<float4>sm_90/ })
    .click();
  await lens("axpy.cu.ptx", "copy<float4> on sm_90").waitFor();
  await bench.line(bench.editor("axpy.cu.ptx"), "ld.global.nc.v4").waitFor();

  await bench.follow("axpy.cu.ptx", "PTX");
  const view = bench.editor("axpy.cu.cuda-sass");
  await lens("axpy.cu.cuda-sass", "copy<float4> on sm_90").waitFor();
  await bench.line(view, "LDG.E.128").waitFor();
  await bench.moveTo("axpy.cu", "a * value");
  await eventually(async () => assert.match((await bench.linked(view)).join("\n"), /FFMA/));
  await bench.screenshots("sass");
  await bench.follow("axpy.cu.cuda-sass", "SASS");
  await lens("axpy.cu.ptx", "axpy on sm_90").waitFor();
});

test("the quick fix clears the failure", async () => {
  await bench.quickFix("axpy.cu", "global.v4.f32", "ld.global.f32");
  await bench.screenshots("fix");
  await bench.execute("acceptSelectedCodeAction");
  await bench.line(source(), "CHECK: ld.global.f32").waitFor();
  await bench.save();
  await bench.status("6 passed");
  await squiggles().first().waitFor({ state: "detached" });
  await eventually(() => assert.match(readFileSync(join(bench.folder, "axpy.cu"), "utf8"), /CHECK: ld\.global\.f32/));
});

test("the side view keeps its lines through an edit, follows the save, and shows the diff", async () => {
  const view = bench.editor("axpy.cu.ptx");
  await bench.replace("axpy.cu", "x[i];", "x[i];\n    value = sqrtf(value);");
  await bench.status("6 passed before the edit");
  await bench.moveTo("axpy.cu.ptx", "fma.rn");
  await eventually(async () => assert.deepEqual(await bench.linked(source()), ["y[i] += a * value;"]));
  await bench.moveTo("axpy.cu", "sqrtf");
  await bench.save();
  await bench.line(view, "sqrt.rn.f32").waitFor();
  await lens("axpy.cu.ptx", "changed").waitFor();
  await bench.command("Warplens: Show Changes since the Last Save");
  const diff = bench.page.locator(".monaco-diff-editor");
  await bench.line(diff.locator(".editor.modified"), "sqrt.rn.f32").waitFor();
  await diff.locator(".line-insert").first().waitFor();
  await bench.screenshots("diff");
});

test("while the file is broken, the side view keeps the last code and says so", async () => {
  await bench.replace("axpy.cu", "sqrtf", "undefined_function");
  await bench.save();
  await bench.status("6 failed");
  await bench.command("Warplens: Open PTX to the Side");
  await bench.editor("axpy.cu.ptx").locator(".codelens-decoration .codicon-warning").waitFor();
  await bench.line(bench.editor("axpy.cu.ptx"), "sqrt.rn.f32").waitFor();
  await bench.screenshots("broken");
  await bench.closeEditors();
});

test("a header is checked if it holds a kernel or gets one, and else left alone", async () => {
  await bench.open("plain.h");
  await bench.open("kernel.hpp");
  await bench.status("1 failed");
  await squiggles().first().waitFor();

  await bench.open("later.h");
  await bench.type(`// CHECK: st.global\n${FILL}`);
  await bench.save();
  await bench.status("1 passed");

  await bench.open("plain.h");
  await bench.status("");
  await bench.editor("plain.h").waitFor();
  assert.equal(await squiggles().count(), 0);
});

test("a pattern stays text in a hover and on a page, and is underlined where it stands", async () => {
  await bench.open("odd.cu");
  await bench.status("1 failed");
  await eventually(async () => {
    const { x } = await bench.point(bench.line(bench.editor("odd.cu"), "CHECK"), "C");
    assert.ok(Math.abs(((await squiggles().first().boundingBox())?.x ?? 0) - x) < 4);
  });
  const hover = await bench.hover("odd.cu", "img", /<img src=x>/);
  assert.equal(await hover.locator('img, a[data-href="command:b"]').count(), 0);

  await bench.command("Warplens: Check All Files");
  const note = bench.webview.locator(".note").filter({ hasText: "<img src=x>" });
  await note.waitFor();
  assert.equal(await bench.webview.locator("img").count(), 0);
  await bench.screenshots("checks");
  await bench.webview.getByRole("link", { name: "kernel.hpp:1" }).click();
  await bench.line(bench.editor("kernel.hpp"), "st.shared").waitFor();
});

test("a changed setting takes effect with no restart", async () => {
  await bench.open("later.h");
  await bench.set("warplens.arch", ["sm_80", "sm_86", "sm_90"]);
  await bench.status("3 passed");
  assert.equal(bench.log().match(/Using /g)?.length, 1);
});
