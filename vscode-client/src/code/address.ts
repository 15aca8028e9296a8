/** The URIs of generated code. A tab is titled by the path, and the query says what it shows. */

import { posix } from "node:path";

import * as vscode from "vscode";

export const SCHEME = "warplens-code";

export interface Address {
  source: string;
  sass: boolean;
  /** One side of a diff, which stays on this kernel. */
  diff?: { id: string; isBefore: boolean };
}

export function uriOf(address: Address): vscode.Uri {
  const name = posix.basename(vscode.Uri.parse(address.source).path);
  return vscode.Uri.from({
    scheme: SCHEME,
    path: `/${name}.${address.sass ? "cuda-sass" : "ptx"}`,
    query: JSON.stringify(address),
  });
}

export function addressOf(uri: vscode.Uri): Address | undefined {
  return uri.scheme === SCHEME ? (JSON.parse(uri.query) as Address) : undefined;
}

export function sourceOf(uri: vscode.Uri): vscode.Uri | undefined {
  const address = addressOf(uri);
  return address && vscode.Uri.parse(address.source);
}
