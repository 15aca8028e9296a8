/** The running server: start it when it is first needed, and restart it when what chose it changes. */

import { randomUUID } from "node:crypto";

import * as vscode from "vscode";
import {
  DidChangeConfigurationNotification,
  type Executable,
  ExecuteCommandRequest,
  LanguageClient,
  RevealOutputChannelOn,
  State,
  WorkDoneProgress,
} from "vscode-languageclient/node";

import type { CodeChanges, Commands, FileCode, FileStatus, TestResult, TestState } from "../protocol";
import { messageOf } from "../text";
import { type Documents, SELECTOR } from "./documents";
import { processOptions, versionOf } from "./program";
import { type Setup, surroundings } from "./setup";

export interface Following {
  token?: vscode.CancellationToken;
  onProgress?: (message: string | undefined, percentage: number | undefined) => void;
  onTest?: (test: TestResult) => void;
  onTestState?: (state: TestState["state"], tests: TestResult[]) => void;
}

export class NoServer extends Error {}

export class Server {
  /** Why there is no server, if one was wanted. */
  problem: Error | undefined;
  private client: Promise<LanguageClient> | undefined;
  private readonly testListeners = new Map<string, Following>();
  private readonly status = new vscode.EventEmitter<FileStatus>();
  private readonly state = new vscode.EventEmitter<void>();
  readonly onStatus = this.status.event;
  /** It started, stopped or failed: what it said before no longer holds. */
  readonly onDidChangeState = this.state.event;

  constructor(
    private readonly setup: Setup,
    private readonly documents: Documents,
    private readonly log: vscode.LogOutputChannel,
  ) {}

  get wasWanted(): boolean {
    return this.client !== undefined;
  }

  start(): Promise<LanguageClient> {
    return (this.client ??= this.launch());
  }

  /** For what the user asks for: if there was no server, there may be one by now. */
  ready(): Promise<LanguageClient> {
    return this.problem ? this.restart() : this.start();
  }

  restart(): Promise<LanguageClient> {
    this.problem = undefined;
    return (this.client = this.stop().then(() => this.launch()));
  }

  async stop(): Promise<void> {
    const client = await this.client?.catch(() => undefined);
    await client?.dispose().catch((error: unknown) => this.log.warn(messageOf(error)));
  }

  async sendSettings(): Promise<void> {
    const client = await this.client?.catch(() => undefined);
    const settings = { warplens: vscode.workspace.getConfiguration().get("warplens") };
    if (client?.isRunning()) await client.sendNotification(DidChangeConfigurationNotification.type, { settings });
  }

  async code(uri: vscode.Uri, sass: boolean, inView?: string): Promise<FileCode | null> {
    const params = { uri: uri.toString(), sass, early: true, inView };
    return (await this.start()).sendRequest<FileCode | null>("warplens/code", params);
  }

  async changes(uri: vscode.Uri, id: string, sass: boolean): Promise<CodeChanges | null> {
    return (await this.start()).sendRequest<CodeChanges | null>("warplens/changes", { uri: uri.toString(), id, sass });
  }

  async execute<C extends keyof Commands>(
    command: C,
    uri: vscode.Uri,
    options: object,
    following: Following,
  ): Promise<Commands[C]> {
    const client = await this.ready();
    const workDoneToken = randomUUID();
    const progress = client.onProgress(WorkDoneProgress.type, workDoneToken, (step) => {
      if (step.kind !== "end") following.onProgress?.(step.message, step.percentage);
    });
    this.testListeners.set(workDoneToken, following);
    try {
      const parameters = { command, arguments: [{ uri: uri.toString(), ...options }], workDoneToken };
      return (await client.sendRequest(ExecuteCommandRequest.type, parameters, following.token)) as Commands[C];
    } finally {
      progress.dispose();
      this.testListeners.delete(workDoneToken);
    }
  }

  private async launch(): Promise<LanguageClient> {
    try {
      const found = this.setup.find();
      if (!found) throw new NoServer("no warplens program was found in the project's environment or on PATH");
      const around = surroundings();
      this.log.info(
        `Using ${found.program}, from ${found.origin}. The workspace is ${around.trusted ? "" : "not "}trusted.`,
      );
      const options = processOptions(around);
      this.log.info(await versionOf(found.program, options));
      const client = this.newClient({ command: found.program, args: ["serve"], options });
      await client.start();
      return client;
    } catch (error) {
      this.log.error(messageOf(error));
      this.changeState(error as Error);
      throw error;
    }
  }

  private newClient(executable: Executable): LanguageClient {
    const client: LanguageClient = new LanguageClient("warplens", "Warplens", executable, {
      documentSelector: SELECTOR,
      outputChannel: this.log,
      revealOutputChannelOn: RevealOutputChannelOn.Never,
      initializationOptions: () => ({
        trusted: vscode.workspace.isTrusted,
        clientCommands: true,
        settings: vscode.workspace.getConfiguration().get("warplens"),
      }),
      middleware: this.documents.middleware(() => client),
    });
    client.onNotification("warplens/status", (status: FileStatus) => this.status.fire(status));
    client.onNotification("warplens/testResult", ({ token, test }: { token: string; test: TestResult }) =>
      this.testListeners.get(token)?.onTest?.(test),
    );
    client.onNotification("warplens/testState", ({ token, state, tests }: TestState) =>
      this.testListeners.get(token)?.onTestState?.(state, tests),
    );
    client.onDidChangeState(({ newState }) =>
      this.changeState(newState === State.Stopped ? new Error("the server has stopped") : undefined),
    );
    return client;
  }

  private changeState(problem: Error | undefined): void {
    this.problem = problem;
    this.state.fire();
  }
}
