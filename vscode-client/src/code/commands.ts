/** The commands of the side view. Each takes what a lens or a title button gives it, or else the active editor. */

import * as vscode from "vscode";

import type { Server } from "../server/server";
import { withoutIcons, withoutLinks } from "../text";
import { type Address, addressOf, uriOf } from "./address";
import { type Listing, titleOf, type Wish } from "./listing";
import { type CodeProvider, resourcesOf } from "./provider";

export type Subject = vscode.Uri | { uri: string; kernel?: string; arch?: string; variant?: string } | undefined;

const ICONS: Record<string, string> = { passed: "pass", failed: "error" };

export class CodeCommands {
  constructor(
    private readonly server: Server,
    private readonly provider: CodeProvider,
  ) {}

  async open(subject: Subject, sass: boolean): Promise<void> {
    const [address, wish] = this.read(subject);
    await this.show({ source: address.source, sass }, wish);
  }

  async switchLanguage(subject: Subject): Promise<void> {
    await this.open(subject, !this.read(subject)[0].sass);
  }

  async choose(subject: Subject): Promise<void> {
    const [address, wish] = this.read(subject);
    const listing = await this.load(address, wish);
    if (!listing.shown) return this.show(address, wish);
    const items = listing.kernels.map((each) => ({
      label: withoutIcons(each.kernel),
      description: [each.build, resourcesOf(each), each === listing.shown ? "shown" : ""].filter(Boolean).join(" · "),
      iconPath: new vscode.ThemeIcon(ICONS[each.status] ?? "circle-large-outline"),
      id: each.id,
    }));
    const picked = await vscode.window.showQuickPick(items, {
      placeHolder: "Kernel, instance and target",
      matchOnDescription: true,
    });
    if (picked) await this.show(address, { id: picked.id });
  }

  async diff(subject: Subject): Promise<void> {
    const [address, wish] = this.read(subject);
    const { shown, warning } = await this.load(address, wish);
    if (!shown) throw new Error(warning ?? "this file has no kernel with code to compare");
    const name = titleOf(shown);
    if (!shown.changed) {
      void vscode.window.showInformationMessage(withoutLinks(`The last save did not change ${name}.`));
      return;
    }
    const side = (isBefore: boolean): vscode.Uri => uriOf({ ...address, diff: { id: shown.id, isBefore } });
    // With preserveFocus, VS Code would leave the cursor in the source but send Save to the diff.
    const options = { viewColumn: columnFor(address) };
    await vscode.commands.executeCommand(
      "vscode.diff",
      side(true),
      side(false),
      `${name}: before ↔ after the last save`,
      options,
    );
  }

  private async load(address: Address, wish: Wish): Promise<Listing> {
    await this.server.ready();
    const listing = await vscode.window.withProgress(
      { location: vscode.ProgressLocation.Window, title: "Warplens" },
      () => this.provider.load(address),
    );
    if (listing.choose(wish)) this.provider.redraw(address.source);
    return listing;
  }

  private async show(address: Address, wish: Wish): Promise<void> {
    await this.load(address, wish);
    await vscode.window.showTextDocument(uriOf(address), {
      viewColumn: columnFor(address),
      preserveFocus: true,
      preview: false,
    });
  }

  private read(subject: Subject): [Address, Wish] {
    const editor = vscode.window.activeTextEditor;
    const lens = subject instanceof vscode.Uri ? undefined : subject;
    const uri = subject instanceof vscode.Uri ? subject : lens ? vscode.Uri.parse(lens.uri) : editor?.document.uri;
    if (!uri) throw new Error("open a CUDA file first");
    const source = addressOf(uri)?.source ?? uri.toString();
    const view = addressOf(uri) ?? addressOf(viewOf(source)?.document.uri ?? uri);
    const shown = view && this.provider.listing(view).shown;
    const line = editor?.document.uri.toString() === source && !view ? editor.selection.active.line : undefined;
    const wish = lens
      ? { kernel: lens.kernel, arch: lens.arch, variant: lens.variant }
      : { id: view?.diff?.id ?? shown?.id, line };
    return [{ source, sass: view?.sass ?? false }, wish];
  }
}

function viewOf(source: string): vscode.TextEditor | undefined {
  return vscode.window.visibleTextEditors.find(({ document }) => addressOf(document.uri)?.source === source);
}

/** Where generated code stands already, if that doesn't cover the source. */
function columnFor({ source }: Address): vscode.ViewColumn {
  const showsCode = ({ activeTab }: vscode.TabGroup): boolean => {
    const input = activeTab?.input;
    const uri =
      input instanceof vscode.TabInputText
        ? input.uri
        : input instanceof vscode.TabInputTextDiff
          ? input.modified
          : undefined;
    return !!uri && addressOf(uri)?.source === source;
  };
  return vscode.window.tabGroups.all.find(showsCode)?.viewColumn ?? vscode.ViewColumn.Beside;
}
