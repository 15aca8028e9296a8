import assert from "node:assert/strict";
import { existsSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import type { Locator } from "playwright-core";

import { given } from "../given";
import { eventually, workbench } from "./workbench";

const SETTINGS = `python = ${JSON.stringify(given("PYTHON"))}

[[suite]]
name = "teams"
kind = "collectives"
runner = "pytest"
paths = ["test_teams.py"]
ranks = [1, 2]
launcher = "mpi"
timeout = 3000

[[suite]]
name = "slow"
runner = "pytest"
paths = ["test_slow.py", "test_twin.py"]
timeout = 3000
`;
const TEAMS = `from mpi4py import MPI

WORLD = MPI.COMM_WORLD


def test_sum():
    assert WORLD.allreduce(1) == WORLD.size


def test_gather():
    print("<b>rank</b>", WORLD.rank)
    assert WORLD.rank != 1, "<img src=x> is odd"
    WORLD.barrier()
`;
/** Holds a run back until the scenario has seen its progress. */
const GATE = `import os, time


def pytest_runtest_setup():
    while not os.path.exists("go"):
        time.sleep(0.1)
`;
const SLOW = `import os, pathlib, time


def test_waits():
    pathlib.Path("pid").write_text(str(os.getpid()))
    while os.path.exists("hang"):
        time.sleep(0.1)


def test_after():
    pass
`;
const NEEDS_GPU = `[[suite]]
name = "kernels"
runner = "command"
command = ["true"]
requires = ["nvidia"]
`;
const SUM = `// TUNE-LAUNCH: grid = cdiv(n, 256), block = 256
__global__ void plain(float* out, const float* in, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = 2 * in[i];
}

// TUNE: BLOCK = 128, 256, 2048
// TUNE: TILE = 1, 4
// TUNE-SIZE: n = 1048576
// TUNE-LAUNCH: grid = n // BLOCK, block = BLOCK
// TUNE-ARGS: out = output(n), in = random(n)
// TUNE-REFERENCE: plain
// TUNE-MODE: fp32, rtol = 1e-5, atol = 1e-5
// CHECK-BUDGET: smem <= 2K
__global__ void staged(float* out, const float* in, int n) {
    __shared__ volatile float tile[BLOCK * TILE];
    int i = blockIdx.x * BLOCK + threadIdx.x;
    tile[threadIdx.x * TILE] = in[i];
    out[i] = 2 * tile[threadIdx.x * TILE];
}
`;

const bench = workbench({
  files: {
    // It wakes the extension. VS Code gives up its search for deeper ones after some seconds.
    "warplens.toml": "",
    "comm/warplens.toml": SETTINGS,
    "comm/test_teams.py": TEAMS,
    "comm/test_slow.py": SLOW,
    "comm/conftest.py": GATE,
    "comm/test_twin.py": "def test_after():\n    pass\n",
    "gpu/warplens.toml": NEEDS_GPU,
    "staged.cu": SUM,
  },
  settings: { "warplens.collectives.ranks": [1, 2], "warplens.collectives.bytes": "1K:1M" },
  env: { CUDA_VISIBLE_DEVICES: "" },
});
const item = (label: string | RegExp): Locator =>
  bench.page.locator(".test-explorer").getByRole("treeitem", { name: label });
const unfold = async (...labels: RegExp[]): Promise<void> => {
  for (const label of labels) {
    await item(label).waitFor();
    if ((await item(label).getAttribute("aria-expanded")) !== "true")
      await item(label).locator(".monaco-tl-twistie").click();
  }
};
const run = async (label: RegExp): Promise<void> => {
  await item(label).hover();
  await item(label)
    .getByRole("button", { name: /^Run Test/ })
    .first()
    .click();
};
const summary = (text: RegExp): Promise<void> => bench.webview.locator(".summary").filter({ hasText: text }).waitFor();
const problems = async (): Promise<string> => (await bench.problems()).join("\n");
const cells = (name: string): Promise<string[]> =>
  bench.webview.locator("tr").filter({ hasText: name }).first().locator("td").allInnerTexts();

test("the Testing view lists suites, tests and numbers of ranks", async () => {
  await bench.open("comm/test_teams.py");
  await bench.command("Testing: Focus on Test Explorer View");
  await unfold(/\bcomm\b/, /\bteams\b/, /\btest_gather\b/);
  await item(/2 ranks \(Not yet run/).waitFor();
});

test("a suite run from the palette shows the failing rank", async () => {
  await bench.command("Warplens: Run Collectives Tests");
  await bench.choice("The project's suites").click();
  await (await bench.notice("Collectives tests")).getByRole("button", { name: "Cancel" }).waitFor();
  await bench.execute("notifications.hideList");
  bench.write("comm/go", "");

  const failure = bench.webview.locator(".failure");
  await failure.waitFor();
  assert.deepEqual(await cells("test_gather"), ["test_gather", "passed", "failed on rank 1"]);
  assert.deepEqual(await cells("test_sum"), ["test_sum", "passed", "passed"]);
  assert.match(
    await failure.innerText(),
    /<img src=x> is odd[^]*rank 1 failed test_teams\.py:12[^]*<b>rank<\/b> 1[^]*rank 0 waiting test_teams\.py:13/,
  );
  assert.equal(await bench.webview.locator("img, pre b").count(), 0);
  await item(/2 ranks \(Failed/).waitFor();
  await item(/1 rank \(Passed/).waitFor();
  await bench.editor("test_teams.py").locator(".squiggly-error").first().waitFor();
  await bench.screenshots("tests");
});

test("one number of ranks runs again from the Testing view", async () => {
  bench.write("comm/test_teams.py", TEAMS.replace("!= 1", "!= 7"));
  await run(/2 ranks/);
  await item(/2 ranks \(Passed/).waitFor();
  await bench.editor("test_teams.py").locator(".squiggly-error").first().waitFor({ state: "detached" });
  await bench.webview.getByText("tests have been run again since").waitFor();
});

test("a page names its projects, and tells apart tests of one name", async () => {
  await bench.command("Warplens: Run Tests");
  await summary(/Passed:\s+7 passed, 0 failed, 1 skipped/);
  const page = await bench.webview.locator("body").innerText();
  assert.match(page, /^gpu: nothing ran: every test was skipped[^]*^comm: teams[^]*^gpu: kernels/m);
  assert.match(page, /test_after test_slow\.py\s+passed\s+test_after test_twin\.py\s+passed/);
  await bench.screenshots("projects");

  await bench.replace("test_teams.py", "WORLD.barrier()", "WORLD.Barrier()");
  await bench.save();
  await bench.webview.getByText("comm/test_teams.py has been saved since").waitFor();
  await item(/test_sum \(Passed/)
    .locator(".retired")
    .waitFor();
});

test("a test that hangs is queued, running, and after Cancel not finished", async () => {
  const file = join(bench.folder, "comm", "pid");
  await unfold(/\bslow\b/);
  await item(/test_waits \(Passed/).waitFor();
  bench.write("comm/hang", "");
  await run(/\bslow\b/);
  await item(/test_waits \(Running/).waitFor();
  await item(/test_after in test_slow\.py \(Queued/).waitFor();
  await bench.execute("testing.cancelRun");
  await item(/test_waits \(Errored/).waitFor();
  await item(/test_after in test_twin\.py \(Skipped/).waitFor();
  await eventually(() => assert.ok(!existsSync(`/proc/${readFileSync(file, "utf8")}`)));
  await summary(/Not passed:\s+0 passed, 0 failed, 0 skipped, 1 not finished, 2 not run/);
  await bench.webview.getByText(/test_waits.*did not finish/).waitFor();
  await bench.screenshots("cancelled");
});

test("Cancel in the notification keeps what had finished, and is no pass", async () => {
  await bench.command("Warplens: Run Tests");
  await bench.answer("test_waits", "Cancel");
  await summary(/Not passed:\s+4 passed.* 1 not finished/);
  rmSync(join(bench.folder, "comm", "hang"));
});

test("a syntax error and a renamed test's failure leave Problems once their suite runs without them", async () => {
  bench.write("comm/test_slow.py", SLOW.replace("test_after():", "test_after()"));
  bench.write("comm/test_twin.py", "def test_old():\n    assert 1 == 2\n");
  await run(/\bslow\b/);
  await eventually(async () => assert.match(await problems(), /SyntaxError/));
  await item(/\bslow \(Failed/).waitFor();
  assert.match(await problems(), /test_old/);

  bench.write("comm/test_slow.py", SLOW);
  bench.write("comm/test_twin.py", "def test_new():\n    pass\n");
  await run(/\bslow\b/);
  await item(/\bslow \(Passed/).waitFor();
  await eventually(async () => assert.equal(await problems(), ""));
  await item(/test_old|^test_slow\.py/).waitFor({ state: "detached" });
});

test("this machine's collectives are charted by message size", async () => {
  await bench.closeEditors();
  await bench.command("Warplens: Run Collectives Tests");
  await bench.choice("This machine's MPI").click();
  const chart = bench.webview.getByRole("img", { name: /^all_reduce/ }).first();
  await chart.waitFor();
  assert.match(await bench.webview.locator(".summary").innerText(), /^Passed/);
  assert.match((await chart.locator("circle").last().textContent()) ?? "", /^1 MiB: [\d.]+ GB\/s/);
  // The style sheet got past the content security policy.
  const curve = chart.locator("polyline").last();
  await eventually(async () => assert.equal(await curve.evaluate((line) => getComputedStyle(line).fill), "none"));
  await bench.screenshots("bandwidth");
  await bench.closeEditors();
});

test("with no GPU, Tune Kernel offers the plan, which gives each rejection's reason", async () => {
  await bench.execute("workbench.action.closeSidebar");
  await bench.open("staged.cu");
  await bench.command("Warplens: Tune Kernel");
  await bench.choice("h100").click();
  await bench.webview.getByText("3 candidates would be timed").waitFor();
  await bench.webview.getByText("3 candidates rejected").waitFor();
  const rejected = (await bench.webview.locator("tr:has(.reason)").allInnerTexts()).map((row) =>
    row.replace(/\s+/g, " ").trim(),
  );
  assert.match(rejected.join("\n"), /^256 4 .*smem.*4096.*\n2048 1 .*(1024|smem).*\n2048 4 .*(1024|smem)/);
  assert.equal(await bench.webview.getByRole("img", { name: "2 of 2 rejected" }).count(), 1);
  assert.match(await bench.webview.locator("body").innerText(), /NVIDIA H100[^]*nothing is approved or selected/);
  await bench.screenshots("plan");
  await bench.closeEditors();
});

test("with no GPU, the tuning tests are skipped, and that is no pass", async () => {
  await bench.command("Warplens: Run Tuning Tests");
  await bench.webview.getByText(/skipped: .*GPU/).waitFor();
  assert.match(await bench.webview.locator(".summary").innerText(), /^Not passed: 0 passed, 0 failed, 1 skipped/);
  await bench.screenshots("tuning-tests");
});

test("Rerun Last Run repeats the palette's command, and a folder with no TUNE kernel is no project", async () => {
  await bench.closeEditors();
  await bench.command("Testing: Focus on Test Explorer View");
  await bench.execute("testing.collapseAll");
  await item(/my kernels/).waitFor();
  rmSync(join(bench.folder, "staged.cu"));
  await bench.execute("testing.reRunLastRun");
  await bench.webview.getByRole("heading", { name: "Tuning tests" }).waitFor();
  await summary(/Not passed:\s+0 passed, 0 failed, 0 skipped/);
  await item(/my kernels/).waitFor({ state: "detached" });
});
