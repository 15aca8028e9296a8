// Pack the client, the grammars and the server's wheel into warplens.vsix, or into the file given as argument.
import { execFileSync } from "node:child_process";
import { cpSync, existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import process from "node:process";

import { createVSIX } from "@vscode/vsce";
import { build } from "esbuild";

const client = resolve(import.meta.dirname, "..");
const root = resolve(client, "..");
const ours = join(root, ".venv", "bin", "python");
const python = process.env.PYTHON ?? (existsSync(ours) ? ours : "python3");
const stage = mkdtempSync(join(tmpdir(), "warplens-vsix-"));

try {
  await build({
    entryPoints: [join(client, "src", "extension.ts")],
    outfile: join(stage, "extension.js"),
    bundle: true,
    minify: true,
    platform: "node",
    target: "node20",
    external: ["vscode"],
  });
  execFileSync(python, ["-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", join(stage, "wheel"), root], {
    stdio: "inherit",
  });
  cpSync(join(root, "grammars"), join(stage, "grammars"), {
    recursive: true,
    filter: (path) => !path.endsWith("queries"),
  });
  for (const name of ["media", "README.md"]) cpSync(join(client, name), join(stage, name), { recursive: true });
  const manifest = JSON.parse(readFileSync(join(client, "package.json"), "utf8"));
  const files = ["extension.js", "wheel", "grammars", "media"];
  writeFileSync(join(stage, "package.json"), JSON.stringify({ ...manifest, files }, null, 2));
  await createVSIX({
    cwd: stage,
    packagePath: resolve(process.argv[2] ?? "warplens.vsix"),
    dependencies: false,
    allowMissingRepository: true,
    skipLicense: true,
  });
} finally {
  rmSync(stage, { recursive: true, force: true });
}
