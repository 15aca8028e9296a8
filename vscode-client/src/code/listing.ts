/** One file's generated code, and which kernel of it is shown. Lines here count from 0, as an editor's do. */

import type { CodeChanges, FileCode, KernelCode } from "../protocol";

export interface Wish {
  id?: string;
  kernel?: string;
  arch?: string;
  variant?: string | null;
  /** A line of the source: the kernel around it is wanted. */
  line?: number;
}

export function titleOf({ kernel, variant, build }: KernelCode): string {
  return `${kernel}${variant ? "," : " on"} ${build}`;
}

export class Listing {
  private file: FileCode | null = null;
  private failure: string | undefined;
  shown: KernelCode | undefined;

  /** The wish outlives the kernel, so that the view returns to it once the file compiles again. */
  constructor(public wish: Wish = {}) {}

  get kernels(): KernelCode[] {
    return this.file?.kernels ?? [];
  }

  /** Why what is shown is not the code of the text in the editor. */
  get warning(): string | undefined {
    if (this.shown?.early) return "early: compiled on its own; the whole file follows";
    const problem = this.failure ?? this.file?.problem;
    if (problem && !this.failure && this.file?.partial && !this.file.stale)
      return `host code with errors left out: ${problem}`;
    if (problem) return this.shown ? `old code: ${problem}` : problem;
    return this.file?.stale ? "older than the text; save to update" : undefined;
  }

  get text(): string {
    return this.shown?.code ?? (this.failure ?? this.file?.problem ?? "Not compiled.").replace(/^/gm, "// ");
  }

  /** Null stands for a source that the server doesn't have. */
  update(file: FileCode | null): void {
    if (!file && this.file) {
      this.fail("its source is closed");
      return;
    }
    this.file = file;
    this.failure = undefined;
    this.choose({});
  }

  fail(message: string): void {
    this.failure = message;
  }

  /** Whatever the wish leaves open stays as it is, as far as it can. Returns whether another kernel is shown now. */
  choose(wish: Wish): boolean {
    const before = this.shown?.id;
    let fitting = this.kernels;
    for (const { id, kernel, arch, variant, line } of [wish, this.wish]) {
      const tests: ((each: KernelCode) => boolean)[] = [
        (each) => each.id === id,
        (each) => line !== undefined && each.firstLine <= line + 1 && line + 1 <= each.lastLine,
        (each) => each.kernel === kernel,
        (each) => each.arch === arch,
        (each) => each.variant === variant,
      ];
      for (const test of tests) if (fitting.some(test)) fitting = fitting.filter(test);
    }
    this.shown = fitting[0];
    const { shown } = this;
    this.wish = shown
      ? { id: shown.id, kernel: shown.kernel, arch: shown.arch, variant: shown.variant, line: shown.line - 1 }
      : { ...this.wish, ...wish };
    return shown?.id !== before;
  }

  sourceLines(line: number): number[] {
    return (this.shown?.sourceLines[line] ?? []).map((each) => each - 1);
  }

  /** The line that a line of code is credited to: where it is inlined, the call in the kernel itself. */
  origin(line: number): number | undefined {
    const lines = this.sourceLines(line);
    const { firstLine = 0, lastLine = 0 } = this.shown ?? {};
    return lines.find((each) => firstLine <= each + 1 && each + 1 <= lastLine) ?? lines[0];
  }

  codeLines(first: number, last: number): number[] {
    const isAsked = (each: number): boolean => first <= each - 1 && each - 1 <= last;
    return (this.shown?.sourceLines ?? []).flatMap((lines, index) => (lines.some(isAsked) ? [index] : []));
  }
}

/** The two sides differ only where the server says so, whatever was renumbered. */
export function sideOf({ lines }: CodeChanges, isBefore: boolean): string {
  return lines.flatMap((line) => (line.startsWith(isBefore ? "+" : "-") ? [] : [line.slice(1)])).join("\n");
}
