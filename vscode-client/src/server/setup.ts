/** Choose the server's program, and talk to the user when there is none. */

import { homedir } from "node:os";

import * as vscode from "vscode";

import { messageOf, withoutLinks } from "../text";
import { CarriedServer, neededExtras } from "./install";
import { type Found, locate, type Surroundings } from "./locate";

export function surroundings(): Surroundings {
  return {
    serverPath: textSetting("serverPath"),
    python: textSetting("python"),
    folders: (vscode.workspace.workspaceFolders ?? []).map((folder) => folder.uri.fsPath),
    trusted: vscode.workspace.isTrusted,
    env: process.env,
    home: homedir(),
  };
}

function textSetting(key: string): string {
  const value = vscode.workspace.getConfiguration("warplens").get(key);
  return typeof value === "string" ? value.trim() : "";
}

export class Setup {
  private readonly carried: CarriedServer;
  private installing: Promise<boolean> | undefined;

  constructor(
    context: vscode.ExtensionContext,
    private readonly log: vscode.LogOutputChannel,
  ) {
    this.carried = new CarriedServer(context.asAbsolutePath("wheel"), context.globalStorageUri.fsPath);
  }

  find(): Found | undefined {
    const found = locate(surroundings());
    if (found || this.carried.state !== "current") return found;
    return { program: this.carried.program, origin: "the copy that the extension installed" };
  }

  async offer(): Promise<void> {
    if (this.installing) return;
    const extras = await this.extras();
    const lead =
      this.carried.state === "outdated"
        ? "Warplens was updated, and its server needs to be too."
        : "Warplens needs its server, and found none.";
    const what = extras.length ? `, with the extras ${extras.join(", ")}` : "";
    const size = extras.includes("cuda") ? ", NVIDIA's compiler tools among them" : "";
    const own = locate({ ...surroundings(), trusted: true })
      ? " The project has one, which is used once you trust the workspace."
      : "";
    const choice = await vscode.window.showInformationMessage(
      `${lead}${own} Install the one that the extension carries${what}? pip downloads its dependencies${size}. Your project is not touched.`,
      "Install",
      "Use My Own",
    );
    if (choice === "Install") await vscode.commands.executeCommand("warplens.installServer");
    else if (choice) await vscode.commands.executeCommand("workbench.action.openSettings", "warplens.serverPath");
  }

  /** Resolves to false if the user cancelled. */
  install(): Promise<boolean> {
    return (this.installing ??= this.installWithProgress().finally(() => (this.installing = undefined)));
  }

  private async installWithProgress(): Promise<boolean> {
    const options = {
      location: vscode.ProgressLocation.Notification,
      title: "Installing the Warplens server",
      cancellable: true,
    };
    return vscode.window.withProgress(options, async (progress, token) => {
      const abort = new AbortController();
      token.onCancellationRequested(() => abort.abort());
      const onLine = (line: string): void => {
        this.log.info(line);
        const step = /^(Collecting [\w.-]+|Installing)/.exec(line)?.[0];
        if (step) progress.report({ message: withoutLinks(step) });
      };
      try {
        await this.carried.install(await this.extras(), surroundings(), { signal: abort.signal, onLine });
        return true;
      } catch (error) {
        if (token.isCancellationRequested) return false;
        throw new Error(`the server was not installed: ${messageOf(error)}`, { cause: error });
      }
    });
  }

  private async extras(): Promise<string[]> {
    const notebooks = await vscode.workspace.findFiles("**/*.ipynb", "**/{.*,node_modules,site-packages}/**", 1);
    return neededExtras(surroundings(), textSetting("nvcc"), notebooks.length > 0);
  }
}
