/** Highlight the lines that belong together, from the cursor in the source or in the generated code. */

import * as vscode from "vscode";

import { addressOf } from "./address";
import type { CodeProvider } from "./provider";

export function linkCursors(provider: CodeProvider): vscode.Disposable {
  const highlight = vscode.window.createTextEditorDecorationType({
    isWholeLine: true,
    backgroundColor: new vscode.ThemeColor("warplens.linkedLineBackground"),
    overviewRulerColor: new vscode.ThemeColor("editorOverviewRuler.rangeHighlightForeground"),
    overviewRulerLane: vscode.OverviewRulerLane.Center,
  });
  /** Only a move of the cursor scrolls or changes the kernel: a save or a choice from the list must not. */
  let owesScroll = false;

  function draw(hasMoved: boolean): void {
    const active = vscode.window.activeTextEditor;
    const editors = vscode.window.visibleTextEditors;
    const marks = new Map<vscode.TextEditor, number[]>();
    for (const view of editors) {
      const address = addressOf(view.document.uri);
      if (!active || !address || address.diff) continue;
      const listing = provider.listing(address);
      const sources = editors.filter(({ document }) => document.uri.toString() === address.source);
      const { start, end, active: cursor } = active.selection;
      if (sources.includes(active)) {
        if (hasMoved && listing.choose({ line: cursor.line })) {
          owesScroll = true;
          provider.redraw(address.source);
        }
        const lines = listing.codeLines(start.line, end.line);
        marks.set(view, lines);
        if (lines.length) marks.set(active, [cursor.line]);
      } else if (active === view) {
        const origin = listing.origin(cursor.line);
        if (origin === undefined) continue;
        marks.set(view, listing.codeLines(origin, origin));
        for (const source of sources) marks.set(source, [...new Set([origin, ...listing.sourceLines(cursor.line)])]);
      }
    }
    for (const editor of editors) {
      const ranges = (marks.get(editor) ?? []).map((line) => new vscode.Range(line, 0, line, 0));
      editor.setDecorations(highlight, ranges);
      const isInSight = ranges.some((range) => editor.visibleRanges.some((visible) => visible.contains(range)));
      if (ranges[0] && editor !== active && (owesScroll || (hasMoved && !isInSight)))
        editor.revealRange(ranges[0], vscode.TextEditorRevealType.InCenterIfOutsideViewport);
    }
  }

  return vscode.Disposable.from(
    highlight,
    vscode.window.onDidChangeTextEditorSelection(({ textEditor }) => {
      if (textEditor === vscode.window.activeTextEditor) draw(true);
    }),
    vscode.window.onDidChangeActiveTextEditor(() => draw(false)),
    vscode.window.onDidChangeVisibleTextEditors(() => draw(false)),
    provider.onDidChangeCodeLenses(() => setTimeout(draw, 0, false)),
    vscode.workspace.onDidChangeTextDocument(({ document }) => {
      if (!addressOf(document.uri)) return;
      // Another kernel is read from its top.
      for (const view of vscode.window.visibleTextEditors)
        if (owesScroll && view.document === document) view.revealRange(new vscode.Range(0, 0, 0, 0));
      draw(false);
      owesScroll = false;
    }),
  );
}
