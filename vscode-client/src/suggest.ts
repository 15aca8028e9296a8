/** Offer directive names as they are typed. VS Code suggests nothing in comments, and takes no letter as a trigger. */

import * as vscode from "vscode";

import type { Documents } from "./server/documents";

const NAME_SO_FAR = /\/\/[/ \t]*([A-Z][A-Z-]+)$/;

export function suggestDirectives(documents: Documents): vscode.Disposable {
  /** Once for a name, so that Escape is not undone by the next letter. */
  let offeredOn: string | undefined;

  function typedName({ document, selection }: vscode.TextEditor): string | undefined {
    const { line, character } = selection.active;
    return NAME_SO_FAR.exec(document.lineAt(line).text.slice(0, character))?.[1];
  }

  async function offer(editor: vscode.TextEditor): Promise<void> {
    const { document, selection } = editor;
    const place = typedName(editor) && `${document.uri.toString()}:${selection.active.line}`;
    const isNew = place !== offeredOn;
    offeredOn = place;
    if (!place || !isNew) return;
    const { items } = await vscode.commands.executeCommand<vscode.CompletionList>(
      "vscode.executeCompletionItemProvider",
      document.uri,
      selection.active,
    );
    // Capitals may as well begin a TODO.
    const typed = editor === vscode.window.activeTextEditor && typedName(editor);
    const names = items.filter(({ kind }) => kind === vscode.CompletionItemKind.Keyword);
    if (typed && names.some(({ filterText }) => filterText?.startsWith(typed)))
      await vscode.commands.executeCommand("editor.action.triggerSuggest");
  }

  let isEdited = false;
  return vscode.Disposable.from(
    vscode.workspace.onDidChangeTextDocument(({ document, contentChanges: [change] }) => {
      if (change) isEdited = /^[A-Z-]+$/.test(change.text) && documents.has(document);
      if (change && !isEdited) offeredOn = undefined;
    }),
    // The cursor moves after the edit.
    vscode.window.onDidChangeTextEditorSelection(({ textEditor }) => {
      if (isEdited) void offer(textEditor);
      isEdited = false;
    }),
  );
}
