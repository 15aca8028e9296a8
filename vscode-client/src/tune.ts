/** The commands that tune a kernel, or plan to. */

import { posix } from "node:path";

import * as vscode from "vscode";

import type { Panel } from "./pages/panel";
import { tuningPage } from "./pages/tuning";
import { withProgress } from "./progress";
import type { Server } from "./server/server";
import { counted, messageOf, withoutIcons } from "./text";
import { mayRun } from "./trust";

export interface Tunable {
  uri: string;
  kernel?: string;
}

const DEVICES = ["h100", "h200", "b200", "a100", "l40s", "l4", "t4", "rtx5090", "rtx4090", "rtx3090"];
/** A space of up to so many configurations is tried whole, unasked. */
const SMALL_SPACE = 150;
const TRIALS = [50, 500];

interface Search {
  trials?: number;
  budget?: string;
}

export class TuneCommands {
  constructor(
    private readonly server: Server,
    private readonly panel: Panel,
  ) {}

  async tune(given?: Tunable): Promise<void> {
    const subject = (await mayRun("Tuning")) && (given ?? (await chooseKernel()));
    const search = subject && (await this.chooseSearch(subject, ["1m", "10m"]));
    if (!subject || !search) return;
    try {
      await this.run("Tuning", subject, search);
    } catch (error) {
      if (!messageOf(error).includes("--plan")) throw error;
      await this.planFor(
        subject,
        search.budget ? { trials: TRIALS[0] } : search,
        "No GPU can be used here. Plan for one, to see what would be timed and what is rejected",
      );
    }
  }

  async plan(): Promise<void> {
    const subject = await chooseKernel();
    const search = subject && (await this.chooseSearch(subject, []));
    if (subject && search) await this.planFor(subject, search, "The GPU to plan for");
  }

  /** Counting compiles nothing. What keeps it from counting, the run itself will report. */
  private async chooseSearch({ uri, kernel }: Tunable, budgets: string[]): Promise<Search | undefined> {
    await this.server.ready();
    const rows = await this.server
      .execute("warplens.tune", vscode.Uri.parse(uri), { kernel, plan: true, count: true }, {})
      .then(
        (report) => report.rows,
        () => [],
      );
    const size = Math.max(0, ...rows.map(({ space }) => space?.configurations ?? 0));
    if (size <= SMALL_SPACE) return {};
    const items = [
      ...budgets.map((budget) => ({ label: `Search for ${counted(parseInt(budget), "minute")}`, search: { budget } })),
      ...TRIALS.filter((trials) => trials < size).map((trials) => ({ label: `Try ${trials}`, search: { trials } })),
      { label: `Try all ${size}`, search: {} },
    ];
    const placeHolder = `The space has ${size} configurations`;
    return (await vscode.window.showQuickPick(items, { placeHolder, ignoreFocusOut: true }))?.search;
  }

  private async planFor(subject: Tunable, search: Search, placeHolder: string): Promise<void> {
    const another = "Another…";
    const picked = await vscode.window.showQuickPick([...DEVICES, another], { placeHolder, ignoreFocusOut: true });
    const device =
      picked === another
        ? await vscode.window.showInputBox({ prompt: "The name of the GPU, such as a10 or gh200" })
        : picked;
    if (device) await this.run("Tuning plan for", subject, { ...search, plan: true, device });
  }

  private async run(doing: string, { uri, kernel }: Tunable, options: object): Promise<void> {
    const file = vscode.Uri.parse(uri);
    const title = `${doing} ${kernel ?? posix.basename(file.path)}`;
    const given = {
      ...options,
      kernel,
      "include-library": vscode.workspace.getConfiguration("warplens.tune").get("includeLibrary"),
    };
    const report = await withProgress(title, (following) =>
      this.server.execute("warplens.tune", file, given, following),
    );
    const folder = vscode.workspace.getWorkspaceFolder(file)?.uri ?? vscode.Uri.joinPath(file, "..");
    if (report) this.panel.show(tuningPage(title, report, folder.fsPath));
  }
}

/** The server marks each kernel that can be tuned with a lens. With one or none, the whole file is meant. */
async function chooseKernel(): Promise<Tunable | undefined> {
  const uri = vscode.window.activeTextEditor?.document.uri;
  if (!uri) throw new Error("open a CUDA file with TUNE lines first");
  const lenses = await vscode.commands.executeCommand<vscode.CodeLens[]>("vscode.executeCodeLensProvider", uri);
  const marked = lenses.filter(({ command }) => command?.command === "warplens.tuneKernel");
  const kernels = [...new Set(marked.map(({ command }) => (command?.arguments?.[0] as Tunable).kernel ?? ""))];
  if (kernels.length < 2) return { uri: uri.toString() };
  const items = [
    ...kernels.map((kernel) => ({ label: withoutIcons(kernel), kernel })),
    { label: "All of them", kernel: undefined },
  ];
  const picked = await vscode.window.showQuickPick(items, { placeHolder: "The kernel to tune" });
  return picked && { uri: uri.toString(), kernel: picked.kernel };
}
