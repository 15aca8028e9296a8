import * as vscode from "vscode";

/** Before the project's code runs: ask for trust if it is missing, and save what is edited. */
export async function mayRun(doing: string): Promise<boolean> {
  if (vscode.workspace.isTrusted) {
    await vscode.workspace.saveAll();
    return true;
  }
  void vscode.window
    .showWarningMessage(`${doing} runs this project's code, so it needs a trusted workspace.`, "Manage Trust")
    .then((choice) => {
      if (choice) void vscode.commands.executeCommand("workbench.trust.manage");
    });
  return false;
}
