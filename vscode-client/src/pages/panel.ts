import * as vscode from "vscode";

import { type Html, page } from "./html";
import { REVEAL } from "./parts";

/** A tab that shows the latest page of one kind. */
export class Panel implements vscode.Disposable {
  private panel: vscode.WebviewPanel | undefined;
  private readonly media: vscode.Uri;

  constructor(
    extension: vscode.Uri,
    private readonly title: string,
  ) {
    this.media = vscode.Uri.joinPath(extension, "media");
  }

  show(body: Html): void {
    if (!this.panel) {
      const viewColumn = vscode.window.activeTextEditor ? vscode.ViewColumn.Beside : vscode.ViewColumn.Active;
      const options = { enableCommandUris: [REVEAL], enableFindWidget: true, localResourceRoots: [this.media] };
      this.panel = vscode.window.createWebviewPanel(
        "warplens",
        this.title,
        { viewColumn, preserveFocus: true },
        options,
      );
      this.panel.onDidDispose(() => (this.panel = undefined));
    }
    const { webview } = this.panel;
    webview.html = page(
      body,
      webview.asWebviewUri(vscode.Uri.joinPath(this.media, "page.css")).toString(),
      webview.cspSource,
    );
    this.panel.reveal(undefined, true);
  }

  dispose(): void {
    this.panel?.dispose();
  }
}

/** What a page's links run. The file opens beside the page. */
export async function reveal(path: string, line: number): Promise<void> {
  const { all, activeTabGroup } = vscode.window.tabGroups;
  const viewColumn = all.find((group) => group !== activeTabGroup)?.viewColumn ?? vscode.ViewColumn.Beside;
  const selection = new vscode.Range(line - 1, 0, line - 1, 0);
  await vscode.commands.executeCommand("vscode.open", vscode.Uri.file(path), { viewColumn, selection });
}
