/** The status bar item: the verdicts of the file in the active editor. */

import * as vscode from "vscode";

import { sourceOf } from "./code/address";
import { FlagsItem } from "./flags";
import type { FileStatus } from "./protocol";
import type { Documents } from "./server/documents";
import type { Server } from "./server/server";
import { counted } from "./text";

export function statusItem(server: Server, documents: Documents): vscode.Disposable {
  const item = vscode.window.createStatusBarItem("status", vscode.StatusBarAlignment.Left);
  item.name = "Warplens";
  item.command = { title: "Warplens Commands", command: "workbench.action.quickOpen", arguments: [">Warplens: "] };
  const flags = new FlagsItem();
  const statuses = new Map<string, FileStatus>();

  function draw(): void {
    const document = vscode.window.activeTextEditor?.document;
    const source = document && (documents.has(document) ? document.uri : sourceOf(document.uri));
    void vscode.commands.executeCommand("setContext", "warplens.isServed", !!document && documents.has(document));
    if (!source) {
      item.hide();
      flags.draw(undefined);
      return;
    }
    const status = statuses.get(source.toString());
    const text = vscode.workspace.textDocuments.find(({ uri }) => uri.toString() === source.toString());
    const isEdited = !!text?.isDirty && text.version !== status?.version;
    const isBroken = !!server.problem || status?.state === "error";
    item.text = server.problem ? "$(warning) Warplens: no server" : label(status, isEdited);
    item.tooltip = server.problem?.message ?? status?.message ?? (status ? counts(status) : "Warplens");
    item.backgroundColor = isBroken ? new vscode.ThemeColor("statusBarItem.warningBackground") : undefined;
    item.show();
    flags.draw(status?.flags);
  }

  draw();
  return vscode.Disposable.from(
    item,
    flags,
    vscode.window.onDidChangeActiveTextEditor(draw),
    vscode.workspace.onDidCloseTextDocument((document) => statuses.delete(document.uri.toString())),
    vscode.workspace.onDidChangeTextDocument(({ document }) => {
      if (statuses.has(document.uri.toString())) draw();
    }),
    documents.onDidAdd(draw),
    server.onStatus((status) => {
      const uri = vscode.Uri.parse(status.uri).toString();
      statuses.set(uri, status.state === "compiling" ? { ...status, flags: statuses.get(uri)?.flags } : status);
      draw();
    }),
    server.onDidChangeState(() => {
      if (server.problem) statuses.clear();
      draw();
    }),
  );
}

function label(status: FileStatus | undefined, isEdited: boolean): string {
  if (!status) return "Warplens";
  const { state } = status;
  const { passed, failed } = status.kernels ?? status;
  const failures = `${passed ? `${failed} of ` : ""}${counted(passed + failed, "kernel")} failed`;
  const passes = `${counted(passed, "kernel")} passed`;
  if (state === "compiling") return "$(loading~spin) Warplens: compiling";
  if (state === "pending") return `$(loading~spin) Warplens: ${failed ? failures : "assembling"}`;
  if (failed) return `$(error) Warplens: ${failures}`;
  if (state === "error") return "$(warning) Warplens: error";
  if (passed && isEdited) return `$(history) Warplens: ${passes} before the edit`;
  return passed ? `$(pass) Warplens: ${passes}` : "$(circle-large-outline) Warplens: nothing checked";
}

function counts({ passed, failed, skipped }: FileStatus): string {
  return `${passed} passed, ${failed} failed, ${skipped} skipped, counting each kernel instance on each target`;
}
