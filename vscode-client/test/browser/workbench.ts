/** A real VS Code with the .vsix installed, served by code-server and driven through Chromium. */

import assert from "node:assert/strict";
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { after, afterEach, before, beforeEach, type TestContext } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { type Browser, chromium, type FrameLocator, type Locator, type Page } from "playwright-core";

import { given } from "../given";

const PATIENCE_MS = 60_000;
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

/** Retry until the check throws no more. */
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
    if (hasFailed) throw new Error("not tried, after the failure above");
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
    };
    this.server = spawn(join(home, "bin/node"), words, { env: { ...process.env, ...own, ...env } });
    let said = "";
    for (const stream of [this.server.stdout, this.server.stderr])
      stream?.on("data", (data: Buffer) => (said += data.toString()));
    this.browser = await chromium.launch({
      executablePath: given("CHROMIUM"),
      args: [
        ...["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"],
        ...["--disable-gpu", "--disable-lcd-text", "--host-resolver-rules=MAP * ~NOTFOUND , EXCLUDE 127.0.0.1"],
      ],
    });
    const address = (): string | undefined => /listening on (http:\/\/127[\d.:]+)/.exec(said)?.[1];
    await eventually(() => assert.ok(address(), said));
    this.page = await this.browser.newPage({ viewport: { width: 1400, height: 800 }, colorScheme: "dark" });
    this.page.setDefaultTimeout(PATIENCE_MS);
    this.page.setDefaultNavigationTimeout(3 * PATIENCE_MS);
    await this.page.goto(`${String(address())}/?folder=${encodeURIComponent(this.folder)}`);
    await this.page
      .locator(".explorer-item")
      .first()
      .waitFor({ timeout: 3 * PATIENCE_MS });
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

  /** Run a command of the palette, by its whole title. */
  async command(title: string): Promise<void> {
    await this.quickOpen(`>${title}`, title);
  }

  async open(name: string): Promise<void> {
    await this.quickOpen(name, name);
    await this.page.locator(`.editor-group-container.active .monaco-editor.focused[data-uri$="${name}"]`).waitFor();
  }

  /** The list fills late at times, as when the extension has only just been activated. */
  private async quickOpen(typed: string, label: string): Promise<void> {
    const input = this.page.locator(".quick-input-box input");
    await eventually(async () => {
      await this.page.keyboard.press("Escape");
      await this.page.locator(".titlebar-container").click({ position: { x: 300, y: 10 } });
      await this.page.keyboard.press("F1");
      await input.fill(typed, { timeout: 5000 });
      await this.choice(label).waitFor({ timeout: 5000 });
    });
    await this.choice(label).click();
  }

  choice(label: string): Locator {
    return this.page
      .locator(".quick-input-list .monaco-list-row")
      .filter({ has: this.page.locator(".label-name").getByText(label, { exact: true }) })
      .first();
  }

  /** The editor of the file whose URI has this in it. */
  editor(name: string): Locator {
    return this.page.locator(`.editor-instance > .monaco-editor[data-uri*="${name}"]`);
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

  /** A lens that comes or goes moves the lines, so this waits until they stand still. */
  async click(editor: Locator, text: string, clickCount = 1): Promise<void> {
    const where = (): Promise<{ x: number; y: number }> => this.point(this.line(editor, text), text);
    let point = await where();
    await eventually(async () => {
      const earlier = point;
      await sleep(400);
      point = await where();
      assert.deepEqual(point, earlier);
    });
    await this.page.mouse.click(point.x, point.y, { clickCount });
  }

  /** Right after a click into another group, VS Code can drop the key. */
  async save(): Promise<void> {
    await eventually(async () => {
      await sleep(400);
      await this.page.keyboard.press("Control+s");
      await this.page.locator(".editor-group-container.active .tab.active:not(.dirty)").waitFor({ timeout: 3000 });
    });
  }

  async hover(editor: Locator, text: string, expected: RegExp): Promise<Locator> {
    const hover = this.page.locator(".monaco-hover:not(.hidden)").filter({ hasText: expected }).first();
    await eventually(async () => {
      await this.page.mouse.move(0, 400);
      const { x, y } = await this.point(this.line(editor, text), text);
      await this.page.mouse.move(x, y, { steps: 3 });
      await hover.waitFor({ timeout: 4000 });
    });
    return hover;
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

  async status(text: string): Promise<void> {
    await this.page
      .locator(".statusbar-item")
      .filter({ hasText: `Warplens: ${text}` })
      .waitFor();
  }

  toast(text: string | RegExp): Locator {
    return this.page.locator(".notification-toast").filter({ hasText: text });
  }

  get webview(): FrameLocator {
    return this.page.frameLocator("iframe.webview.ready:visible").frameLocator("#active-frame");
  }

  async closeEditors(): Promise<void> {
    await this.command("View: Close All Editors");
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
