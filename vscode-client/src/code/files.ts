/** Texts as read-only files. VS Code restores the tab of a file after a reload, but not that of a virtual document. */

import * as vscode from "vscode";

function refuse(): never {
  throw vscode.FileSystemError.NoPermissions("generated code can't be changed");
}

export class ReadOnlyFiles implements vscode.FileSystemProvider {
  private readonly changed = new vscode.EventEmitter<vscode.FileChangeEvent[]>();
  readonly onDidChangeFile = this.changed.event;
  /** VS Code reads a file again only if its time has changed. */
  private mtime = Date.now();
  readonly createDirectory = refuse;
  readonly writeFile = refuse;
  readonly delete = refuse;
  readonly rename = refuse;

  constructor(private readonly textOf: (uri: vscode.Uri) => Promise<string>) {}

  touch(uri: vscode.Uri): void {
    this.mtime++;
    this.changed.fire([{ type: vscode.FileChangeType.Changed, uri }]);
  }

  stat(): vscode.FileStat {
    return { type: vscode.FileType.File, ctime: 0, mtime: this.mtime, size: 0 };
  }

  async readFile(uri: vscode.Uri): Promise<Uint8Array> {
    return Buffer.from(await this.textOf(uri));
  }

  readDirectory(): [] {
    return [];
  }

  watch(): vscode.Disposable {
    return vscode.Disposable.from();
  }
}
