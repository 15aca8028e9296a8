/** Pieces that the pages share. */

import { resolve } from "node:path";
import { stripVTControlCharacters } from "node:util";

import type { Place } from "../protocol";
import { type Html, html } from "./html";

export const REVEAL = "warplens.reveal";
const MAX_BLOCK_CHARACTERS = 20_000;

export function link({ path, line }: Place, folder: string): Html | undefined {
  if (path === null) return undefined;
  return action(line === null ? path : `${path}:${line}`, REVEAL, resolve(folder, path), line ?? 1);
}

/** A link that runs a command, which its panel must allow. */
export function action(text: string, command: string, ...values: unknown[]): Html {
  // VS Code decodes the query once as a URI, and once more as the command's arguments.
  const query = encodeURIComponent(JSON.stringify(values).replaceAll("%", "\\u0025"));
  return html`<a href="command:${command}?${query}">${text}</a>`;
}

/** What a program printed. Its end says the most. */
export function block(text: string): Html | false {
  const plain = stripVTControlCharacters(text).trimEnd();
  return (
    plain !== "" && html`<pre>${plain.length > MAX_BLOCK_CHARACTERS && "…"}${plain.slice(-MAX_BLOCK_CHARACTERS)}</pre>`
  );
}

export function digits(value: number): string {
  return String(Number(value.toPrecision(3)));
}

export function bytes(count: number): string {
  const power = Math.min(3, Math.floor(Math.log2(Math.max(count, 1)) / 10));
  return `${Number((count / 1024 ** power).toFixed(1))} ${["B", "KiB", "MiB", "GiB"][power] ?? ""}`;
}

export function duration(seconds: number): string {
  return seconds < 1e-3
    ? `${digits(seconds * 1e6)} µs`
    : seconds < 1
      ? `${digits(seconds * 1e3)} ms`
      : `${digits(seconds)} s`;
}
