import * as vscode from "vscode";

import { checksPage, type FolderChecks } from "./pages/checks";
import type { Panel } from "./pages/panel";
import { withProgress } from "./progress";
import type { Following, Server } from "./server/server";
import { messageOf } from "./text";

/** Open files are checked unasked. This checks all the others too. */
export async function checkWorkspace(server: Server, panel: Panel): Promise<void> {
  const folders = vscode.workspace.workspaceFolders;
  if (!folders?.length) throw new Error("open the project's folder first");
  await server.ready();
  const reports = await withProgress("Checking", async (following) => {
    const done = [];
    for (const { uri } of folders) done.push(await checkFolder(server, uri, following));
    return done;
  });
  if (reports) panel.show(checksPage(reports));
}

/** What keeps one folder from being checked is an error of that folder. */
async function checkFolder(server: Server, uri: vscode.Uri, following: Following): Promise<FolderChecks> {
  try {
    return { ...(await server.execute("warplens.check", uri, {}, following)), folder: uri.fsPath };
  } catch (error) {
    if (following.token?.isCancellationRequested) throw error;
    const diagnostics = [{ path: null, line: null, severity: "error", message: messageOf(error) } as const];
    return { folder: uri.fsPath, diagnostics, results: [], summary: { passed: 0, failed: 0, skipped: 0 } };
  }
}
