/** Where a file's flags came from, in the status bar, and the command that saves a guess. */

import * as vscode from "vscode";

import type { FlagsOrigin } from "./protocol";
import { withoutIcons } from "./text";

export class FlagsItem implements vscode.Disposable {
  private readonly item = vscode.window.createStatusBarItem("flags", vscode.StatusBarAlignment.Left);

  constructor() {
    this.item.name = "Warplens Flags";
  }

  draw(flags: FlagsOrigin | null | undefined): void {
    if (!flags) {
      this.item.hide();
      return;
    }
    const file = flags.origin.replace(/(?:[,;]| \().*/s, "").replace(/.*\//s, "");
    this.item.text = flags.guessed ? "$(question) guessed flags" : `$(settings) flags from ${withoutIcons(file)}`;
    this.item.tooltip = `Warplens takes this file's flags from ${flags.origin}`;
    this.item.show();
  }

  dispose(): void {
    this.item.dispose();
  }
}

/** A quick fix has edited warplens.toml, which the server reads from disk. */
export async function saveSettings(uri: string): Promise<void> {
  await (await vscode.workspace.openTextDocument(vscode.Uri.parse(uri))).save();
}
