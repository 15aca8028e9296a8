import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { given } from "../given";
import { eventually, workbench } from "./workbench";

const SOURCE = `// CHECK-NOT: div
__global__ void edited(float* p) { p[0] += p[1]; }

__global__ void heavy(float* p) {
#pragma unroll
    for (int i = 0; i < 200; ++i) p[i * i] *= p[i];
}
// end
`;
/** A compile with this line waits until the gate is open. That of one kernel on its own doesn't have it. */
const WAIT = "const char* GATE = __TIME__;";
const EARLY = "early: compiled on its own";

const bench = workbench({
  files: { "a.cu": SOURCE },
  settings: { "warplens.nvcc": join(given("GATE"), "nvcc"), "warplens.compileAhead": false },
});

test("an edited kernel's failure, hover and code come before the whole file's, marked as early", async () => {
  await bench.open("a.cu");
  await bench.follow("a.cu", "1 passed");
  await bench.line(bench.editor("a.cu.ptx"), "add.f32").waitFor();
  await bench.replace("a.cu", "+=", "/=");
  await bench.replace("a.cu", "// end", `${WAIT}\n// end`);
  // Nothing says when the server has indexed the file, and a save before that has no early result.
  let saves = 0;
  await eventually(async () => {
    await bench.replace("a.cu", "// end", `int save${saves++};\n// end`);
    await bench.save();
    await bench.lens("a.cu", "(early)").waitFor({ timeout: 1000 * 2 ** saves });
  });
  await bench.lens("a.cu.ptx", EARLY).waitFor();
  await bench.line(bench.editor("a.cu.ptx"), "div.rn.f32").waitFor();
  await eventually(async () => assert.match((await bench.problems()).join("\n"), /^a\.cu:1 .*'div'.*\(early/m));
  await bench.hover("a.cu", "/=", /Early[^]*div\.rn\.f32/);
  await bench.screenshots("early");
});

test("the whole file's result takes the marks away", async () => {
  writeFileSync(join(given("GATE"), "open"), "");
  await bench.status(/failed/);
  await bench.lens("a.cu", "(early)").waitFor({ state: "detached" });
  await bench.lens("a.cu.ptx", EARLY).waitFor({ state: "detached" });
  await eventually(async () => {
    const problems = (await bench.problems()).join("\n");
    assert.match(problems, /^a\.cu:1 .*'div'/m);
    assert.doesNotMatch(problems, /early/);
  });
});
