/** Wire the parts together. */

import * as vscode from "vscode";

import { checkWorkspace } from "./check";
import { choiceItems } from "./code/choice";
import { CodeCommands, type Subject } from "./code/commands";
import { linkCursors } from "./code/link";
import { loopMarks } from "./code/loops";
import { sourceMargin } from "./code/margin";
import { CodeProvider } from "./code/provider";
import { CompareCommands } from "./compare";
import { ALL_FILES, OPEN_KERNEL } from "./pages/diff";
import { saveSettings } from "./flags";
import { findingsItem } from "./findings";
import { Panel, reveal } from "./pages/panel";
import { RunCommands } from "./runs/commands";
import { Explorer } from "./runs/explorer";
import { Documents } from "./server/documents";
import { offerLibraries } from "./server/libraries";
import { mayBearOnCode } from "./server/relevance";
import { NoServer, Server } from "./server/server";
import { Setup } from "./server/setup";
import { statusItem } from "./status";
import { suggestDirectives } from "./suggest";
import { messageOf, withoutLinks } from "./text";
import { type Tunable, TuneCommands } from "./tune";

let running: Server | undefined;

export function activate(context: vscode.ExtensionContext): void {
  const log = vscode.window.createOutputChannel("Warplens", { log: true });
  const documents = new Documents();
  const setup = new Setup(context, log);
  const server = (running = new Server(setup, documents, log));
  const panel = (title: string, links?: string[]): Panel => kept(new Panel(context.extensionUri, title, links));
  const checkPanel = panel("Warplens Checks");
  const tuningPanel = panel("Warplens Tuning");
  const diffPanel = panel("Warplens Diff", [OPEN_KERNEL, ALL_FILES]);
  const provider = new CodeProvider(server, context.workspaceState);
  const explorer = kept(new Explorer(server, panel("Warplens Tests")));
  const code = new CodeCommands(server, provider);
  const compare = new CompareCommands(server, documents, diffPanel);
  const runs = new RunCommands(server, explorer);
  const tuning = new TuneCommands(server, tuningPanel);

  function kept<T extends vscode.Disposable>(part: T): T {
    context.subscriptions.push(part);
    return part;
  }

  async function tell(error: unknown): Promise<void> {
    if (error instanceof NoServer) return setup.offer();
    if (await vscode.window.showErrorMessage(withoutLinks(`Warplens: ${messageOf(error)}`), "Show Log")) log.show(true);
  }

  function startOnce(): void {
    if (!server.wasWanted) server.start().catch(tell);
  }

  function restartIfWanted(): void {
    if (server.wasWanted) server.restart().catch(tell);
  }

  const commands: Record<string, (...given: never[]) => unknown> = {
    openCode: (subject: Subject) => code.open(subject, false),
    openSass: (subject: Subject) => code.open(subject, true),
    chooseCode: (subject: Subject) => code.choose(subject),
    switchCode: (subject: Subject) => code.switchLanguage(subject),
    diffCode: (subject: Subject) => code.diff(subject),
    compareWithHead: () => compare.withHead(),
    compareWithRevision: () => compare.withRevision(),
    compareAllFiles: () => compare.allFiles(),
    openComparedKernel: (row: number, language: "ptx" | "sass") => compare.openKernel(row, language),
    checkWorkspace: () => checkWorkspace(server, checkPanel),
    runProjectTests: () => runs.tests(),
    runCollectivesTests: () => runs.collectives(),
    runTuningTests: () => runs.tuningTests(),
    tuneKernel: (subject?: Tunable) => tuning.tune(subject),
    planTuning: () => tuning.plan(),
    installServer: async () => (await setup.install()) && server.restart(),
    restartServer: () => server.restart(),
    showLog: () => log.show(true),
    saveSettings,
    reveal,
  };
  for (const [name, run] of Object.entries(commands)) {
    const guarded = async (...given: never[]): Promise<void> => {
      try {
        await run(...given);
      } catch (error) {
        void tell(error);
      }
    };
    kept(vscode.commands.registerCommand(`warplens.${name}`, guarded));
  }

  context.subscriptions.push(
    log,
    documents,
    provider.register(),
    compare.register(),
    linkCursors(provider),
    sourceMargin(provider),
    loopMarks(provider),
    choiceItems(provider),
    suggestDirectives(documents),
    documents.onDidAdd(startOnce),
    statusItem(server, documents),
    findingsItem(),
    offerLibraries(server, log),
    vscode.workspace.onDidSaveTextDocument((document) => {
      if (!mayBearOnCode(document.languageId, document.uri.path)) return;
      for (const each of [checkPanel, tuningPanel, diffPanel])
        each.outdate(`${vscode.workspace.asRelativePath(document.uri)} has been saved since`);
    }),
    vscode.workspace.onDidGrantWorkspaceTrust(() => {
      restartIfWanted();
      void explorer.findProjects();
    }),
    vscode.workspace.onDidChangeWorkspaceFolders(() => explorer.findProjects()),
    vscode.workspace.onDidChangeConfiguration((change) => {
      if (change.affectsConfiguration("warplens.serverPath")) restartIfWanted();
      else if (change.affectsConfiguration("warplens")) void server.sendSettings();
    }),
  );
  for (const document of vscode.workspace.textDocuments) documents.has(document);
}

export async function deactivate(): Promise<void> {
  await running?.stop();
}
