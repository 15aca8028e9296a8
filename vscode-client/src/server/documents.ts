/** Track the documents that are ours, and keep every other from the server. */

import * as vscode from "vscode";
import { type BaseLanguageClient, DidOpenTextDocumentNotification, type Middleware } from "vscode-languageclient";

import { CUDA_LANGUAGES, HOST_LANGUAGES, isRelevant } from "./relevance";

const SCHEMES = ["file", "untitled"];
export const SELECTOR = SCHEMES.flatMap((scheme) =>
  [...CUDA_LANGUAGES, ...HOST_LANGUAGES].map((language) => ({ scheme, language })),
);

export class Documents implements vscode.Disposable {
  /** A header stays ours until it is closed, so that retyping its only directive changes nothing. */
  private readonly ours = new Set<vscode.TextDocument>();
  private readonly added = new vscode.EventEmitter<void>();
  readonly onDidAdd = this.added.event;
  private readonly listeners = vscode.Disposable.from(
    this.added,
    vscode.workspace.onDidOpenTextDocument((document) => this.has(document)),
    vscode.workspace.onDidChangeTextDocument(({ document }) => this.has(document)),
    vscode.workspace.onDidCloseTextDocument((document) => {
      if (this.ours.delete(document)) this.tellMenus();
    }),
  );

  has(document: vscode.TextDocument): boolean {
    if (this.ours.has(document)) return true;
    const { uri, languageId } = document;
    if (!SCHEMES.includes(uri.scheme) || !isRelevant(languageId, uri.path, () => document.getText())) return false;
    this.ours.add(document);
    this.tellMenus();
    this.added.fire();
    return true;
  }

  /** For one client. A header that becomes ours by an edit is opened at that moment. */
  middleware(client: () => BaseLanguageClient): Middleware {
    const opened = new Set<string>();
    const open = (document: vscode.TextDocument): boolean =>
      this.has(document) && !!opened.add(document.uri.toString());
    return {
      didOpen: async (document, next) => {
        if (open(document)) await next(document);
      },
      didChange: async (event, next) => {
        if (opened.has(event.document.uri.toString())) await next(event);
        else if (open(event.document)) {
          const parameters = client().code2ProtocolConverter.asOpenTextDocumentParams(event.document);
          await client().sendNotification(DidOpenTextDocumentNotification.type, parameters);
        }
      },
      didSave: async (document, next) => {
        if (opened.has(document.uri.toString())) await next(document);
      },
      didClose: async (document, next) => {
        if (opened.delete(document.uri.toString())) await next(document);
      },
      sendRequest: (type, parameters, token, next) => {
        const uri = (parameters as { textDocument?: { uri: string } } | undefined)?.textDocument?.uri;
        return uri === undefined || opened.has(uri) ? next(type, parameters, token) : Promise.resolve(null as never);
      },
    };
  }

  private tellMenus(): void {
    void vscode.commands.executeCommand(
      "setContext",
      "warplens.servedPaths",
      [...this.ours].map(({ uri }) => uri.fsPath),
    );
  }

  dispose(): void {
    this.listeners.dispose();
  }
}
