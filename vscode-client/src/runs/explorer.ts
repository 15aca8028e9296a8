/** Find and run tests for VS Code's Testing view. */

import * as vscode from "vscode";

import { groupBy } from "../groups";
import type { FolderReport } from "../pages/tests";
import type { TestResult } from "../protocol";
import type { Following, Server } from "../server/server";
import { messageOf } from "../text";
import { projectFolders } from "./projects";
import { record } from "./record";
import { childrenOf, leavesOf, type Order, Tree } from "./tree";

export class Explorer implements vscode.Disposable {
  private readonly controller = vscode.tests.createTestController("warplens", "Warplens");
  private readonly tree = new Tree(this.controller);
  private readonly profile: vscode.TestRunProfile;
  private readonly watcher = vscode.workspace.createFileSystemWatcher("**/warplens.toml");

  constructor(
    private readonly server: Server,
    private readonly onMeasured: (reports: FolderReport[]) => void,
  ) {
    this.profile = this.controller.createRunProfile(
      "Run",
      vscode.TestRunProfileKind.Run,
      (request, token) => this.runRequest(request, token),
      true,
    );
    // Listing starts ranks, so it waits until a project is unfolded.
    this.controller.resolveHandler = (item) => (item ? this.list(item) : this.findProjects());
    this.controller.refreshHandler = (token) => this.refresh(() => true, token);
    for (const event of [this.watcher.onDidCreate, this.watcher.onDidChange, this.watcher.onDidDelete])
      event(() => this.refresh((root) => root.children.size > 0));
  }

  async findProjects(): Promise<void> {
    const folders = vscode.workspace.isTrusted ? await projectFolders() : [];
    const roots = folders.map((folder) => this.tree.root({ folder, command: "warplens.runTests", options: {} }));
    for (const root of roots) root.canResolveChildren = true;
    for (const [id, root] of [...this.controller.items])
      if (root.canResolveChildren && !roots.includes(root)) this.controller.items.delete(id);
  }

  /** Never throws: what went wrong is a note of a report that is not ok. */
  async run(
    orders: Order[],
    following: Following,
    request = new vscode.TestRunRequest(undefined, undefined, this.profile),
  ): Promise<FolderReport[]> {
    const run = this.controller.createTestRun(request);
    const stop = new vscode.CancellationTokenSource();
    for (const token of [following.token, run.token]) token?.onCancellationRequested(() => stop.cancel());
    for (const leaf of request.include?.flatMap((item) => wanted(item, request)).flatMap(leavesOf) ?? [])
      if (leaf.parent) run.enqueued(leaf);
    const reports: FolderReport[] = [];
    try {
      for (const order of orders) {
        reports.push(await this.runOrder(order, run, { ...following, token: stop.token }));
        if (stop.token.isCancellationRequested) break;
      }
      for (const note of reports.flatMap(({ notes }) => notes)) run.appendOutput(`${note}\n`.replace(/\r?\n/g, "\r\n"));
    } finally {
      run.end();
      stop.dispose();
    }
    return reports;
  }

  private async runOrder(order: Order, run: vscode.TestRun, following: Following): Promise<FolderReport> {
    const finished = new Map<vscode.TestItem, TestResult>();
    const onTest = (test: TestResult): void => {
      const item = this.tree.leaf(order, test);
      if (finished.get(item)?.status !== test.status) record(run, item, test, order.folder);
      finished.set(item, test);
    };
    const folder = order.folder.fsPath;
    try {
      const report = await this.server.execute(order.command, order.folder, optionsOf(order), { ...following, onTest });
      report.tests.forEach(onTest);
      const { id, op, ranks } = order.options;
      if (!id && !op && !ranks) this.tree.keepOnlyInSuites(order, new Set(finished.keys()));
      return { ...report, folder };
    } catch (error) {
      const isCancelled = following.token?.isCancellationRequested;
      if (!isCancelled) run.errored(this.tree.root(order), new vscode.TestMessage(messageOf(error)));
      return {
        folder,
        ok: false,
        tests: [...finished.values()],
        notes: [isCancelled ? "The run was cancelled before its end." : messageOf(error)],
      };
    }
  }

  private async runRequest(request: vscode.TestRunRequest, token: vscode.CancellationToken): Promise<void> {
    const roots = [...this.controller.items].map(([, root]) => root);
    // A project lists its tuning tests, but runs them only if they are named.
    const items = (request.include ?? roots)
      .flatMap((item) => wanted(item, request))
      .flatMap((item) => (item.parent || !item.children.size ? [item] : childrenOf(item)));
    const reports = await this.run(merged(items.flatMap((item) => this.tree.orderOf(item) ?? [])), { token }, request);
    if (reports.some(({ tests }) => tests.some(({ measurements }) => measurements.length))) this.onMeasured(reports);
  }

  private async refresh(isDue: (root: vscode.TestItem) => boolean, token?: vscode.CancellationToken): Promise<void> {
    await this.findProjects();
    for (const [, root] of this.controller.items)
      if (root.canResolveChildren && isDue(root)) await this.list(root, token);
  }

  private async list(root: vscode.TestItem, token?: vscode.CancellationToken): Promise<void> {
    const order = this.tree.orderOf(root) as Order;
    root.busy = true;
    try {
      const { tests } = await this.server.execute(order.command, order.folder, { list: true }, { token });
      const leaves = tests.map((test) =>
        Object.assign(this.tree.leaf(order, test), { error: test.status === "failed" ? test.reason : undefined }),
      );
      this.tree.keepOnly(root, new Set(leaves));
      root.error = undefined;
    } catch (error) {
      if (!token?.isCancellationRequested) root.error = messageOf(error);
    } finally {
      root.busy = false;
    }
  }

  dispose(): void {
    this.watcher.dispose();
    this.controller.dispose();
  }
}

/** The item itself, or if part of it is hidden, the rest. */
function wanted(item: vscode.TestItem, request: vscode.TestRunRequest): vscode.TestItem[] {
  if (request.exclude?.includes(item)) return [];
  const children = childrenOf(item);
  const kept = children.flatMap((child) => wanted(child, request));
  return kept.length === children.length && kept.every((each, index) => each === children[index]) ? [item] : kept;
}

/** Tests that differ in nothing but their id share one world of ranks. */
function merged(orders: Order[]): Order[] {
  const groups = groupBy(orders, ({ folder, command, options }) =>
    JSON.stringify([folder.path, command, { ...options, id: !!options.id }]),
  );
  return [...groups.values()].map((group) => {
    const [first] = group;
    return first.options.id
      ? { ...first, options: { ...first.options, id: group.flatMap(({ options }) => options.id ?? []) } }
      : first;
  });
}

function optionsOf({ command, options }: Order): object {
  if (command === "warplens.runTests") return options;
  const settings = vscode.workspace.getConfiguration("warplens.collectives");
  const isShared = options.backend === "nccl" && settings.get("shareGpu");
  return { ranks: settings.get("ranks"), bytes: settings.get("bytes"), "share-gpu": isShared, ...options };
}
