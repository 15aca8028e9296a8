/** The items of the Testing view: project, suite, test, number of ranks. */

import { basename, resolve } from "node:path";

import * as vscode from "vscode";

import type { TestResult } from "../protocol";
import { counted, withoutIcons } from "../text";

/** One command of the server. */
export interface Order {
  folder: vscode.Uri;
  command: "warplens.runTests" | "warplens.runCollectives";
  options: { paths?: string[]; id?: string[]; kind?: string; ranks?: number[]; backend?: string; op?: string[] };
}

export class Tree {
  private readonly orders = new WeakMap<vscode.TestItem, Order>();

  constructor(private readonly controller: vscode.TestController) {}

  /** What runs this item again. */
  orderOf(item: vscode.TestItem): Order | undefined {
    return this.orders.get(item);
  }

  root({ folder, command }: Order): vscode.TestItem {
    const isMachine = command === "warplens.runCollectives";
    const label = isMachine ? "This machine's collectives" : vscode.workspace.asRelativePath(folder);
    const id = isMachine ? "machine" : folder.toString();
    return this.child(this.controller.items, id, label === folder.fsPath ? basename(label) : label, {
      folder,
      command,
      options: {},
    });
  }

  /** The item of one result, made if it is new. */
  leaf(order: Order, test: TestResult): vscode.TestItem {
    const isMachine = order.command === "warplens.runCollectives";
    const ofSuite = isMachine ? { backend: test.suite } : { paths: [test.suite], kind: test.kind };
    const ofTest = {
      ...ofSuite,
      ...(isMachine ? (test.id === test.suite ? {} : { op: [test.name.replace(/\[.*/, "")] }) : { id: [test.id] }),
    };
    const place =
      test.path === null
        ? undefined
        : { uri: vscode.Uri.file(resolve(order.folder.fsPath, test.path)), line: test.line };
    const suite = this.child(this.root(order).children, test.suite, test.suite, { ...order, options: ofSuite });
    const item = this.child(suite.children, test.id, test.name, { ...order, options: ofTest }, place?.uri);
    // The line of a failure is where it failed, not where the test begins.
    if (place?.line && (test.status === "listed" || !item.range))
      item.range = new vscode.Range(place.line - 1, 0, place.line - 1, 0);
    if (test.ranks === null) return item;
    const leaf = this.child(
      item.children,
      String(test.ranks),
      counted(test.ranks, "rank"),
      { ...order, options: { ...ofTest, ranks: [test.ranks] } },
      item.uri,
    );
    leaf.sortText = String(test.ranks).padStart(9, "0");
    return leaf;
  }

  /** Drop what is under `item` and no longer exists. Returns whether anything is left. */
  keepOnly(item: vscode.TestItem, leaves: ReadonlySet<vscode.TestItem>): boolean {
    for (const [id, child] of [...item.children]) if (!this.keepOnly(child, leaves)) item.children.delete(id);
    return leaves.has(item) || item.children.size > 0;
  }

  /** After whole suites ran: what they didn't report is gone, such as the fault of a suite that now starts. */
  keepOnlyInSuites(order: Order, leaves: ReadonlySet<vscode.TestItem>): void {
    for (const suite of childrenOf(this.root(order))) {
      if (leavesOf(suite).some((leaf) => leaves.has(leaf))) this.keepOnly(suite, leaves);
    }
  }

  private child(
    siblings: vscode.TestItemCollection,
    name: string,
    label: string,
    order: Order,
    uri?: vscode.Uri,
  ): vscode.TestItem {
    // VS Code refuses an id with a NUL in it.
    const id = JSON.stringify(name);
    let item = siblings.get(id);
    if (!item) {
      item = this.controller.createTestItem(id, withoutIcons(label), uri);
      this.orders.set(item, order);
      siblings.add(item);
    }
    return item;
  }
}

export function childrenOf(item: vscode.TestItem): vscode.TestItem[] {
  return [...item.children].map(([, child]) => child);
}

export function leavesOf(item: vscode.TestItem): vscode.TestItem[] {
  return item.children.size ? childrenOf(item).flatMap(leavesOf) : [item];
}
