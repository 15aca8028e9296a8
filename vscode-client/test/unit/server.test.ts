import assert from "node:assert/strict";
import { mkdirSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, dirname, join, relative } from "node:path";
import { after, test } from "node:test";

import { CarriedServer, neededExtras } from "../../src/server/install";
import { locate, type Surroundings } from "../../src/server/locate";
import { processOptions, versionOf } from "../../src/server/program";
import { isRelevant, mayBearOnCode } from "../../src/server/relevance";

const root = mkdtempSync(join(tmpdir(), "warplens-"));
after(() => rmSync(root, { recursive: true }));

function script(name: string, text = ""): string {
  const path = join(root, name);
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, `#!/bin/sh\n${text}\n`, { mode: 0o755 });
  return path;
}

function around(more: Partial<Surroundings> = {}): Surroundings {
  return {
    serverPath: "",
    python: "",
    folders: [join(root, "work")],
    trusted: true,
    env: { PATH: join(root, "usr") },
    home: join(root, "home"),
    ...more,
  };
}

const [inProject, onPath, inHome] = [
  script("work/.venv/bin/warplens"),
  script("usr/warplens"),
  script("home/bin/warplens"),
];

test("a setting comes first, then the project's environment, then PATH", () => {
  for (const serverPath of [inHome, "~/bin/warplens", "${userHome}/bin/warplens", "../home/bin/warplens"]) {
    assert.equal(locate(around({ serverPath }))?.program, inHome);
  }
  assert.equal(locate(around({ python: script("home/bin/python") }))?.program, inHome);
  assert.equal(locate(around())?.program, inProject);
  assert.equal(locate(around({ folders: [] }))?.program, onPath);
  assert.equal(locate(around({ folders: [], env: {} })), undefined);
  assert.throws(() => locate(around({ serverPath: root })), /is not a program/);
});

test("nothing in an untrusted workspace is chosen, by any road", () => {
  const PATH = [dirname(inProject), relative(".", dirname(inHome)), "", dirname(onPath)].join(":");
  const untrusted = around({ trusted: false, python: script("work/.venv/bin/python"), env: { PATH } });
  assert.equal(locate(untrusted)?.program, onPath);
  assert.deepEqual(processOptions(untrusted), { cwd: untrusted.home, env: { PATH: dirname(onPath) } });
  for (const serverPath of [".venv/bin/warplens", "${workspaceFolder}/.venv/bin/warplens"]) {
    assert.throws(() => locate({ ...untrusted, serverPath }), /needs Workspace Trust/);
  }
});

test("another program is not taken for the server", async () => {
  const options = processOptions(around());
  assert.equal(await versionOf(script("good", "echo warplens 1.2"), options), "warplens 1.2");
  await assert.rejects(versionOf(script("other", "echo Python 3"), options), /is not warplens.*Python 3/);
});

test("the extras follow what the machine has", () => {
  for (const name of ["nvcc", "nvdisasm", "nvidia-smi", "mpiexec"]) script(`cluster/${name}`);
  assert.deepEqual(neededExtras(around({ env: { PATH: join(root, "cluster") } }), "", true), [
    "gpu",
    "mpi",
    "notebook",
  ]);
  assert.ok(!neededExtras(around(), "", false).some((extra) => ["mpi", "notebook"].includes(extra)));
});

test("an install counts only once it is whole, and only for the wheel that it was made from", async () => {
  const wheel = script("wheel/warplens-1-py3-none-any.whl");
  const carried = new CarriedServer(dirname(wheel), join(root, "storage"));
  const lines: string[] = [];
  const install = (python: string): Promise<void> =>
    carried.install(["cuda", "mpi"], around({ python }), {
      signal: new AbortController().signal,
      onLine: (line) => lines.push(line),
    });
  const makesEnvironment = (pip: string): string =>
    `case $3 in venv) /bin/mkdir -p "$4/bin"; /bin/cp "$0" "$4/bin/python";; pip) ${pip};; esac`;

  await assert.rejects(install(script("old/python", "exit 1")), /no Python 3.11 or later/);
  await assert.rejects(
    install(script("offline/python", makesEnvironment("echo No matching distribution >&2; exit 1"))),
    /No matching distribution/,
  );
  assert.equal(carried.state, "absent");
  await install(script("fit/python", makesEnvironment("true")));
  assert.ok(lines.at(-2)?.endsWith(`${wheel}[cuda,mpi]`));
  const first = carried.program;
  for (const pip of [
    "exit 1",
    `printf '#!/bin/sh\\nexit 1' > "$0.new"; /bin/chmod +x "$0.new"; /bin/mv "$0.new" "$0"`,
  ]) {
    await assert.rejects(install(script("failing/python", makesEnvironment(pip))));
    assert.deepEqual([carried.state, carried.program], ["current", first]);
  }
  await install(script("fit/python", makesEnvironment("true")));
  assert.notEqual(carried.program, first);
  assert.deepEqual(readdirSync(join(root, "storage")), [basename(dirname(dirname(carried.program)))]);
  writeFileSync(wheel, "another build");
  assert.equal(carried.state, "outdated");
});

test("C and C++ files are the server's only if they hold kernels or directives", () => {
  const kernel = "__global__ void k();";
  const cases: [string, string, string, boolean][] = [
    ["cuda-cpp", "a.cuh", "", true],
    ["cpp", "a.hpp", kernel, true],
    ["c", "A.H", "int x;\r\n/// KERNEL: lib::copy\r\n", true],
    ["cpp", "a.inl", "//CHECK-COUNT-2+[sm_90]: ld", true],
    ["cpp", "a.h", "// TUNE: X = 1", true],
    ["cpp", "a.h", "// Check: this\n// CHECK_CUDA(x)\n// KERNEL: the one that Linux runs\n// ARCH: x86", false],
    ["cpp", "a.cpp", "// CHECK: define i32", false],
    ["cpp", "a.cpp", kernel, false],
    ["cpp", "a.cpp", `// CHECK: ld\n${kernel}`, true],
    ["markdown", "a.h", kernel, false],
  ];
  for (const [language, path, text, expected] of cases)
    assert.equal(
      isRelevant(language, path, () => text),
      expected,
      `${path}: ${text}`,
    );
});

test("a save of a header or a build file outdates a page, and one of prose does not", () => {
  assert.ok(mayBearOnCode("cpp", "/p/plain.h") && mayBearOnCode("makefile", "/p/make.inc"));
  for (const name of ["warplens.toml", "CMakeLists.txt", "flags.cmake", "build/compile_commands.json", "tile.inl"])
    assert.ok(mayBearOnCode("plaintext", `/p/${name}`), name);
  assert.ok(!mayBearOnCode("markdown", "/p/README.md") && !mayBearOnCode("plaintext", "/p/notes.txt"));
});
