import * as vscode from "vscode";

const MAX_PROJECTS = 100;
const ELSEWHERE = "**/{.*,node_modules,site-packages,_deps}/**";

/** The folders whose warplens.toml seems to have a suite, of this kind if one is given. The server reads it properly. */
export async function projectFolders(kind = ""): Promise<vscode.Uri[]> {
  const folders: vscode.Uri[] = [];
  for (const file of await vscode.workspace.findFiles("**/warplens.toml", ELSEWHERE, MAX_PROJECTS)) {
    const text = await vscode.workspace.fs.readFile(file).then(
      (data) => Buffer.from(data).toString(),
      () => "",
    );
    if (/^[^#\n]*\bsuite\b/m.test(text) && text.includes(kind)) folders.push(vscode.Uri.joinPath(file, ".."));
  }
  return folders.sort((a, b) => a.path.localeCompare(b.path));
}
