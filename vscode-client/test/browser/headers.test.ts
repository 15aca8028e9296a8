import assert from "node:assert/strict";
import { test } from "node:test";

import { eventually, workbench } from "./workbench";

const HEADER = `#pragma once

// CHECK[single]: mul.f32
// CHECK-NOT: div
template <int N>
__global__ void scale(Real* p) {
    p[threadIdx.x] =
        p[threadIdx.x] *
        Real(N);
}
`;
const MAIN = `// VARIANT: single = -DREAL=float
// VARIANT: wide = -DREAL=double
using Real = REAL;
#include "scale.cuh"
void run(Real* p) { scale<7><<<1, 32>>>(p); }
`;

const bench = workbench({ files: { "scale.cuh": HEADER, "main.cu": MAIN } });

test("a header that can't stand alone has its includer's verdicts and code", async () => {
  await bench.open("scale.cuh");
  await bench.lens("scale.cuh", /single on sm_80: 2 passed.*built by main\.cu/).waitFor();
  await bench.hover("scale.cuh", "Real(N)", /scale<7>[^]*mul\.f32/);
  await bench.screenshots("header", () => bench.hover("scale.cuh", "Real(N)", /mul\.f32/));
});

test("a lens opens the code of its own variant", async () => {
  await bench.follow("scale.cuh", "wide on sm_80");
  await bench.lens("scale.cuh.ptx", "scale<7>, wide on sm_80 in main.cu").waitFor();
  await bench.line(bench.editor("scale.cuh.ptx"), "mul.f64").waitFor();
});

test("an edit that breaks a check fails on the header's own line", async () => {
  await bench.replace("scale.cuh", "p[threadIdx.x] *", "p[threadIdx.x] /");
  await bench.save();
  await bench.status(/failed/);
  await bench.editor("scale.cuh").locator(".squiggly-error").first().waitFor();
  await eventually(async () => assert.match((await bench.problems()).join("\n"), /^scale\.cuh:4 .*'div'.*wide/m));
  await bench.line(bench.editor("scale.cuh.ptx"), "div.rn.f64").waitFor();
});
