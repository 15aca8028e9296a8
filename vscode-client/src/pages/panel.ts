import * as vscode from "vscode";

import { type Html, html, page } from "./html";
import { REVEAL } from "./parts";

const VIEW_TYPE = "warplens";

/** A tab that shows the latest page of one kind. */
export class Panel implements vscode.Disposable {
  private panel: vscode.WebviewPanel | undefined;
  private body: Html | undefined;
  private readonly media: vscode.Uri;

  constructor(
    extension: vscode.Uri,
    private readonly title: string,
    /** What its links may run, beside opening a file. */
    private readonly commands: string[] = [],
  ) {
    this.media = vscode.Uri.joinPath(extension, "media");
  }

  show(body: Html): void {
    if (!this.panel) {
      const viewColumn = vscode.window.activeTextEditor ? vscode.ViewColumn.Beside : vscode.ViewColumn.Active;
      const options = {
        enableCommandUris: [REVEAL, ...this.commands],
        enableFindWidget: true,
        localResourceRoots: [this.media],
      };
      this.panel = vscode.window.createWebviewPanel(
        VIEW_TYPE,
        this.title,
        { viewColumn, preserveFocus: true },
        options,
      );
      this.panel.onDidDispose(() => (this.panel = undefined));
    }
    this.draw((this.body = body));
    this.panel.reveal(undefined, true);
  }

  /** Say why the page no longer holds. The first reason stays. */
  outdate(reason: string): void {
    if (this.body)
      this.draw(html`<p class="note outdated"><b>Outdated:</b> ${reason}.</p><div class="old">${this.body}</div>`);
    this.body = undefined;
  }

  private draw(body: Html): void {
    if (!this.panel) return;
    const { webview } = this.panel;
    const styleSheet = webview.asWebviewUri(vscode.Uri.joinPath(this.media, "page.css"));
    webview.html = page(body, styleSheet.toString(), webview.cspSource);
  }

  dispose(): void {
    this.panel?.dispose();
  }
}

/** A click on a page need not have made its group the active one. */
export function besidePage(): number {
  const { all } = vscode.window.tabGroups;
  const showsPage = ({ activeTab }: vscode.TabGroup): boolean =>
    activeTab?.input instanceof vscode.TabInputWebview && activeTab.input.viewType.endsWith(VIEW_TYPE);
  return all.find((group) => !showsPage(group))?.viewColumn ?? all.length + 1;
}

/** What a page's links to files run. */
export async function reveal(path: string, line: number): Promise<void> {
  const selection = new vscode.Range(line - 1, 0, line - 1, 0);
  await vscode.commands.executeCommand("vscode.open", vscode.Uri.file(path), { viewColumn: besidePage(), selection });
}
