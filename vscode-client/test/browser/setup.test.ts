import assert from "node:assert/strict";
import { existsSync, readdirSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { test } from "node:test";

import { given } from "../given";
import { eventually, workbench } from "./workbench";

const OURS = join(dirname(given("PYTHON")), "warplens");
const WITHOUT_OURS = (process.env.PATH ?? "").split(delimiter).filter((each) => !existsSync(join(each, "warplens")));
const INSTALL_MS = 900_000;

const bench = workbench({
  files: {
    "fill.cu": "// CHECK: st.global\n#ifndef BROKEN\n__global__ void fill(int* out) { *out = 1; }\n#endif\n",
    ".vscode/settings.json": JSON.stringify({ "warplens.flags": ["-DBROKEN"] }),
  },
  asksForTrust: true,
  env: { PATH: [...WITHOUT_OURS, given("TOOLKIT")].join(delimiter) },
  prepare(early) {
    early.write(".venv/bin/warplens", `#!/bin/sh\ntouch '${early.folder}/ran'\nexec '${OURS}' "$@"\n`, 0o755);
  },
});
const hasProjectRun = (): boolean => existsSync(join(bench.folder, "ran"));

test("untrusted, the project's own server is passed over, and the carried one is offered", async () => {
  await bench.open("fill.cu");
  await bench.status("no server");
  await bench.notice("The project has one, which is used once you trust");
  await bench.screenshots("offer");
  assert.ok(!hasProjectRun());
});

test("the carried wheel installs and checks the file, without the workspace's flags", async () => {
  await bench.answer("needs its server", "Install");
  await eventually(
    () => assert.match(bench.log(), /from the copy that the extension installed\. The workspace is not trusted/),
    INSTALL_MS,
  );
  await bench.status("1 kernel passed");
  assert.ok(!hasProjectRun());
});

test("an install that is cancelled leaves the working one", async () => {
  const storage = dirname(dirname(dirname(/Using (.*), from the copy/.exec(bench.log())?.[1] ?? "")));
  const working = readdirSync(storage);
  await bench.command("Warplens: Install Server");
  await eventually(() => assert.equal(bench.log().match(/ -m venv /g)?.length, 2));
  await bench.answer("Installing the Warplens server", "Cancel");
  await eventually(() => assert.deepEqual(readdirSync(storage), working));
  await bench.execute("warplens.restartServer");
  await eventually(() => assert.equal(bench.log().match(/from the copy/g)?.length, 2));
  await bench.status("1 kernel passed");
});

test("untrusted, tests and tuning say how to trust", async () => {
  for (const [command, doing] of [
    ["Run Tests", "Running tests"],
    ["Tune Kernel", "Tuning"],
  ] as const) {
    await bench.command(`Warplens: ${command}`);
    await bench.notice(`${doing} runs this project's code`);
  }
});

test("once trusted, the project's server and flags are used", async () => {
  await bench.answer("Tuning runs", "Manage Trust");
  await bench.page
    .locator(".workspace-trust-editor")
    .getByRole("button", { name: /^Trust(?! Parent)/ })
    .first()
    .click();
  await eventually(() => assert.match(bench.log(), /from the project's environment\. The workspace is trusted/));
  await bench.page.getByRole("button", { name: /^Close Modal Editor/ }).click();
  await bench.open("fill.cu");
  await bench.status("nothing checked");
  assert.doesNotMatch(bench.log().split("from the copy").slice(1).join(""), /\[error\]/);
  assert.ok(hasProjectRun());
});

test("a setting that names no program, or one that is no server, is an error until it is mended", async () => {
  const name = (path: string): Promise<void> => bench.set("warplens.serverPath", path);
  await bench.set("warplens.flags", []);
  await name("tools/[x](command:y)");
  const notice = await bench.notice("which is not a program");
  assert.equal(await notice.locator(".notification-list-item-message a").count(), 0);
  await bench.status("no server");

  bench.write("broken", "#!/bin/sh\necho 'No module named pygls' >&2\nexit 1\n", 0o755);
  await name("./broken");
  await bench.notice(/does not run.*No module named pygls/);
  await bench.screenshots("no-server");

  await name("${workspaceFolder}/.venv/bin/warplens");
  await bench.status("1 kernel passed");
  await eventually(() => assert.match(bench.log(), /from the setting warplens\.serverPath/));
});
