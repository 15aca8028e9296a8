/** Put one result into a run of the Testing view. */

import { resolve } from "node:path";
import { stripVTControlCharacters } from "node:util";

import * as vscode from "vscode";

import type { Place, TestResult } from "../protocol";
import { alikeRanks, isFailure, titleOf } from "./wording";

export function record(run: vscode.TestRun, item: vscode.TestItem, test: TestResult, folder: vscode.Uri): void {
  const ranks = alikeRanks(test);
  const said = ranks
    .filter(({ result }) => result.output)
    .map(({ who, result }) => `  ${who} printed:\n${result.output.trimEnd().replace(/^/gm, "    ")}`);
  const output = [`${titleOf(test)}: ${test.status}${test.reason && `: ${test.reason}`}`, ...said].join("\n");
  run.appendOutput(`${output}\n`.replace(/\r?\n/g, "\r\n"), undefined, item);

  function message({ path, line }: Place, ...parts: string[]): vscode.TestMessage {
    const made = new vscode.TestMessage(stripVTControlCharacters(paragraphs(...parts)));
    if (path !== null)
      made.location = new vscode.Location(
        vscode.Uri.file(resolve(folder.fsPath, path)),
        new vscode.Position((line ?? 1) - 1, 0),
      );
    return made;
  }

  if (test.status === "passed") run.passed(item, test.seconds * 1e3);
  else if (!isFailure(test)) run.skipped(item);
  else {
    const stories = ranks.map(({ who, result }) => ({
      result,
      text: paragraphs(`${who} ${result.status}`, result.details),
    }));
    const elsewhere = stories.filter(
      ({ result }) =>
        result.status !== "passed" && result.path !== null && (result.path !== test.path || result.line !== test.line),
    );
    const here = stories.filter((story) => !elsewhere.includes(story)).map(({ text }) => text);
    const messages = [
      message(test, test.reason, test.details, ...here),
      ...elsewhere.map(({ result, text }) => message(result, text)),
    ];
    run.failed(item, messages, test.seconds * 1e3);
  }
}

function paragraphs(...parts: string[]): string {
  return parts
    .map((part) => part.trimEnd())
    .filter(Boolean)
    .join("\n\n");
}
