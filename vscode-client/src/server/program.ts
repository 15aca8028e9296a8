/** How the server's program is run. */

import { execFile } from "node:child_process";
import { delimiter } from "node:path";

import { searchPath, type Surroundings } from "./locate";

const VERSION_TIMEOUT_MS = 60_000;

export interface ProcessOptions {
  cwd: string;
  env: NodeJS.ProcessEnv;
}

/** A version manager's shim obeys files in its working folder, so that is the workspace only if it is trusted. */
export function processOptions(around: Surroundings): ProcessOptions {
  if (around.trusted) return { cwd: around.folders[0] ?? around.home, env: around.env };
  return { cwd: around.home, env: { ...around.env, PATH: searchPath(around).join(delimiter) } };
}

/** A broken install gets one message with its cause here, where the language client would restart it five times. */
export function versionOf(program: string, options: ProcessOptions): Promise<string> {
  return new Promise((resolve, reject) => {
    execFile(program, ["--version"], { ...options, timeout: VERSION_TIMEOUT_MS }, (error, output, errors) => {
      if (error) reject(new Error(`${program} does not run: ${errors.trim().split("\n").at(-1) || error.message}`));
      else if (output.startsWith("warplens ")) resolve(output.trim());
      else reject(new Error(`${program} is not warplens: --version printed "${output.trim().slice(0, 100)}"`));
    });
  });
}
