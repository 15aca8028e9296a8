/** What the side view shows, in the status bar: the lenses that say so too scroll away with its first line. */

import * as vscode from "vscode";

import { withoutIcons } from "../text";
import { addressOf, sourceOf } from "./address";
import { titleOf } from "./listing";
import type { CodeProvider } from "./provider";

const MOST_CHARACTERS = 40;

export function choiceItems(provider: CodeProvider): vscode.Disposable {
  const kernel = vscode.window.createStatusBarItem("kernel", vscode.StatusBarAlignment.Right, 1001);
  const language = vscode.window.createStatusBarItem("language", vscode.StatusBarAlignment.Right, 1000);
  const changed = vscode.window.createStatusBarItem("changed", vscode.StatusBarAlignment.Right, 999);
  changed.name = "Warplens: Changes since the Last Save";
  changed.text = "$(diff) changed";
  changed.tooltip = "Show the changes since the last save";
  kernel.name = "Warplens: Kernel in the Side View";
  language.name = "Warplens: PTX or SASS";

  function draw(): void {
    const uri = viewAtHand();
    const address = uri && addressOf(uri);
    const { shown, warning } = address ? provider.listing(address) : { shown: undefined, warning: undefined };
    if (!address || !shown) {
      for (const item of [kernel, language, changed]) item.hide();
      return;
    }
    const name = shown.kernel.length > MOST_CHARACTERS ? `${shown.kernel.slice(0, MOST_CHARACTERS)}…` : shown.kernel;
    kernel.text = `${warning ? "$(warning) " : ""}${withoutIcons(titleOf({ ...shown, kernel: name }))} $(chevron-down)`;
    kernel.tooltip = warning ?? `${shown.kernel}: choose the kernel, instance and target`;
    kernel.command = { title: "Choose", command: "warplens.chooseCode", arguments: [uri] };
    language.text = `${address.sass ? "SASS" : "PTX"} $(arrow-swap)`;
    language.tooltip = `Show ${address.sass ? "PTX" : "SASS"}`;
    language.command = { title: "Switch", command: "warplens.switchCode", arguments: [uri] };
    for (const item of [kernel, language]) item.show();
    changed.command = { title: "Show Changes", command: "warplens.diffCode", arguments: [uri] };
    if (!shown.changed) changed.hide();
    else changed.show();
  }

  return vscode.Disposable.from(
    kernel,
    language,
    changed,
    vscode.window.onDidChangeVisibleTextEditors(draw),
    vscode.window.onDidChangeActiveTextEditor(draw),
    provider.onDidChangeCodeLenses(draw),
  );
}

/** The active view, else that of the active source, else any on show. */
function viewAtHand(): vscode.Uri | undefined {
  const active = vscode.window.activeTextEditor?.document.uri.toString();
  const views = vscode.window.visibleTextEditors
    .map(({ document }) => document.uri)
    .filter((uri) => addressOf(uri) && !addressOf(uri)?.diff);
  return (
    views.find((uri) => uri.toString() === active) ??
    views.find((uri) => sourceOf(uri)?.toString() === active) ??
    views[0]
  );
}
