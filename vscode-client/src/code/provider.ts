/** Generated code as read-only documents that follow the server's analyses. */

import { isDeepStrictEqual } from "node:util";

import * as vscode from "vscode";

import type { KernelCode } from "../protocol";
import type { Server } from "../server/server";
import { messageOf, withoutIcons } from "../text";
import { type Address, addressOf, SCHEME } from "./address";
import { ReadOnlyFiles } from "./files";
import { Listing, sideOf, titleOf } from "./listing";

const TYPING_PAUSE_MS = 150;

export class CodeProvider implements vscode.CodeLensProvider {
  private readonly listings = new Map<string, Listing>();
  private readonly latest = new WeakMap<Listing, Promise<unknown>>();
  private readonly pauses = new Map<string, NodeJS.Timeout>();
  private readonly files = new ReadOnlyFiles((uri) => this.textOf(addressOf(uri) as Address));
  private readonly redrawn = new vscode.EventEmitter<void>();
  readonly onDidChangeCodeLenses = this.redrawn.event;

  constructor(
    private readonly server: Server,
    /** Keeps each view's choice through a reload of the window. */
    private readonly wishes: vscode.Memento,
  ) {}

  register(): vscode.Disposable {
    return vscode.Disposable.from(
      vscode.workspace.registerFileSystemProvider(SCHEME, this.files, { isCaseSensitive: true, isReadonly: true }),
      vscode.languages.registerCodeLensProvider({ scheme: SCHEME }, this),
      this.server.onStatus(({ uri, state, early }) => {
        if (state !== "compiling" || early) this.refreshAll(vscode.Uri.parse(uri).toString());
      }),
      vscode.workspace.onDidChangeTextDocument(({ document }) => {
        const source = document.uri.toString();
        if (!this.viewsOf(source).length) return;
        clearTimeout(this.pauses.get(source));
        this.pauses.set(
          source,
          setTimeout(() => this.refreshAll(source), TYPING_PAUSE_MS),
        );
      }),
      vscode.workspace.onDidCloseTextDocument(({ uri }) => {
        const { source } = addressOf(uri) ?? { source: uri.toString() };
        for (const key of [false, true].map((sass) => keyOf({ source, sass }))) {
          if (!this.viewsOf(source).length) {
            this.listings.delete(key);
            void this.wishes.update(key, undefined);
          } else if (uri.scheme !== SCHEME) this.listings.get(key)?.update(null);
        }
        if (this.viewsOf(source).length) this.redraw(source);
      }),
    );
  }

  listing(address: Address): Listing {
    const listing = this.listings.get(keyOf(address)) ?? new Listing(this.wishes.get(keyOf(address)));
    this.listings.set(keyOf(address), listing);
    return listing;
  }

  /** Opens the source if it was closed, with no editor for it. */
  async load(address: Address): Promise<Listing> {
    const source = vscode.Uri.parse(address.source);
    try {
      if (source.scheme === "file") await vscode.workspace.openTextDocument(source);
    } catch {
      this.listing(address).fail("its source can't be opened");
      return this.listing(address);
    }
    return this.refresh(address);
  }

  private async refresh(address: Address): Promise<Listing> {
    const listing = this.listing(address);
    const request = this.server.code(vscode.Uri.parse(address.source), address.sass, listing.shown?.id);
    this.latest.set(listing, request);
    try {
      const code = await request;
      if (this.latest.get(listing) === request || !listing.shown) listing.update(code);
    } catch (error) {
      listing.fail(messageOf(error));
    }
    this.redraw(address.source);
    return listing;
  }

  redraw(source: string): void {
    for (const [uri] of this.viewsOf(source)) this.files.touch(uri);
    for (const key of [false, true].map((sass) => keyOf({ source, sass }))) {
      const wish = this.listings.get(key)?.wish;
      if (wish && !isDeepStrictEqual(wish, this.wishes.get(key))) void this.wishes.update(key, wish);
    }
    this.redrawn.fire();
  }

  private async textOf(address: Address): Promise<string> {
    // A tab that VS Code restored has nothing behind it yet.
    if (!this.listing(address).shown && !this.latest.has(this.listing(address))) await this.load(address);
    const listing = this.listing(address);
    if (!address.diff) return listing.text;
    const changes = await this.server.changes(vscode.Uri.parse(address.source), address.diff.id, address.sass);
    return changes ? sideOf(changes, address.diff.isBefore) : "// This kernel is gone, or its file is closed.";
  }

  provideCodeLenses({ uri }: vscode.TextDocument): vscode.CodeLens[] {
    const address = addressOf(uri) as Address;
    const { shown, warning } = this.listing(address);
    if (address.diff) return [];
    const lens = (title: string, command = "", tooltip?: string): vscode.CodeLens =>
      new vscode.CodeLens(new vscode.Range(0, 0, 0, 0), { title, command, tooltip, arguments: [uri] });
    const language = lens(
      `${address.sass ? "SASS" : "PTX"}\u00a0$(arrow-swap)`,
      "warplens.switchCode",
      `Show ${address.sass ? "PTX" : "SASS"}`,
    );
    if (!shown) return [language];
    return [
      ...(warning ? [lens(`$(warning)\u00a0${withoutIcons(warning)}`)] : []),
      lens(
        `${withoutIcons(titleOf(shown))}\u00a0$(chevron-down)`,
        "warplens.chooseCode",
        "Choose the kernel, instance and target",
      ),
      language,
      ...(shown.resources ? [lens(resourcesOf(shown))] : []),
      ...(!shown.changed
        ? []
        : [lens("$(diff)\u00a0changed", "warplens.diffCode", "Show the changes since the last save")]),
    ];
  }

  private viewsOf(source: string): [vscode.Uri, Address][] {
    return vscode.workspace.textDocuments.flatMap(({ uri, isClosed }) => {
      const address = addressOf(uri);
      return address?.source === source && !isClosed ? [[uri, address]] : [];
    });
  }

  private refreshAll(source: string): void {
    for (const sass of new Set(this.viewsOf(source).map(([, address]) => address.sass)))
      void this.refresh({ source, sass });
  }
}

function keyOf({ source, sass }: Address): string {
  return `${sass ? "sass" : "ptx"} ${source}`;
}

export function resourcesOf({ resources }: KernelCode): string {
  if (!resources) return "";
  const sizes = (["spills", "stack", "smem"] as const)
    .filter((name) => resources[name])
    .map((name) => `${resources[name]} B ${name}`);
  return [`${resources.regs} regs`, ...sizes].join(", ");
}
