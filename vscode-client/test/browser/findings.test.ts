import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { eventually, workbench } from "./workbench";

const TURN = `// LAUNCH: block = (32, 32)
__global__ void turn(float* y, const float* x) {
    __shared__ float tile[32][32];
    tile[threadIdx.y][threadIdx.x] = x[threadIdx.y * 32 + threadIdx.x] * 0.1;
    __syncthreads();
    y[threadIdx.y * 32 + threadIdx.x] = tile[threadIdx.x][threadIdx.y];
}
`;
const bench = workbench({ files: { "turn.cu": TURN } });
const saved = (): string => readFileSync(join(bench.folder, "turn.cu"), "utf8");
const hints = (count: number): Promise<void> =>
  eventually(async () => assert.equal(await bench.editor("turn.cu").locator(".squiggly-hint").count(), count));

test("a file with no check gets findings, and an access has a picture", async () => {
  await bench.open("turn.cu");
  await hints(2);
  await bench.page.locator('[id="warplens.warplens.findings"]').getByText("2 findings").click();
  await bench.page.locator(".quick-input-list .monaco-list-row").filter({ hasText: "32 wavefronts" }).click();
  await eventually(async () =>
    assert.equal(await bench.api((code) => code.window.activeTextEditor?.selection.active.line), 5),
  );
  await bench.hover("turn.cu", "y[threadIdx.y * 32", /Shared load.*32 wavefronts, 1 needed: lanes are 128 bytes apart/);
  await bench.screenshots("findings");
});

test("one finding is mended and the other allowed", async () => {
  await bench.quickFix("turn.cu", "0.1", "Change to 0.1f");
  await bench.execute("acceptSelectedCodeAction");
  await bench.line(bench.editor("turn.cu"), "0.1f").waitFor();
  await bench.save();
  await hints(1);
  await bench.quickFix("turn.cu", "= tile[", "Allow bank-conflict here");
  await bench.execute("acceptSelectedCodeAction");
  await bench.line(bench.editor("turn.cu"), "ALLOW").waitFor();
  await bench.save();
  await hints(0);
  await bench.page.locator('[id="warplens.warplens.findings"]').waitFor({ state: "hidden" });
  assert.match(saved(), /\* 0\.1f;\n.*\n {4}\/\/ ALLOW: bank-conflict\n {4}y\[/);
});
