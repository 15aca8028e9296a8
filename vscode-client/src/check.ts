import * as vscode from "vscode";

import { checksPage } from "./pages/checks";
import type { Panel } from "./pages/panel";
import { withProgress } from "./progress";
import type { Server } from "./server/server";

/** Open files are checked unasked. This checks all the others too. */
export async function checkWorkspace(server: Server, panel: Panel): Promise<void> {
  const folders = vscode.workspace.workspaceFolders;
  if (!folders?.length) throw new Error("open the project's folder first");
  const reports = await withProgress("Checking", async (following) => {
    const done = [];
    for (const { uri } of folders)
      done.push({ ...(await server.execute("warplens.check", uri, {}, following)), folder: uri.fsPath });
    return done;
  });
  if (reports) panel.show(checksPage(reports));
}
