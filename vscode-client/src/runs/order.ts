/** One command of the server within a run of the Testing view, which gives each of its tests a new state. */

import * as vscode from "vscode";

import type { FolderReport } from "../pages/tests";
import type { TestResult } from "../protocol";
import type { Following, Server } from "../server/server";
import { messageOf } from "../text";
import { record } from "./record";
import type { Order, Tree } from "./tree";
import { titleOf } from "./wording";

export class OrderRun {
  private readonly root: vscode.TestItem;
  /** With no result yet. */
  private readonly waiting: Set<vscode.TestItem>;
  private readonly running = new Map<vscode.TestItem, TestResult>();
  private readonly finished = new Map<vscode.TestItem, TestResult>();

  constructor(
    private readonly order: Order,
    private readonly tree: Tree,
    private readonly run: vscode.TestRun,
  ) {
    this.root = tree.root(order);
    this.waiting = new Set(tree.covered(order));
    for (const item of this.waiting) run.enqueued(item);
  }

  /** Never throws: what went wrong is a note of a report that is not ok. */
  async carryOut(server: Server, following: Following): Promise<FolderReport> {
    const { order, root, run, tree } = this;
    const names = { folder: order.folder.fsPath, project: root.label };
    const isCancelled = (): boolean => !!following.token?.isCancellationRequested;
    try {
      if (isCancelled()) throw new vscode.CancellationError();
      const report = await server.execute(order.command, order.folder, optionsOf(order), {
        ...following,
        onTest: (test) => this.finish(test),
        onTestState: (state, tests) => tests.forEach((test) => this.advance(test, state)),
      });
      for (const test of report.tests) this.finish(test);
      for (const gone of this.waiting) tree.remove(gone);
      return { ...report, ...names };
    } catch (error) {
      const note = isCancelled() ? "The run was cancelled before its end." : messageOf(error);
      if (!isCancelled()) run.errored(root, new vscode.TestMessage(note));
      // A test that is left with no state would show that of the run before.
      for (const item of this.waiting) if (!this.running.has(item)) run.skipped(item);
      for (const [item, test] of this.running) {
        run.appendOutput(`${titleOf(test)}: not finished\r\n`, undefined, item);
        run.errored(item, new vscode.TestMessage(`Not finished. ${note}`));
      }
      const cutShort = { running: [...this.running.values()], queued: this.waiting.size - this.running.size };
      return { ...names, ok: false, tests: [...this.finished.values()], notes: [note], cutShort };
    }
  }

  private advance(test: TestResult, state: "queued" | "running"): void {
    const item = this.tree.leaf(this.order, test);
    this.waiting.add(item);
    if (state === "running") {
      this.running.set(item, test);
      this.run.started(item);
      return;
    }
    this.run.enqueued(item);
    for (const standIn of this.tree.standIns(this.order, test)) {
      this.waiting.delete(standIn);
      this.tree.remove(standIn);
    }
  }

  private finish(test: TestResult): void {
    const item = this.tree.leaf(this.order, test);
    if (this.finished.get(item)?.status !== test.status) record(this.run, item, test, this.order.folder);
    this.finished.set(item, test);
    this.waiting.delete(item);
    this.running.delete(item);
  }
}

function optionsOf({ command, options }: Order): object {
  if (command === "warplens.runTests") return options;
  const settings = vscode.workspace.getConfiguration("warplens.collectives");
  const isShared = options.backend === "nccl" && settings.get("shareGpu");
  return { ranks: settings.get("ranks"), bytes: settings.get("bytes"), "share-gpu": isShared, ...options };
}
