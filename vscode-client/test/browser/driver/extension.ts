/** Lets a scenario call VS Code's API. A call says when it is done, which a key or a click does not. */

import { rmSync } from "node:fs";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { runInThisContext } from "node:vm";

import * as vscode from "vscode";

import { given } from "../../given";

export function activate(): void {
  const socket = given("DRIVER");
  rmSync(socket, { force: true });
  createServer((request, response) => {
    text(request)
      .then((source) => (runInThisContext(source) as (api: typeof vscode) => unknown)(vscode))
      .then(
        (value) => response.end(JSON.stringify({ value })),
        (error: unknown) => response.end(JSON.stringify({ error: String(error) })),
      );
  }).listen(socket);
}
