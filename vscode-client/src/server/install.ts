/** Install the wheel that the extension carries, into an environment of its own. */

import { spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";

import { isProgram, named, type Surroundings, which } from "./locate";
import { processOptions } from "./program";

const PYTHONS = ["python3", "python", ...[15, 14, 13, 12, 11].map((minor) => `python3.${minor}`)];
const IS_FIT = "import sys, venv, ensurepip; sys.exit(sys.version_info < (3, 11))";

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

export class CarriedServer {
  private readonly environment: string;
  /** Written last, so that an install that was cut short is never taken for a whole one. */
  private readonly receipt: string;

  constructor(
    private readonly wheelFolder: string,
    private readonly storage: string,
  ) {
    this.environment = join(storage, "server");
    this.receipt = join(this.environment, "wheel.sha256");
  }

  get program(): string {
    return join(this.environment, "bin", "warplens");
  }

  get state(): "absent" | "outdated" | "current" {
    // The link to Python breaks when the system's is upgraded.
    if (!existsSync(this.receipt) || !isProgram(join(this.environment, "bin", "python"))) return "absent";
    return readFileSync(this.receipt, "utf8") === this.digest() ? "current" : "outdated";
  }

  async install(extras: string[], around: Surroundings, watcher: Watcher): Promise<void> {
    mkdirSync(this.storage, { recursive: true });
    const { env } = processOptions(around);
    const run: Run = (program, ...words) => runProgram(program, ["-I", ...words], this.storage, env, watcher);
    await run(await fitPython(around, run, watcher.signal), "-m", "venv", "--clear", this.environment);
    const requirement = this.wheel() + (extras.length ? `[${extras.join(",")}]` : "");
    const pip = ["-m", "pip", "install", "--no-input", "--disable-pip-version-check", "--progress-bar=off"];
    await run(join(this.environment, "bin", "python"), ...pip, requirement);
    writeFileSync(this.receipt, this.digest());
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
    const child = spawn(program, words, { cwd, env, signal: watcher.signal, stdio: ["ignore", "pipe", "pipe"] });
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
