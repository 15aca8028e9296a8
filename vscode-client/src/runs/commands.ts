/** The palette's commands that run tests. */

import { homedir } from "node:os";
import { relative } from "node:path";

import * as vscode from "vscode";

import { withProgress } from "../progress";
import type { Server } from "../server/server";
import { mayRun } from "../trust";
import type { Explorer } from "./explorer";
import { projectFolders } from "./projects";
import type { Order } from "./tree";

const BACKENDS = { mpi: "MPI", gloo: "gloo", nccl: "NCCL" };

export class RunCommands {
  constructor(
    private readonly server: Server,
    private readonly explorer: Explorer,
  ) {}

  async tests(): Promise<void> {
    if (!(await mayRun("Running tests"))) return;
    const folders = await projectFolders();
    await this.run("Tests", folders.length ? folders.map((folder) => suites(folder, {})) : [withoutSuites()]);
  }

  async tuningTests(): Promise<void> {
    if (!(await mayRun("Running tuning tests"))) return;
    await this.run("Tuning tests", await ofKind("tuning", workspaceFolders()));
  }

  async collectives(): Promise<void> {
    if (!(await mayRun("Running collectives tests"))) return;
    const own = await ofKind("collectives", []);
    const folder = workspaceFolders()[0] ?? vscode.Uri.file(homedir());
    const items = [
      ...(own.length
        ? [
            {
              label: "The project's suites",
              description: 'those of the kind "collectives"',
              of: "the project",
              orders: own,
            },
          ]
        : []),
      ...Object.entries(BACKENDS).map(([backend, name]) => ({
        label: `This machine's ${name}`,
        description: "six operations, with their bandwidth",
        of: name,
        orders: [{ folder, command: "warplens.runCollectives", options: { backend } } satisfies Order],
      })),
    ];
    const picked = await vscode.window.showQuickPick(items, { placeHolder: "Which collectives to test" });
    if (picked) await this.run(`Collectives tests of ${picked.of}`, picked.orders);
  }

  private async run(title: string, orders: Order[]): Promise<void> {
    if (!orders.length) throw new Error("open the project's folder first");
    await this.server.ready();
    await withProgress(title, (following) => this.explorer.runCommand(title, orders, following));
  }
}

function suites(folder: vscode.Uri, options: Order["options"]): Order {
  return { folder, command: "warplens.runTests", options };
}

function workspaceFolders(): vscode.Uri[] {
  return (vscode.workspace.workspaceFolders ?? []).map(({ uri }) => uri);
}

/** For the projects that have a suite of this kind, and for the folders `also`. */
async function ofKind(kind: string, also: vscode.Uri[]): Promise<Order[]> {
  const folders = new Map([...also, ...(await projectFolders(kind))].map((folder) => [folder.toString(), folder]));
  return [...folders.values()].map((folder) => suites(folder, { kind }));
}

/** With no suite in the settings, the file at hand is the suite. */
function withoutSuites(): Order {
  const file = vscode.window.activeNotebookEditor?.notebook.uri ?? vscode.window.activeTextEditor?.document.uri;
  if (!file || file.scheme !== "file" || !/\.(py|ipynb)$/.test(file.path)) {
    throw new Error("no tests are named: add a [[suite]] to warplens.toml, or open a pytest file or a notebook");
  }
  const folder = vscode.workspace.getWorkspaceFolder(file)?.uri ?? vscode.Uri.joinPath(file, "..");
  return suites(folder, { paths: [relative(folder.fsPath, file.fsPath)] });
}
