import assert from "node:assert/strict";
import { test } from "node:test";

import { Listing } from "../../src/code/listing";
import type { FileCode, KernelCode } from "../../src/protocol";

function kernel(name: string, arch: string, firstLine: number): KernelCode {
  const lines = {
    line: firstLine,
    firstLine,
    lastLine: firstLine + 4,
    sourceLines: [[], [firstLine + 1], [2, firstLine + 2], [firstLine + 1]],
  };
  return {
    id: `${name} ${arch}`,
    kernel: name,
    arch,
    variant: null,
    build: arch,
    ...lines,
    status: "passed",
    resources: null,
    code: name,
    changed: false,
  };
}

function file(kernels: KernelCode[], more: Partial<FileCode> = {}): FileCode {
  return { version: 1, stale: false, problem: null, kernels, ...more };
}

const ALL = ["sm_80", "sm_90"].flatMap((arch) => [
  kernel("a<1>", arch, 10),
  kernel("a<2>", arch, 10),
  kernel("b", arch, 20),
]);

function showing(id: string): Listing {
  const listing = new Listing();
  listing.update(file(ALL));
  listing.choose({ id });
  return listing;
}

test("the cursor keeps the variant", () => {
  const listing = new Listing();
  const built = ["single", "wide"].flatMap((variant) =>
    ALL.map((each) => ({ ...each, id: each.id + variant, variant })),
  );
  listing.update(file(built));
  listing.choose({ kernel: "a<2>", arch: "sm_90", variant: "wide" });
  listing.choose({ line: 19 });
  assert.equal(listing.shown?.id, "b sm_90wide");
});

test("the cursor changes the kernel but not the target, and only when it enters another", () => {
  const listing = showing("a<2> sm_90");
  assert.deepEqual(
    [9, 13, 14, 0].map((line) => listing.choose({ line })),
    [false, false, false, false],
  );
  assert.ok(listing.choose({ line: 19 }));
  assert.equal(listing.shown?.id, "b sm_90");
});

test("the choice outlasts a save that has no code, and a renamed kernel", () => {
  const listing = showing("b sm_90");
  listing.update(file([], { problem: "one\ntwo" }));
  assert.equal(listing.text, "// one\n// two");
  listing.update(file(ALL));
  assert.equal(listing.shown?.id, "b sm_90");
  listing.update(file(ALL.map((each) => (each.kernel === "b" ? kernel("c", each.arch, 20) : each))));
  assert.equal(listing.shown.id, "c sm_90");
});

test("lines map both ways, and inlined code is credited to its call", () => {
  const listing = showing("b sm_80");
  assert.deepEqual(listing.codeLines(20, 20), [1, 3]);
  assert.deepEqual(listing.codeLines(1, 1), [2]);
  assert.deepEqual(listing.codeLines(20, 21), [1, 2, 3]);
  assert.deepEqual(
    [0, 1, 2, 9].map((line) => listing.origin(line)),
    [undefined, 20, 21, undefined],
  );
});

test("code that is not the text's says so", () => {
  const listing = showing("b sm_80");
  assert.equal(listing.warning, undefined);
  listing.update(file(ALL, { stale: true }));
  assert.match(String(listing.warning), /older than the text/);
  listing.update(null);
  assert.deepEqual([listing.text, listing.warning], ["b", "old code: its source is closed"]);
  listing.fail("the server has stopped");
  assert.equal(listing.warning, "old code: the server has stopped");
});

test("code that was compiled without broken host code is not called old", () => {
  const listing = showing("b sm_80");
  listing.update(file(ALL, { partial: true, problem: "x is undefined" }));
  assert.equal(listing.warning, "host code with errors left out: x is undefined");
  listing.update(file(ALL, { partial: true, stale: true, problem: "y is undefined" }));
  assert.equal(listing.warning, "old code: y is undefined");
});
