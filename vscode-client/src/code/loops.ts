/** Mark the loops of generated code with a bar and a caption, and let each be folded. */

import * as vscode from "vscode";

import type { LoopMark } from "../protocol";
import { addressOf, SCHEME } from "./address";
import type { CodeProvider } from "./provider";

export function loopMarks(provider: CodeProvider): vscode.Disposable {
  const bar = vscode.window.createTextEditorDecorationType({
    isWholeLine: true,
    borderWidth: "0 0 0 2px",
    borderStyle: "solid",
    borderColor: new vscode.ThemeColor("editorInfo.foreground"),
    overviewRulerColor: new vscode.ThemeColor("editorInfo.foreground"),
    overviewRulerLane: vscode.OverviewRulerLane.Left,
  });
  const caption = vscode.window.createTextEditorDecorationType({
    after: { color: new vscode.ThemeColor("editorCodeLens.foreground"), margin: "0 0 0 2ch" },
  });

  function loopsIn({ uri, lineCount }: vscode.TextDocument): LoopMark[] {
    const address = addressOf(uri);
    const loops = address && !address.diff ? provider.listing(address).shown?.loops : undefined;
    // The document gets its new text a moment after the listing does.
    return (loops ?? []).filter(({ last }) => last < lineCount);
  }

  function draw(): void {
    for (const editor of vscode.window.visibleTextEditors.filter(({ document }) => addressOf(document.uri))) {
      const loops = loopsIn(editor.document);
      editor.setDecorations(
        bar,
        loops.map(({ first, last }) => new vscode.Range(first, 0, last, 0)),
      );
      editor.setDecorations(
        caption,
        loops.map(({ first, label }) => ({
          range: editor.document.lineAt(first).range,
          renderOptions: { after: { contentText: label } },
        })),
      );
    }
  }

  return vscode.Disposable.from(
    bar,
    caption,
    vscode.languages.registerFoldingRangeProvider(
      { scheme: SCHEME },
      {
        onDidChangeFoldingRanges: provider.onDidChangeCodeLenses,
        provideFoldingRanges: (document) =>
          loopsIn(document).map(({ first, last }) => new vscode.FoldingRange(first, last)),
      },
    ),
    vscode.window.onDidChangeVisibleTextEditors(draw),
    provider.onDidChangeCodeLenses(draw),
    vscode.workspace.onDidChangeTextDocument(({ document }) => {
      if (addressOf(document.uri)) draw();
    }),
  );
}
