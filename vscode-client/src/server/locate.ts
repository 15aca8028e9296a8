/** Find the server's program. */

import { accessSync, constants, statSync } from "node:fs";
import { delimiter, dirname, isAbsolute, join, relative, resolve, sep } from "node:path";

export interface Surroundings {
  serverPath: string;
  python: string;
  folders: string[];
  trusted: boolean;
  env: NodeJS.ProcessEnv;
  home: string;
}

export interface Found {
  program: string;
  origin: string;
}

const ENVIRONMENTS = [".venv", "venv", "env"];

export function isProgram(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

/** A relative entry of PATH finds whatever a repository puts there, as does one inside a workspace that is not trusted. */
export function searchPath(around: Surroundings): string[] {
  const isInside = (entry: string): boolean =>
    around.folders.some((folder) => relative(folder, entry).split(sep)[0] !== "..");
  return (around.env.PATH ?? "")
    .split(delimiter)
    .filter((entry) => isAbsolute(entry) && (around.trusted || !isInside(entry)));
}

export function which(name: string, around: Surroundings): string | undefined {
  return searchPath(around)
    .map((folder) => join(folder, name))
    .find(isProgram);
}

/** A program as a setting spells it: a name for PATH, or a path that may start with `~` or in the workspace. */
export function named(setting: string, around: Surroundings): string | undefined {
  if (!setting.includes("/")) return which(setting, around);
  const path = setting.replace(/^(~|\$\{userHome\})(?=\/)/, () => around.home).replace(/^\$\{workspaceFolder\}/, ".");
  const starts = isAbsolute(path) ? ["/"] : around.trusted ? around.folders : [];
  return starts.map((folder) => resolve(folder, path)).find(isProgram);
}

/** Throws if the setting names something that is no program: a silent second choice would hide the mistake. */
export function locate(around: Surroundings): Found | undefined {
  if (around.serverPath) {
    const program = named(around.serverPath, around);
    if (program) return { program, origin: "the setting warplens.serverPath" };
    const hint = around.trusted ? "" : " (a path inside the workspace needs Workspace Trust)";
    throw new Error(`the setting warplens.serverPath names ${around.serverPath}, which is not a program${hint}`);
  }
  const own = around.trusted ? environments(around).map((folder) => join(folder, "warplens")) : [];
  const inProject = own.find(isProgram);
  if (inProject) return { program: inProject, origin: "the project's environment" };
  const onPath = which("warplens", around);
  return onPath === undefined ? undefined : { program: onPath, origin: "PATH" };
}

function environments(around: Surroundings): string[] {
  const python = around.python && named(around.python, around);
  return [
    ...(python ? [dirname(python)] : []),
    ...around.folders.flatMap((folder) => ENVIRONMENTS.map((name) => join(folder, name, "bin"))),
  ];
}
