import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { given } from "../given";
import { eventually, workbench } from "./workbench";

const FILL = "// CHECK: st.global\n__global__ void fill(int* out) { *out = VALUE; }\n";

const bench = workbench({
  files: {
    "made.cu": FILL,
    Makefile: "made.o: made.cu\n\tnvcc -DVALUE=1 -c made.cu\n",
    "guessed.cu": `#include "value.h"\n${FILL}`,
    "lib/value.h": "#define VALUE 1\n",
    "lacking.cu": `#include <cudnn_frontend_version.h>\n${FILL.replace("VALUE", "CUDNN_FRONTEND_MAJOR_VERSION")}`,
  },
  settings: { "warplens.serverPath": "${workspaceFolder}/../serve" },
  prepare(early) {
    // The server gets an environment of its own to install into, which sees the packages of ours.
    const home = join(early.scratch, "environment");
    execFileSync(given("PYTHON"), ["-m", "venv", "--without-pip", home]);
    const ours = execFileSync(given("PYTHON"), ["-I", "-c", "import sys; print(*sys.path, sep='\\n')"]).toString();
    early.write(`../environment/lib/${readdirSync(join(home, "lib")).join()}/site-packages/ours.pth`, ours);
    early.write("../serve", `#!/bin/sh\nexec '${home}/bin/python' -m warplens "$@"\n`, 0o755);
  },
});

async function flagsItem(text: string): Promise<void> {
  await bench.page.locator('[id="warplens.warplens.flags"]').filter({ hasText: text }).waitFor();
}

test("the status bar names the build file", async () => {
  await bench.open("made.cu");
  await bench.status("1 kernel passed");
  await flagsItem("flags from Makefile");
});

test("a guess is called one, until its quick fix has written it down", async () => {
  await bench.open("guessed.cu");
  await flagsItem("guessed flags");
  await bench.quickFix("guessed.cu", "value.h", "Write the guessed flags");
  await bench.execute("acceptSelectedCodeAction");
  await flagsItem("flags from warplens.toml");
  assert.match(readFileSync(join(bench.folder, "warplens.toml"), "utf8"), /"-Ilib"/);
});

test("a missing library's wheel is offered, and the file is checked once it is installed", async () => {
  await bench.open("lacking.cu");
  await bench.answer("needs the headers of nvidia-cudnn-frontend", "Install");
  await bench.status("1 kernel passed");
  await eventually(() => assert.match(bench.log(), /Successfully installed .*cudnn.frontend/));
});
