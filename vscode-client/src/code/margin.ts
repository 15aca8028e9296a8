/** Number each line of generated code with the line of source that made it, in place of its own number. */

import * as vscode from "vscode";

import { addressOf } from "./address";
import type { CodeProvider } from "./provider";

export function sourceMargin(provider: CodeProvider): vscode.Disposable {
  const margin = vscode.window.createTextEditorDecorationType({});
  const style = { color: new vscode.ThemeColor("editorLineNumber.foreground"), width: "6ch" };

  function draw(): void {
    for (const editor of vscode.window.visibleTextEditors) {
      const address = addressOf(editor.document.uri);
      if (!address || address.diff) continue;
      const listing = provider.listing(address);
      const numbers = Array.from({ length: editor.document.lineCount }, (_, line) => {
        const origin = listing.origin(line);
        const before = { ...style, contentText: origin === undefined ? "\u00a0" : String(origin + 1) };
        return { range: new vscode.Range(line, 0, line, 0), renderOptions: { before } };
      });
      editor.options = { lineNumbers: vscode.TextEditorLineNumbersStyle.Off };
      editor.setDecorations(margin, numbers);
    }
  }

  return vscode.Disposable.from(
    margin,
    vscode.window.onDidChangeVisibleTextEditors(draw),
    provider.onDidChangeCodeLenses(draw),
    vscode.workspace.onDidChangeTextDocument(({ document }) => {
      if (addressOf(document.uri)) draw();
    }),
  );
}
