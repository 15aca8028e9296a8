/** Find and run tests for VS Code's Testing view. */

import { setImmediate } from "node:timers/promises";

import * as vscode from "vscode";

import { groupBy } from "../groups";
import type { Panel } from "../pages/panel";
import { type FolderReport, testsPage } from "../pages/tests";
import type { Following, Server } from "../server/server";
import { messageOf } from "../text";
import { OrderRun } from "./order";
import { projectFolders } from "./projects";
import { childrenOf, type Order, Tree } from "./tree";

export class Explorer implements vscode.Disposable {
  private readonly controller = vscode.tests.createTestController("warplens", "Warplens");
  private readonly tree = new Tree(this.controller);
  private readonly commands = new Map<string, vscode.TestRunProfile>();
  /** The projects that the page of results tells of. */
  private onPage = new Set<string>();
  private readonly watcher = vscode.workspace.createFileSystemWatcher("**/warplens.toml");
  private readonly saves = vscode.workspace.onDidSaveTextDocument(({ uri }) => this.outdate(uri));

  constructor(
    private readonly server: Server,
    private readonly panel: Panel,
  ) {
    this.controller.createRunProfile(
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

  /** For a command of the palette. It gets a profile of its own, through which "Rerun Last Run" repeats just that. */
  async runCommand(title: string, orders: Order[], following: Following): Promise<void> {
    const id = JSON.stringify([title, orders]);
    const roots = orders.map((order) => this.tree.root(order));
    const again = (request: vscode.TestRunRequest, token: vscode.CancellationToken): Promise<void> =>
      this.runCommand(
        title,
        orders.filter((order) => request.include?.includes(this.tree.root(order)) ?? true),
        { token },
      );
    const tag = new vscode.TestTag(id);
    const profile =
      this.commands.get(id) ??
      this.controller.createRunProfile(title, vscode.TestRunProfileKind.Run, again, false, tag);
    this.commands.set(id, profile);
    for (const root of roots) root.tags = [...root.tags.filter((each) => each.id !== id), tag];
    // VS Code learns of a new profile only after this turn, and would forget that the run was made with it.
    await setImmediate();
    this.showPage(title, await this.run(orders, following, new vscode.TestRunRequest(roots, undefined, profile)));
  }

  private async run(orders: Order[], following: Following, request: vscode.TestRunRequest): Promise<FolderReport[]> {
    const run = this.controller.createTestRun(request);
    const stop = new vscode.CancellationTokenSource();
    for (const token of [following.token, run.token]) token?.onCancellationRequested(() => stop.cancel());
    const roots = orders.map((order) => this.tree.root(order));
    if (roots.some(({ label }) => this.onPage.has(label)))
      this.panel.outdate("tests have been run again since. The Testing view has the latest results");
    const reports: FolderReport[] = [];
    try {
      for (const each of orders.map((order) => new OrderRun(order, this.tree, run)))
        reports.push(await each.carryOut(this.server, { ...following, token: stop.token }));
      for (const { project, notes } of reports)
        for (const note of notes) run.appendOutput(`${project}: ${note}\n`.replace(/\r?\n/g, "\r\n"));
    } finally {
      run.end();
      stop.dispose();
    }
    // A folder that was only searched for tests is no project.
    for (const root of roots) if (!root.children.size) this.tree.remove(root);
    return reports;
  }

  private async runRequest(request: vscode.TestRunRequest, token: vscode.CancellationToken): Promise<void> {
    const roots = [...this.controller.items].map(([, root]) => root);
    // A project lists its tuning tests, but runs them only if they are named.
    const items = (request.include ?? roots)
      .flatMap((item) => wanted(item, request))
      .flatMap((item) => (item.parent || (item.canResolveChildren && !item.children.size) ? [item] : childrenOf(item)));
    const reports = await this.run(merged(items.flatMap((item) => this.tree.orderOf(item) ?? [])), { token }, request);
    const hasMoreToTell = ({ tests, cutShort }: FolderReport): boolean =>
      !!cutShort?.running.length || tests.some(({ measurements }) => measurements.length);
    if (reports.some(hasMoreToTell)) this.showPage("Tests", reports);
  }

  private showPage(title: string, reports: FolderReport[]): void {
    this.onPage = new Set(reports.map(({ project }) => project));
    this.panel.show(testsPage(title, reports));
  }

  /** A test may read any file of its project. */
  private outdate(saved: vscode.Uri): void {
    for (const [, root] of this.controller.items) {
      const { folder, command } = this.tree.orderOf(root) as Order;
      if (command !== "warplens.runTests" || !saved.path.startsWith(`${folder.path}/`)) continue;
      this.controller.invalidateTestResults(root);
      if (this.onPage.has(root.label))
        this.panel.outdate(`${vscode.workspace.asRelativePath(saved)} has been saved since`);
    }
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
    this.saves.dispose();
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
