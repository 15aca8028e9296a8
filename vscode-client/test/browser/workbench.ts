/**
 * A real VS Code with the .vsix installed, served by code-server and shown in Chromium.
 *
 * A scenario acts through the API, the palette and buttons, and reads what the window shows. It sends no keys and no
 * clicks at coordinates: those go astray whenever the focus or a lens moves first.
 */

import assert from "node:assert/strict";
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { type IncomingMessage, request } from "node:http";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { json } from "node:stream/consumers";
import { after, afterEach, before, beforeEach, type TestContext } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { type Browser, chromium, type FrameLocator, type Locator, type Page } from "playwright-core";
import type * as vscode from "vscode";

import { given } from "../given";

/** Only ends a scenario that has failed, so it is far above what any step takes on a busy machine. */
const PATIENCE_MS = Number(process.env.WARPLENS_PATIENCE ?? 240) * 1000;
/** How long a list that VS Code fills only as it opens is watched, before it is opened anew. */
const GLANCE = { timeout: 5000 };
const QUIET = {
  "telemetry.telemetryLevel": "off",
  "chat.disableAIFeatures": true,
  "files.autoSave": "off",
  "git.enabled": false,
  "testing.automaticallyOpenTestResults": "neverOpen",
  "remote.autoForwardPorts": false,
  "workbench.startupEditor": "none",
  "workbench.tips.enabled": false,
  "workbench.secondarySideBar.defaultVisibility": "hidden",
  "workbench.reduceMotion": "on",
  "workbench.quickOpen.closeOnFocusLost": false,
  "workbench.editor.enablePreview": false,
  "extensions.ignoreRecommendations": true,
  "security.workspace.trust.startupPrompt": "never",
  "editor.minimap.enabled": false,
  "editor.cursorBlinking": "solid",
  "editor.autoClosingBrackets": "never",
  "editor.quickSuggestions": { other: "off" },
  "editor.occurrencesHighlight": "off",
  "window.title": "${activeEditorShort}",
  "window.commandCenter": false,
  "window.autoDetectColorScheme": true,
};

export interface Options {
  files: Record<string, string>;
  settings?: object;
  env?: NodeJS.ProcessEnv;
  asksForTrust?: boolean;
  /** Runs before VS Code starts. */
  prepare?: (bench: Workbench) => void;
}

/** Wait until the check throws no more. */
export async function eventually(check: () => unknown, patience = PATIENCE_MS): Promise<void> {
  for (const deadline = Date.now() + patience; ;) {
    try {
      await check();
      return;
    } catch (error) {
      if (Date.now() > deadline) throw error;
      await sleep(100);
    }
  }
}

/** One VS Code for all the tests of a file. Each builds on the one before, so a failure ends them. */
export function workbench(options: Options): Workbench {
  const bench = new Workbench(options);
  before(() => bench.start());
  let hasFailed = false;
  beforeEach(() => {
    if (hasFailed) throw Object.assign(new Error("not tried, after the failure above"), { stack: "" });
  });
  afterEach(async (context) => {
    if (hasFailed || !(context as TestContext & { error?: unknown }).error) return;
    hasFailed = true;
    await bench.keepEvidence(context.name);
  });
  after(() => bench.stop());
  return bench;
}

export class Workbench {
  readonly scratch = mkdtempSync(join(tmpdir(), "warplens-"));
  readonly folder = join(this.scratch, "my kernels 100%");
  page!: Page;
  private readonly driver = join(this.scratch, "driver");
  private server?: ChildProcess;
  private browser?: Browser;

  constructor(private readonly options: Options) {}

  async start(): Promise<void> {
    const { files, settings, env, asksForTrust, prepare } = this.options;
    for (const [name, text] of Object.entries(files)) this.write(name, text);
    prepare?.(this);
    this.write("../data/User/settings.json", JSON.stringify({ ...QUIET, ...settings }));
    this.write("../config.yaml", "auth: none\n");
    const home = given("CODE_SERVER");
    const words = [
      join(home, "share/code-server/out/node/entry.js"),
      ...["--config", join(this.scratch, "config.yaml"), "--user-data-dir", join(this.scratch, "data")],
      ...["--extensions-dir", given("EXTENSIONS"), "--bind-addr", "127.0.0.1:0", "--ignore-last-opened"],
      ...["--disable-telemetry", "--disable-update-check", "--disable-proxy", "--disable-getting-started-override"],
      ...(asksForTrust ? [] : ["--disable-workspace-trust"]),
    ];
    // Without VSCODE_CLI, a login shell would replace our PATH.
    const own = {
      VSCODE_CLI: "1",
      EXTENSIONS_GALLERY: "{}",
      XDG_DATA_HOME: this.scratch,
      NODE_TEST_CONTEXT: undefined,
      WARPLENS_TEST_DRIVER: this.driver,
    };
    this.server = spawn(join(home, "bin/node"), words, { env: { ...process.env, ...own, ...env } });
    let said = "";
    for (const stream of [this.server.stdout, this.server.stderr])
      stream?.on("data", (data: Buffer) => (said += data.toString()));
    this.browser = await chromium.launch({
      executablePath: given("CHROMIUM"),
      timeout: PATIENCE_MS,
      args: [
        ...["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"],
        ...["--disable-gpu", "--disable-lcd-text", "--host-resolver-rules=MAP * ~NOTFOUND , EXCLUDE 127.0.0.1"],
      ],
    });
    const address = (): string | undefined => /listening on (http:\/\/127[\d.:]+)/.exec(said)?.[1];
    await eventually(() => assert.ok(address(), said));
    this.page = await this.browser.newPage({ viewport: { width: 1400, height: 800 }, colorScheme: "dark" });
    this.page.setDefaultTimeout(PATIENCE_MS);
    await this.page.goto(`${String(address())}/?folder=${encodeURIComponent(this.folder)}`);
    await this.page.locator(".explorer-item").first().waitFor();
    await eventually(() => this.api(() => true));
  }

  /** As "Developer: Reload Window" does. */
  async reload(): Promise<void> {
    const before = await this.api(() => process.pid);
    await Promise.all([
      this.page.waitForEvent("load"),
      this.api((code) => void code.commands.executeCommand("workbench.action.reloadWindow")),
    ]);
    await eventually(async () => assert.notEqual(await this.api(() => process.pid), before));
  }

  async stop(): Promise<void> {
    await this.browser?.close();
    if (this.server?.kill()) await once(this.server, "exit");
    for (const stream of this.server?.stdio ?? []) stream?.destroy();
    rmSync(this.scratch, { recursive: true, force: true, maxRetries: 5 });
  }

  write(name: string, text: string, mode?: number): void {
    const path = join(this.folder, name);
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, text, { mode });
  }

  /** What the extension wrote to its output channel. */
  log(): string {
    const logs = join(this.scratch, "data", "logs");
    const names = readdirSync(logs, { recursive: true, encoding: "utf8" }).filter((name) =>
      name.endsWith("Warplens.log"),
    );
    return names.map((name) => readFileSync(join(logs, name), "utf8")).join("");
  }

  /** Run a function in the extension host. It sees nothing but its arguments, which like its result travel as JSON. */
  async api<A extends unknown[], T>(work: (code: typeof vscode, ...values: A) => T, ...values: A): Promise<Awaited<T>> {
    const call = request({
      socketPath: this.driver,
      method: "POST",
      agent: false,
      signal: AbortSignal.timeout(PATIENCE_MS),
    });
    call.end(`(code) => (${work.toString()})(code, ...${JSON.stringify(values)})`);
    const [response] = (await once(call, "response")) as [IncomingMessage];
    const { value, error } = (await json(response)) as { value: Awaited<T>; error?: string };
    if (error !== undefined) throw new Error(error);
    return value;
  }

  /** Run a command by its id, to its end. */
  async execute(id: string, ...values: unknown[]): Promise<void> {
    await this.api((code, name, all) => code.commands.executeCommand(name, ...all).then(() => true), id, values);
  }

  /** Start a command from the palette, by its whole title, once the palette has it. */
  async command(title: string): Promise<void> {
    // One that the keyboard opened stays, and may cover what the command shows.
    await this.execute("editor.action.hideHover");
    await eventually(async () => {
      await this.execute("workbench.action.closeQuickOpen");
      await this.execute("workbench.action.quickOpen", `>${title}`);
      await this.choice(title).waitFor(GLANCE);
    });
    await this.choice(title).click();
  }

  /** In the first group of editors. */
  async open(name: string): Promise<void> {
    await this.api(
      (code, file) =>
        code.window.showTextDocument(code.Uri.file(file), { viewColumn: code.ViewColumn.One }).then(() => true),
      join(this.folder, name),
    );
  }

  /** Change a setting of the workspace. */
  async set(key: string, value: unknown): Promise<void> {
    await this.api((code, name, to) => code.workspace.getConfiguration().update(name, to, false), key, value);
  }

  choice(label: string): Locator {
    return this.page
      .locator(".quick-input-list .monaco-list-row")
      .filter({ has: this.page.locator(".label-name").getByText(label, { exact: true }) })
      .first();
  }

  /** The editor of the file whose path ends in this. That of a side view ends in `.cu.ptx` or `.cu.cuda-sass`. */
  editor(name: string): Locator {
    return this.page.locator(`.editor-instance > .monaco-editor:is([data-uri$="${name}"], [data-uri*="${name}?"])`);
  }

  lens(name: string, text: string | RegExp): Locator {
    return this.editor(name).locator(".codelens-decoration > *").filter({ hasText: text }).first();
  }

  /** Start a lens's command. A click could miss, since lenses are drawn anew at each change, and scroll. */
  async follow(name: string, text: string): Promise<void> {
    await this.lens(name, text).waitFor();
    await eventually(() =>
      this.api(
        async (code, wanted) => {
          const editor = code.window.visibleTextEditors.find(({ document }) => document.uri.path.endsWith(wanted.name));
          const all = await code.commands.executeCommand<vscode.CodeLens[]>(
            "vscode.executeCodeLensProvider",
            editor?.document.uri,
          );
          const found = all.find(({ command }) => command?.title.includes(wanted.text))?.command;
          if (!found) throw new Error(`no lens of ${wanted.name} says '${wanted.text}'`);
          void code.commands.executeCommand(found.command, ...((found.arguments ?? []) as unknown[]));
        },
        { name, text },
      ),
    );
  }

  line(editor: Locator, text: string): Locator {
    return editor.locator(".view-line").filter({ hasText: text }).first();
  }

  /** The middle of some text of a line, on the page. */
  async point(line: Locator, text: string): Promise<{ x: number; y: number }> {
    return line.evaluate((element, wanted) => {
      let offset = element.textContent.replaceAll("\u00a0", " ").indexOf(wanted) + Math.floor(wanted.length / 2);
      const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
      while (walker.nextNode() && offset >= (walker.currentNode as Text).length)
        offset -= (walker.currentNode as Text).length;
      const range = document.createRange();
      range.setStart(walker.currentNode, offset);
      const { x, y, height } = range.getBoundingClientRect();
      return { x: x + 1, y: y + height / 2 };
    }, text);
  }

  /** Focus an editor that is on show, and put the cursor in the middle of some text, once it has that. */
  async moveTo(name: string, text: string): Promise<void> {
    const middle = Math.floor(text.length / 2);
    await this.select(name, text, middle, middle);
  }

  /** Type over some text. */
  async replace(name: string, text: string, by: string): Promise<void> {
    await this.select(name, text, 0, text.length);
    await this.type(by);
  }

  private async select(name: string, text: string, from: number, to: number): Promise<void> {
    await eventually(() =>
      this.api(
        async (code, wanted) => {
          const editor = code.window.visibleTextEditors.find(({ document }) => document.uri.path.endsWith(wanted.name));
          const offset = editor?.document.getText().indexOf(wanted.text) ?? -1;
          if (!editor || offset < 0) throw new Error(`no editor of ${wanted.name} shows '${wanted.text}'`);
          const { document, viewColumn } = editor;
          const active = await code.window.showTextDocument(document, { viewColumn });
          active.selection = new code.Selection(
            document.positionAt(offset + wanted.from),
            document.positionAt(offset + wanted.to),
          );
          active.revealRange(active.selection);
        },
        { name, text, from, to },
      ),
    );
  }

  /** At the cursor of the active editor. */
  async type(text: string): Promise<void> {
    const isDone = await this.api((code, typed) => {
      const editor = code.window.activeTextEditor;
      return editor?.edit((edit) => edit.replace(editor.selection, typed));
    }, text);
    assert.ok(isDone, "no editor took the text");
  }

  /** What Ctrl+S does. */
  async save(): Promise<void> {
    await this.execute("workbench.action.files.save");
  }

  /** Moves the cursor there. */
  async hover(name: string, text: string, expected: RegExp): Promise<Locator> {
    const hover = this.page.locator(".monaco-hover:not(.hidden)").filter({ hasText: expected }).first();
    await eventually(async () => {
      await this.moveTo(name, text);
      await this.execute("editor.action.hideHover");
      await this.execute("editor.action.showHover", { focus: "noAutoFocus" });
      await hover.waitFor(GLANCE);
    });
    return hover;
  }

  /** Open the list of quick fixes at some text, once it has this one, and give its row. */
  async quickFix(name: string, text: string, title: string): Promise<Locator> {
    const row = this.page.locator(".action-widget .monaco-list-row").filter({ hasText: title }).first();
    await eventually(async () => {
      await this.execute("hideCodeActionWidget");
      await this.moveTo(name, text);
      await this.execute("editor.action.quickFix");
      await row.waitFor(GLANCE);
    });
    return row;
  }

  /** What Problems holds, each as "file:line message". */
  async problems(): Promise<string[]> {
    return this.api((code) =>
      code.languages
        .getDiagnostics()
        .flatMap(([uri, all]) =>
          all.map((each) => `${code.workspace.asRelativePath(uri)}:${each.range.start.line + 1} ${each.message}`),
        ),
    );
  }

  /** The text of the lines that have the background of linked lines, from the top. */
  async linked(editor: Locator): Promise<string[]> {
    return editor.evaluate((element) => {
      const top = (each: Element): number => each.getBoundingClientRect().top;
      const marks = [...element.querySelectorAll(".view-overlays [class*=TextEditorDecorationType]")].map(top);
      const lines = [...element.querySelectorAll(".view-line")].filter((line) => marks.includes(top(line)));
      return lines.sort((a, b) => top(a) - top(b)).map((line) => line.textContent.replace(/\s+/g, " ").trim());
    });
  }

  /** Wait until the status bar item says this after "Warplens: ". A string must be all of it. */
  async status(text: string | RegExp): Promise<void> {
    const item = this.page.locator('[id="warplens.warplens.status"]');
    await eventually(async () => {
      const said = (await item.allInnerTexts())
        .join("")
        .replace(/^.*Warplens: /s, "")
        .trim();
      if (typeof text === "string") assert.equal(said, text);
      else assert.match(said, text);
    });
  }

  /** Wait for a notification, in their list: a toast goes away by itself. The list stays open. */
  async notice(text: string | RegExp): Promise<Locator> {
    const notice = this.page
      .locator(".notifications-center.visible .notification-list-item")
      .filter({ hasText: text })
      .first();
    await eventually(async () => {
      await this.execute("notifications.showList");
      await notice.waitFor(GLANCE);
    });
    return notice;
  }

  /** Press a button of a notification. */
  async answer(text: string | RegExp, button: string): Promise<void> {
    await (await this.notice(text)).getByRole("button", { name: button, exact: true }).click();
    await this.execute("notifications.hideList");
  }

  get webview(): FrameLocator {
    return this.page.frameLocator("iframe.webview.ready:visible").frameLocator("#active-frame");
  }

  async closeEditors(): Promise<void> {
    await this.execute("workbench.action.closeAllEditors");
    await eventually(async () => assert.equal(await this.page.locator(".tabs-container .tab").count(), 0));
  }

  /** With WARPLENS_SCREENSHOTS set to a folder, keep a picture in a dark and in a light theme. */
  async screenshots(name: string, arrange?: () => Promise<unknown>): Promise<void> {
    const folder = process.env.WARPLENS_SCREENSHOTS;
    if (!folder) return;
    for (const colorScheme of ["light", "dark"] as const) {
      await this.page.emulateMedia({ colorScheme });
      await sleep(2000);
      await arrange?.();
      await sleep(500);
      await this.page.screenshot({ path: join(folder, `${name}-${colorScheme}.png`) });
    }
  }

  async keepEvidence(test: string): Promise<void> {
    const path = join(given("EVIDENCE"), `${test.replace(/\W+/g, "-")}.png`);
    await this.page.screenshot({ path });
    console.log(`The window is in ${path}. The log:\n${this.log().slice(-2000)}`);
  }
}
