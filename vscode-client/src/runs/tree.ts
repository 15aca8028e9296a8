/** The items of the Testing view: project, suite, test, number of ranks. */

import { basename, resolve } from "node:path";

import * as vscode from "vscode";

import type { TestResult } from "../protocol";
import { counted, withoutIcons } from "../text";
import { whereOf } from "./wording";

/** One command of the server. */
export interface Order {
  folder: vscode.Uri;
  command: "warplens.runTests" | "warplens.runCollectives";
  options: { paths?: string[]; id?: string[]; kind?: string; ranks?: number[]; backend?: string; op?: string[] };
}

export class Tree {
  private readonly orders = new WeakMap<vscode.TestItem, Order>();
  /** For each suite, the first test of each name. */
  private readonly firsts = new WeakMap<vscode.TestItem, Map<string, TestResult>>();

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
    this.tellApart(suite, item, test);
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

  /** The known tests that an order will run, if they still exist. */
  covered(order: Order): vscode.TestItem[] {
    const root = this.root(order);
    const fits = (leaf: vscode.TestItem): boolean => {
      const own: Record<string, unknown> = this.orderOf(leaf)?.options ?? {};
      const asked = Object.entries(order.options);
      // A project lists the tests of its TUNE kernels, but runs them only if they are named.
      if (!asked.length) return own.kind !== "tuning";
      return asked.every(([key, wanted]) => [own[key]].flat().every((each) => [wanted].flat().includes(each as never)));
    };
    return childrenOf(root).flatMap(leavesOf).filter(fits);
  }

  /** What stood for this test's file or suite while that did not load. */
  standIns(order: Order, test: TestResult): vscode.TestItem[] {
    const suite = this.root(order).children.get(idOf(test.suite));
    return [test.suite, test.id.split("::")[0] ?? ""]
      .filter((id) => id !== test.id)
      .map((id) => suite?.children.get(idOf(id)))
      .flatMap((item) => (test.ranks === null ? item : item?.children.get(idOf(String(test.ranks)))) ?? []);
  }

  /** With the parents that it leaves empty. A project stays, as it can be listed again. */
  remove(item: vscode.TestItem): void {
    const { parent } = item;
    if (item.canResolveChildren) return;
    (parent?.children ?? this.controller.items).delete(item.id);
    if (parent && !parent.children.size) this.remove(parent);
  }

  /** In the label, since a description would take the name's place for screen readers. */
  private tellApart(suite: vscode.TestItem, item: vscode.TestItem, test: TestResult): void {
    const firsts = this.firsts.get(suite) ?? new Map<string, TestResult>();
    this.firsts.set(suite, firsts);
    const first = firsts.get(test.name);
    const namesake = first && suite.children.get(idOf(first.id));
    if (!namesake) firsts.set(test.name, test);
    else if (namesake !== item) {
      namesake.label = withoutIcons(`${first.name} in ${whereOf(first)}`);
      item.label = withoutIcons(`${test.name} in ${whereOf(test)}`);
    }
  }

  private child(
    siblings: vscode.TestItemCollection,
    name: string,
    label: string,
    order: Order,
    uri?: vscode.Uri,
  ): vscode.TestItem {
    const id = idOf(name);
    let item = siblings.get(id);
    if (!item) {
      item = this.controller.createTestItem(id, withoutIcons(label), uri);
      this.orders.set(item, order);
      siblings.add(item);
    }
    return item;
  }
}

/** VS Code refuses an id with a NUL in it. */
function idOf(name: string): string {
  return JSON.stringify(name);
}

export function childrenOf(item: vscode.TestItem): vscode.TestItem[] {
  return [...item.children].map(([, child]) => child);
}

export function leavesOf(item: vscode.TestItem): vscode.TestItem[] {
  return item.children.size ? childrenOf(item).flatMap(leavesOf) : [item];
}
