import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { eventually, workbench } from "./workbench";

const SUM = `// ARCH: sm_80
__global__ void sum(float* y, const float4* x, int n) {
    float s = 0;
#pragma unroll 4
    for (int i = 0; i < n; i++) {
        // CHECK: ld.global.v4
        float4 v = x[i * 256 + threadIdx.x];
        s += v.x * v.y + v.z * v.w;
    }
    y[threadIdx.x] = s;
}
`;
const bench = workbench({ files: { "sum.cu": SUM } });
const saved = (): string => readFileSync(join(bench.folder, "sum.cu"), "utf8");

test("a loop has a hint, and its code on hover", async () => {
  await bench.open("sum.cu");
  await bench.status("1 kernel passed");
  await bench
    .editor("sum.cu")
    .getByText(/unrolled\sx4\s·\s\d+\sinstr\s·\s4\sLDG\.128/)
    .waitFor();
  await bench.hover("sum.cu", "i < n", /Loop.*unrolled x4/);
});

test("a check is moved above its loop, and the kernel is pinned", async () => {
  await bench.quickFix("sum.cu", "ld.global.v4", "Check only this loop");
  await bench.execute("acceptSelectedCodeAction");
  await bench.line(bench.editor("sum.cu"), "CHECK[loop]").waitFor();
  await bench.save();
  await eventually(() => assert.match(saved(), /CHECK\[loop\]: ld\.global\.v4\n#pragma unroll 4\n.*\{\n {8}float4/));
  await bench.quickFix("sum.cu", "sum(", "Pin this kernel");
  await bench.execute("acceptSelectedCodeAction");
  await bench.line(bench.editor("sum.cu"), "CHECK-BUDGET").waitFor();
  await bench.save();
  await bench.lens("sum.cu", /✓.*5\spassed/).waitFor();
});

test("the side view names each loop at its label, and folds it", async () => {
  await bench.command("Warplens: Open SASS to the Side");
  const name = "sum.cu.cuda-sass";
  await bench.moveTo(name, ".L_x_2:");
  const view = bench.editor(name);
  const captions = (): Promise<string[]> =>
    view
      .locator("[class*=TextEditorDecorationType]")
      .evaluateAll((all) => all.map((each) => getComputedStyle(each, "::after").content));
  await eventually(async () => assert.match((await captions()).join("\n"), /loop of line \d+: unrolled x4/));
  await bench.screenshots("loops");
  await eventually(async () => {
    await bench.execute("editor.foldAll");
    assert.equal(await view.locator(".inline-folded").count(), 2);
  });
  assert.equal(await bench.line(view, "LDG.E.128").count(), 0);
});
