/** Offer to install the wheel of an NVIDIA library whose header a file lacks. */

import * as vscode from "vscode";

import type { MissingWheel } from "../protocol";
import { messageOf, withoutLinks } from "../text";
import { installPackage } from "./install";
import type { Server } from "./server";
import { surroundings } from "./setup";

/** Each wheel is offered once. The server sees it come, and checks the file again. */
export function offerLibraries(server: Server, log: vscode.LogOutputChannel): vscode.Disposable {
  const offered = new Set<string>();

  async function offer({ wheel, python }: MissingWheel): Promise<void> {
    const question = `This file needs the headers of ${wheel}. Install that wheel for ${python}? pip downloads it.`;
    if (!(await vscode.window.showInformationMessage(withoutLinks(question), "Install"))) return;
    const options = { location: vscode.ProgressLocation.Notification, title: `Installing ${wheel}`, cancellable: true };
    await vscode.window.withProgress(options, async (_, token) => {
      const abort = new AbortController();
      token.onCancellationRequested(() => abort.abort());
      const watcher = { signal: abort.signal, onLine: (line: string) => log.info(line) };
      try {
        await installPackage(python, wheel, surroundings(), watcher);
      } catch (error) {
        offered.delete(wheel);
        if (!token.isCancellationRequested)
          void vscode.window.showErrorMessage(
            withoutLinks(`Warplens: ${wheel} was not installed: ${messageOf(error)}`),
          );
      }
    });
  }

  return server.onStatus(({ install }) => {
    if (!install || offered.has(install.wheel)) return;
    offered.add(install.wheel);
    void offer(install);
  });
}
