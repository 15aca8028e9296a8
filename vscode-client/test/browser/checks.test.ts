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
    "closed/fails.cu": `// CHECK: st.shared\n${FILL}// CHECK[sm_75]: st\n${FILL.replace("fill", "old")}`,
    "vendor/theirs.cu": `// CHECK: st.shared\n${FILL}`,
    "invalid/warplens.toml": "arch = [\n",
    "invalid/lost.cu": `// CHECK: st.global\n${FILL}`,
    "odd.cu": `/* 😀 */\t// CHECK: <img src=x>\\[a\\]\\(command:b\\)\r\n${FILL}`,
  },
  settings: { "warplens.exclude": ["vendor"] },
});
const source = (): Locator => bench.editor("axpy.cu");
const lens = bench.lens.bind(bench);
const choice = (): Locator => bench.page.locator('[id="warplens.warplens.kernel"]');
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
  await bench.status("1 of 2 kernels failed");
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
  await choice().getByText("axpy on sm_80").waitFor();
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
  await choice()
    .getByText(/copy<float4?> on sm_80/)
    .waitFor();
});

test("the side view has a choice of instance and target, and SASS", async () => {
  await choice().getByText("on sm_80").click();
  await bench.page
    .locator(".quick-input-list .monaco-list-row")
    .filter({ hasText: /copy<float4>sm_90/ })
    .click();
  await choice().getByText("copy<float4> on sm_90").waitFor();
  await bench.line(bench.editor("axpy.cu.ptx"), "ld.global.nc.v4").waitFor();

  await bench.follow("axpy.cu.ptx", "PTX");
  const view = bench.editor("axpy.cu.cuda-sass");
  await choice().getByText("copy<float4> on sm_90").waitFor();
  await bench.line(view, "LDG.E.128").waitFor();
  await bench.moveTo("axpy.cu", "a * value");
  await eventually(async () => assert.match((await bench.linked(view)).join("\n"), /FFMA/));
  await bench.screenshots("sass");
  await bench.page.locator('[id="warplens.warplens.language"]').getByText("SASS").click();
  await choice().getByText("axpy on sm_90").waitFor();
});

test("the quick fix clears the failure", async () => {
  await bench.quickFix("axpy.cu", "global.v4.f32", "ld.global.f32");
  await bench.screenshots("fix");
  await bench.execute("acceptSelectedCodeAction");
  await bench.line(source(), "CHECK: ld.global.f32").waitFor();
  await bench.save();
  await bench.status("2 kernels passed");
  await squiggles().first().waitFor({ state: "detached" });
  await eventually(() => assert.match(readFileSync(join(bench.folder, "axpy.cu"), "utf8"), /CHECK: ld\.global\.f32/));
});

test("the side view keeps its lines through an edit, follows the save, and shows the diff", async () => {
  const view = bench.editor("axpy.cu.ptx");
  await bench.replace("axpy.cu", "x[i];", "x[i];\n    value = sqrtf(value);");
  await bench.status("2 kernels passed before the edit");
  await bench.moveTo("axpy.cu.ptx", "fma.rn");
  await eventually(async () => assert.deepEqual(await bench.linked(source()), ["y[i] += a * value;"]));
  await bench.moveTo("axpy.cu", "sqrtf");
  await bench.save();
  await bench.line(view, "sqrt.rn.f32").waitFor();
  await bench.page.locator('[id="warplens.warplens.changed"]').click();
  const diff = bench.page.locator(".monaco-diff-editor");
  await bench.line(diff.locator(".editor.modified"), "sqrt.rn.f32").waitFor();
  await diff.locator(".line-insert").first().waitFor();
  await bench.screenshots("diff");
});

test("while the file is broken, the side view keeps the last code and says so", async () => {
  await bench.replace("axpy.cu", "sqrtf", "undefined_function");
  await bench.save();
  await bench.status("2 kernels failed");
  await bench.command("Warplens: Open PTX to the Side");
  await choice().locator(".codicon-warning").waitFor();
  await bench.line(bench.editor("axpy.cu.ptx"), "sqrt.rn.f32").waitFor();
  await bench.screenshots("broken");
  await bench.closeEditors();
});

test("a header is checked if it holds a kernel or gets one, and else left alone", async () => {
  await bench.open("plain.h");
  await bench.open("kernel.hpp");
  await bench.status("1 kernel failed");
  await squiggles().first().waitFor();

  await bench.open("later.h");
  await bench.type(`// CHECK: st.global\n${FILL}`);
  await bench.save();
  await bench.status("1 kernel passed");

  await bench.open("plain.h");
  await bench.status("");
  await bench.editor("plain.h").waitFor();
  assert.equal(await squiggles().count(), 0);
});

test("a pattern stays text in a hover and on a page, and is underlined where it stands", async () => {
  await bench.open("odd.cu");
  await bench.status("1 kernel failed");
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
  await note.waitFor();
});

test("Check All Files gets past invalid settings, leaves out what is excluded, and fills Problems", async () => {
  const page = await bench.webview.locator("body").innerText();
  assert.match(page, /invalid\/warplens\.toml:1 not valid TOML/);
  assert.match(page, /failed: not checked, since its settings can't be used\s+invalid\/lost\.cu/);
  assert.match(page, /old\s+sm_80\s+skipped: no check is for this target/);
  assert.doesNotMatch(page, /theirs/);
  const problems = async (): Promise<string> => (await bench.problems()).join("\n");
  await eventually(async () => assert.match(await problems(), /^closed\/fails\.cu:1 .*st\.shared/m));
  assert.doesNotMatch(await problems(), /theirs/);

  bench.write("closed/fails.cu", FILL);
  await eventually(async () => assert.doesNotMatch(await problems(), /fails\.cu/));
  assert.match(await problems(), /^invalid\/warplens\.toml:1 not valid TOML/m);
  await bench.replace("kernel.hpp", "st.shared", "st.global");
  await bench.save();
  await bench.webview.getByText("kernel.hpp has been saved since").waitFor();
});

test("a changed setting takes effect with no restart", async () => {
  await bench.open("later.h");
  await bench.set("warplens.arch", ["sm_80", "sm_86", "sm_90"]);
  await lens("later.h", "sm_80, sm_86, sm_90: 1 passed").waitFor();
  assert.equal(bench.log().match(/Using /g)?.length, 1);
});

test("the side view outlasts its source and a reload, with its choice", async () => {
  await bench.closeEditors();
  await bench.open("later.h");
  await bench.command("Warplens: Choose Kernel, Instance and Target");
  await bench.page.locator(".quick-input-list .monaco-list-row").filter({ hasText: "sm_86" }).click();
  await choice().getByText("fill on sm_86").waitFor();
  await bench.open("later.h");
  await bench.execute("workbench.action.closeActiveEditor");
  await lens("later.h.ptx", "its source is closed").waitFor();
  await bench.line(bench.editor("later.h.ptx"), "st.global").waitFor();

  await bench.reload();
  await bench.line(bench.editor("later.h.ptx"), "st.global").waitFor();
  await choice().getByText("fill on sm_86").waitFor();
  await bench.closeEditors();
});

test("a kernel that is pasted into an untitled buffer is checked, and directive names come as they are typed", async () => {
  await bench.api(async (code) => {
    await code.window.showTextDocument(await code.workspace.openTextDocument({ language: "cuda-cpp" }));
  });
  await bench.status("nothing checked");
  await bench.type(`// CHECK: st.shared\n${FILL}`);
  await bench.status("1 kernel failed");
  await bench.replace("Untitled-1", "*out = 1;", "__shared__ volatile int s; s = *out;");
  await bench.replace("Untitled-1", "st.shared", "st.volatile.shared");
  await bench.status("1 kernel passed");

  await bench.execute("cursorBottom");
  for (const text of "// CHE") await bench.execute("type", { text });
  await bench.page.locator(".suggest-widget.visible").getByText("CHECK-BUDGET").waitFor();
  await bench.screenshots("names");
});
