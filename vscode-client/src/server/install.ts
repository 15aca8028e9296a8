/** Install the wheel that the extension carries, into an environment of its own. */

import { spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { createInterface } from "node:readline";

import { isProgram, named, type Surroundings, which } from "./locate";
import { processOptions } from "./program";

const PYTHONS = ["python3", "python", ...[15, 14, 13, 12, 11].map((minor) => `python3.${minor}`)];
const IS_FIT = "import sys, venv, ensurepip; sys.exit(sys.version_info < (3, 11))";
/** Written last, so that an install that was cut short is never taken for a whole one. */
const RECEIPT = "wheel.sha256";
const PIP = ["-m", "pip", "install", "--no-input", "--disable-pip-version-check", "--progress-bar=off"];
const REMOVAL = { recursive: true, force: true, maxRetries: 5 };

export interface Watcher {
  signal: AbortSignal;
  onLine: (line: string) => void;
}

/** The extras that this machine needs or has a use for. */
export function neededExtras(around: Surroundings, nvcc: string, hasNotebooks: boolean): string[] {
  const toolkits = [around.env.CUDA_HOME, around.env.CUDA_PATH, "/usr/local/cuda"].filter((home) => home !== undefined);
  const has = (name: string): boolean => which(name, around) !== undefined;
  const hasTool = (name: string): boolean => has(name) || toolkits.some((home) => isProgram(join(home, "bin", name)));
  const wanted = {
    cuda: !((nvcc !== "" || hasTool("nvcc")) && hasTool("nvdisasm")),
    gpu: has("nvidia-smi") || existsSync("/dev/nvidiactl"),
    mpi: ["mpiexec", "mpirun", "srun"].some(has),
    notebook: hasNotebooks,
  };
  return Object.entries(wanted).flatMap(([extra, isWanted]) => (isWanted ? [extra] : []));
}

/** Each install gets a folder of its own, since an environment can't be moved and the old one must work meanwhile. */
export class CarriedServer {
  constructor(
    private readonly wheelFolder: string,
    private readonly storage: string,
  ) {}

  get program(): string {
    return join(this.installed() ?? this.storage, "bin", "warplens");
  }

  get state(): "absent" | "outdated" | "current" {
    const environment = this.installed();
    // The link to Python breaks when the system's is upgraded.
    if (!environment || !isProgram(join(environment, "bin", "python"))) return "absent";
    return readFileSync(join(environment, RECEIPT), "utf8") === this.digest() ? "current" : "outdated";
  }

  async install(extras: string[], around: Surroundings, watcher: Watcher): Promise<void> {
    mkdirSync(this.storage, { recursive: true });
    const { env } = processOptions(around);
    const run: Run = (program, ...words) => runProgram(program, ["-I", ...words], this.storage, env, watcher);
    const [older, environment] = [this.environments(), mkdtempSync(join(this.storage, "server-"))];
    try {
      await run(await fitPython(around, run, watcher.signal), "-m", "venv", environment);
      const requirement = this.wheel() + (extras.length ? `[${extras.join(",")}]` : "");
      await run(join(environment, "bin", "python"), ...PIP, requirement);
      await run(join(environment, "bin", "python"), "-c", "import warplens.lsp.server");
      watcher.signal.throwIfAborted();
      writeFileSync(join(environment, RECEIPT), this.digest());
    } catch (error) {
      await rm(environment, REMOVAL);
      throw error;
    }
    for (const each of older) rmSync(join(each, RECEIPT), { force: true });
    await Promise.all(older.map((each) => rm(each, REMOVAL)));
  }

  private environments(): string[] {
    const names = existsSync(this.storage) ? readdirSync(this.storage) : [];
    return names.filter((name) => name.startsWith("server")).map((name) => join(this.storage, name));
  }

  private installed(): string | undefined {
    return this.environments().find((each) => existsSync(join(each, RECEIPT)));
  }

  private wheel(): string {
    const name = readdirSync(this.wheelFolder).find((each) => each.endsWith(".whl"));
    if (name === undefined) throw new Error("this build of the extension carries no wheel");
    return join(this.wheelFolder, name);
  }

  private digest(): string {
    return createHash("sha256").update(readFileSync(this.wheel())).digest("hex");
  }
}

/** For its headers, which need none of its dependencies. */
export function installPackage(python: string, name: string, around: Surroundings, watcher: Watcher): Promise<void> {
  return runProgram(python, ["-I", ...PIP, "--no-deps", name], around.home, processOptions(around).env, watcher);
}

type Run = (program: string, ...words: string[]) => Promise<void>;

async function fitPython(around: Surroundings, run: Run, signal: AbortSignal): Promise<string> {
  for (const name of [around.python, ...PYTHONS].filter(Boolean)) {
    const python = named(name, around);
    if (python === undefined) continue;
    try {
      await run(python, "-c", IS_FIT);
      return python;
    } catch {
      signal.throwIfAborted();
    }
  }
  throw new Error(
    "no Python 3.11 or later with the venv module was found (Debian's package is python3-venv); " +
      "put one on PATH, or name it in the setting warplens.python",
  );
}

function runProgram(
  program: string,
  words: string[],
  cwd: string,
  env: NodeJS.ProcessEnv,
  watcher: Watcher,
): Promise<void> {
  watcher.onLine(`$ ${program} ${words.join(" ")}`);
  return new Promise((resolve, reject) => {
    watcher.signal.throwIfAborted();
    // In a process group of its own, since venv and pip have children that would go on writing.
    const child = spawn(program, words, { cwd, env, detached: true, stdio: ["ignore", "pipe", "pipe"] });
    const end = (): void => {
      if (child.pid) process.kill(-child.pid, "SIGKILL");
    };
    watcher.signal.addEventListener("abort", end);
    child.on("exit", () => watcher.signal.removeEventListener("abort", end));
    let complaint = "";
    createInterface(child.stdout).on("line", watcher.onLine);
    createInterface(child.stderr).on("line", (line) => {
      complaint = line.trim() || complaint;
      watcher.onLine(line);
    });
    child.on("error", reject);
    child.on("close", (status) => {
      if (status === 0) resolve();
      else reject(new Error(complaint || `${program} ended with status ${String(status)}`));
    });
  });
}
