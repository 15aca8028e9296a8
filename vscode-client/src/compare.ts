/** Compare kernels with a revision: a page of those that changed, and each one's code in a diff editor. */

import { resolve } from "node:path";

import * as vscode from "vscode";

import { sourceOf } from "./code/address";
import { sideOf } from "./code/listing";
import { type Comparison, diffPage } from "./pages/diff";
import { besidePage, type Panel } from "./pages/panel";
import { withProgress } from "./progress";
import type { Documents } from "./server/documents";
import type { Server } from "./server/server";
import { mayRun } from "./trust";

const SCHEME = "warplens-diff";

export class CompareCommands {
  private last: Comparison | undefined;
  private readonly texts = new Map<string, string>();
  private opened = 0;
  private typed = "HEAD~1";

  constructor(
    private readonly server: Server,
    private readonly documents: Documents,
    private readonly panel: Panel,
  ) {}

  register(): vscode.Disposable {
    return vscode.Disposable.from(
      vscode.workspace.registerTextDocumentContentProvider(SCHEME, {
        provideTextDocumentContent: (uri) => this.texts.get(uri.toString()),
      }),
      vscode.workspace.onDidCloseTextDocument(({ uri }) => this.texts.delete(uri.toString())),
    );
  }

  withHead(): Promise<void> {
    return this.compare(this.subject(), "HEAD");
  }

  async withRevision(): Promise<void> {
    const subject = this.subject();
    const revision = await vscode.window.showInputBox({
      prompt: "A branch, tag or commit to compare the working tree with",
      value: this.typed,
    });
    if (revision?.trim()) await this.compare(subject, (this.typed = revision.trim()));
  }

  /** The page's link to the same comparison, of its whole folder. */
  async allFiles(): Promise<void> {
    if (this.last) await this.compare(vscode.Uri.file(this.last.folder), this.last.revision);
  }

  /** The page's link to one kernel's code. */
  async openKernel(row: number, code: "ptx" | "sass"): Promise<void> {
    const [last, kernel] = [this.last, this.last?.kernels[row]];
    if (!last || !kernel) return;
    const file = vscode.Uri.file(resolve(last.folder, kernel.file));
    const options = { old: last.revision, kernel: [kernel.symbol], code };
    const report = await withProgress("Comparing", (following) =>
      this.server.execute("warplens.diff", file, options, following),
    );
    if (!report) return;
    const listing = report.kernels.find(
      ({ arch, variant }) => arch === kernel.arch && variant === kernel.variant,
    )?.code;
    if (!listing) throw new Error(report.diagnostics[0]?.message ?? `${kernel.kernel} no longer differs`);
    const path = `/${++this.opened}.${listing.language === "sass" ? "cuda-sass" : "ptx"}`;
    const sides = [true, false].map((isBefore) => {
      const uri = vscode.Uri.from({ scheme: SCHEME, path, query: isBefore ? "old" : "new" });
      this.texts.set(uri.toString(), sideOf(listing, isBefore));
      return uri;
    });
    const title = `${kernel.kernel} on ${kernel.arch}: ${last.revision} ↔ the working tree`;
    await vscode.commands.executeCommand("vscode.diff", ...sides, title, { viewColumn: besidePage() });
  }

  /** The CUDA file at hand, else its workspace folder, else the first. */
  private subject(): vscode.Uri {
    const document = vscode.window.activeTextEditor?.document;
    const file = document && (this.documents.has(document) ? document.uri : sourceOf(document.uri));
    if (file?.scheme === "file") return file;
    const folder = (document && vscode.workspace.getWorkspaceFolder(document.uri)) ?? firstFolder();
    if (!folder) throw new Error("open a CUDA file or the project's folder first");
    return folder.uri;
  }

  private async compare(subject: vscode.Uri, revision: string): Promise<void> {
    if (!(await mayRun("Comparing revisions"))) return;
    const report = await withProgress(`Comparing with ${revision}`, (following) =>
      this.server.execute("warplens.diff", subject, { old: revision }, following),
    );
    if (!report) return;
    const folder = (vscode.workspace.getWorkspaceFolder(subject) ?? firstFolder())?.uri.fsPath ?? "/";
    const file = subject.fsPath === folder ? undefined : vscode.workspace.asRelativePath(subject);
    this.last = { ...report, revision, folder, file };
    this.panel.show(diffPage(this.last));
  }
}

function firstFolder(): vscode.WorkspaceFolder | undefined {
  return vscode.workspace.workspaceFolders?.[0];
}
