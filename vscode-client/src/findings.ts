/** Count the active file's findings in the status bar. VS Code draws a hint as three dots, and lists it nowhere. */

import * as vscode from "vscode";

import { counted, withoutIcons } from "./text";

const COMMAND = "warplens.showFindings";

export function findingsItem(): vscode.Disposable {
  const item = vscode.window.createStatusBarItem("findings", vscode.StatusBarAlignment.Left);
  item.name = "Warplens: Findings";
  item.tooltip = "List what is slow in this file";
  item.command = COMMAND;

  function draw(): void {
    const { length } = findingsIn(vscode.window.activeTextEditor);
    item.text = `$(lightbulb) ${counted(length, "finding")}`;
    if (length) item.show();
    else item.hide();
  }

  return vscode.Disposable.from(
    item,
    vscode.window.onDidChangeActiveTextEditor(draw),
    vscode.languages.onDidChangeDiagnostics(draw),
    vscode.commands.registerCommand(COMMAND, () => choose(vscode.window.activeTextEditor)),
  );
}

function findingsIn(editor: vscode.TextEditor | undefined): vscode.Diagnostic[] {
  return (editor ? vscode.languages.getDiagnostics(editor.document.uri) : [])
    .filter(({ source, severity }) => source === "warplens" && severity === vscode.DiagnosticSeverity.Hint)
    .sort((a, b) => a.range.start.compareTo(b.range.start));
}

async function choose(editor: vscode.TextEditor | undefined): Promise<void> {
  const items = findingsIn(editor).map(({ message, range, relatedInformation }) => ({
    label: withoutIcons(message),
    description: `line ${range.start.line + 1}`,
    detail: withoutIcons(relatedInformation?.[0]?.message ?? ""),
    start: range.start,
  }));
  const picked = await vscode.window.showQuickPick(items, { placeHolder: "What is slow in this file" });
  if (!editor || !picked) return;
  const selection = new vscode.Range(picked.start, picked.start);
  await vscode.window.showTextDocument(editor.document, { viewColumn: editor.viewColumn, selection });
}
