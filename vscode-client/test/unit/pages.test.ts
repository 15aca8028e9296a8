import assert from "node:assert/strict";
import { test } from "node:test";

import { checksPage } from "../../src/pages/checks";
import { html, page } from "../../src/pages/html";
import { link } from "../../src/pages/parts";
import { linearAxis, logAxis } from "../../src/pages/plot";
import { testsPage } from "../../src/pages/tests";
import { tuningPage } from "../../src/pages/tuning";
import type { Candidate, RankResult, TestResult, TuneReport, TuneRow } from "../../src/protocol";
import { alikeRanks, nameRanks } from "../../src/runs/wording";

const ODD = `<img src=x onerror="a('b')">&lt;`;

const words = (markup: string): string =>
  markup
    .replace(/<[^>]*>/g, " ")
    .replace(/\s+/g, " ")
    .replace(/ ,/g, ",")
    .trim();
const rows = (markup: string): string[] =>
  [...markup.matchAll(/<tr class="candidate.*?<\/tr>/gs)].map(([row]) => words(row));
const circles = (markup: string, style: string): number[][] =>
  [...(new RegExp(`<g class="${style}">.*?</g>`, "s").exec(markup)?.[0] ?? "").matchAll(/cx="(.*?)" cy="(.*?)"/g)].map(
    (found) => found.slice(1).map(Number),
  );

function candidate(x: number, status: Candidate["status"], more: Partial<Candidate> = {}): Candidate {
  return { id: `k[X=${x}]`, config: { X: x }, status, ...more };
}

function tuning(selected: string | null, ...candidates: Candidate[]): string {
  const report: TuneReport = {
    device: "H100",
    notes: [],
    written: [],
    diagnostics: [],
    rows: [{ kernel: "k", size: { n: 8 }, mode: "fp32", selected, candidates }],
  };
  return tuningPage("Tuning k", report, "/p").text;
}

function rank(number: number, status: string, more: Partial<RankResult> = {}): RankResult {
  return { rank: number, status, reason: "", path: "t.py", line: 3, details: "", output: "", ...more };
}

function result(more: Partial<TestResult>): TestResult {
  const nothing = { failed_ranks: [], per_rank: [], measurements: [], reason: "", details: "", path: null, line: null };
  return { suite: "s", kind: "other", id: "t", name: "t", ranks: 2, status: "passed", seconds: 1, ...nothing, ...more };
}

const tests = (ok: boolean, ...all: TestResult[]): string =>
  testsPage("Tests", [{ folder: "/p", project: "p", ok, notes: [], tests: all }]).text;

test("timed candidates are ranked, and a faster one that was rejected does not win", () => {
  const markup = tuning(
    "k[X=2]",
    candidate(1, "approved", { median_ms: 2 }),
    candidate(2, "approved", { median_ms: 0.5 }),
    candidate(3, "rejected", { median_ms: 0.25, reason: "wrong at out[7]" }),
    candidate(4, "rejected", { reason: "spills: 8, budget == 0" }),
    candidate(5, "approved", { median_ms: 1 }),
  );
  assert.match(words(markup), /Selected: k\[X=2\], 500 µs/);
  assert.deepEqual(rows(markup), [
    "2 0.5000 1.00",
    "5 1.000 2.00",
    "1 2.000 4.00",
    "3 0.2500 0.50 wrong at out[7]",
    "4 spills: 8, budget == 0",
  ]);
  assert.equal(markup.match(/candidate winner/g)?.length, 1);
  const points = ["rejected", "selected", "approved"].flatMap((style) => circles(markup, style));
  const steps = points.slice(1).map(([, y = 0], index) => Math.round((points[index]?.[1] ?? 0) - y));
  assert.deepEqual(steps, [57, 57, 57], "each doubling of the time is one equal step up");
});

test("a plan and a row with no winner claim none", () => {
  const plan = tuning(null, candidate(1, "planned"), candidate(2, "rejected", { reason: "too large" }));
  assert.match(words(plan), /nothing is approved or selected.*1 candidate would be timed.*1 candidate rejected/);
  assert.doesNotMatch(plan, /winner|<circle/);
  assert.match(words(tuning(null, candidate(1, "rejected"))), /No winner: every candidate was rejected/);
});

test("a row that failed says why, and a sample says that it is one", () => {
  const text = (more: Partial<TuneRow>): string => {
    const row = { kernel: "k", size: {}, mode: "fp32", selected: null, candidates: [candidate(1, "planned")], ...more };
    return words(tuningPage("T", { device: null, notes: [], written: [], diagnostics: [], rows: [row] }, "/p").text);
  };
  const failed = text({ selected: "k[X=1]", candidates: [candidate(1, "approved")], problem: "the times are zero" });
  assert.match(failed, /Failed: the times are zero/);
  assert.doesNotMatch(failed, /Selected/);
  assert.match(
    text({ search: { tried: 1, of: 9 }, space: { configurations: 9, removed: 3 } }),
    /A plan of 1 out of 9 configurations: .* TUNE-WHERE left out 3 combinations/,
  );
});

test("a parameter's values are in order, however a search met them", () => {
  const markup = tuning(null, ...[16, 2, 4].map((x) => candidate(x, "planned")));
  assert.deepEqual(markup.match(/X = \d+/g), ["X = 2", "X = 4", "X = 16"]);
});

test("rivals are named, and times that are none are not drawn", () => {
  const rival: Candidate = { id: "lib.py:gemm", config: {}, status: "approved", median_ms: 1 };
  const markup = tuning(
    "lib.py:gemm",
    rival,
    ...[0, -1, null].map((median_ms, x) => candidate(x, "rejected", { median_ms })),
  );
  assert.equal(rows(markup)[0], "lib.py:gemm 1.000 1.00");
  assert.equal(markup.match(/<circle/g)?.length, 1);
  assert.doesNotMatch(markup, /NaN|Infinity|undefined/);
});

test("a large space is cut, and says so", () => {
  const markup = tuning(null, ...Array.from({ length: 5000 }, (_, x) => candidate(x % 50, "planned")));
  assert.equal(rows(markup).length, 2000);
  assert.match(words(markup), /The other 3000/);
});

test("a timeout fails, and a run that is not ok never reads as passed", () => {
  assert.match(words(tests(false, result({ status: "timeout" }))), /Failed: 0 passed, 1 failed/);
  assert.match(
    words(tests(false, result({ status: "skipped", reason: "no GPU" }))),
    /Not passed: .* 1 skipped: no GPU/,
  );
  assert.match(words(tests(true, result({}))), /Passed: 1 passed/);
  const error = { path: "a.cu", line: 1, severity: "error", message: "nothing was checked" } as const;
  const checks = checksPage([
    { folder: "/p", results: [], diagnostics: [error], summary: { passed: 0, failed: 0, skipped: 0 } },
  ]);
  assert.match(words(checks.text), /Failed: .*a\.cu:1 nothing was checked/);
});

test("a folder with no checks neither fails the others nor passes", () => {
  const none = { passed: 0, failed: 0, skipped: 0 };
  const remark = { path: ".", line: 1, severity: "error", code: "nothing-checked", message: "no check" } as const;
  const empty = { folder: "/docs", results: [], diagnostics: [remark], summary: none };
  const sound = { folder: "/src", results: [], diagnostics: [], summary: { ...none, passed: 2 } };
  assert.match(words(checksPage([empty, sound]).text), /Passed: 2 passed.* docs no check src/);
  assert.match(words(checksPage([empty]).text), /Nothing was checked: 0 passed/);
});

test("a project that broke off spoils the others' pass, and one with no test of the kind does not", () => {
  const sound = { folder: "/a", project: "a", ok: true, notes: [], tests: [result({})] };
  const empty = { folder: "/b", project: "b", ok: false, notes: ["why"], tests: [] };
  assert.match(words(testsPage("T", [sound, empty]).text), /^T Passed: 1 passed, 0 failed, 0 skipped s /);
  const broken = { ...empty, cutShort: { running: [], queued: 0 } };
  assert.match(words(testsPage("T", [sound, broken]).text), /Not passed: .* b: why/);
});

test("ranks that said the same are told of once, after the one at fault", () => {
  const per_rank = [rank(0, "waiting"), rank(1, "waiting"), rank(2, "failed"), rank(3, "waiting")];
  assert.deepEqual(
    alikeRanks(result({ per_rank, failed_ranks: [2] })).map(({ who }) => who),
    ["rank 2", "ranks 0-1, 3"],
  );
  assert.equal(nameRanks([10, 9, 2]), "ranks 2, 9-10");
});

test("the bandwidth chart has a line for each number of ranks that sends anything", () => {
  const measured = (ranks: number, ...busbws: number[]): TestResult =>
    result({
      ranks,
      measurements: busbws.map((busbw, index) => ({ bytes: 1024 * 32 ** index, seconds: 1, algbw: 99, busbw })),
    });
  const markup = tests(true, measured(1, 600, 600), measured(2, 1, 5), measured(4, 2.5, 2.5));
  assert.equal(markup.match(/<polyline/g)?.length, 2);
  assert.deepEqual(circles(markup, "series-1"), [
    [54, 130],
    [314, 10],
  ]);
  assert.match(words(markup), /32 KiB: 5 GB\/s/);
  assert.doesNotMatch(tests(true, { ...measured(2, 600, 600), name: "broadcast[split]" }), /<svg/);
});

test("axes hold all of their values, with a few distinct ticks", () => {
  for (const values of [[1], [3, 3], [0.0007, 0.31], [8, 2 ** 26], [1, 192], [0.59, 0.6, 41]]) {
    for (const axis of [linearAxis("", values), logAxis("", values, String)]) {
      for (const value of [...values, ...axis.ticks.map(([at]) => at)])
        assert.ok(axis.place(value) >= 0 && axis.place(value) <= 1 + 1e-9);
      const labels = new Set(axis.ticks.map(([, label]) => label));
      assert.ok(labels.size === axis.ticks.length && labels.size >= 2 && labels.size <= 7);
    }
  }
});

test("users' text stays text on every page", () => {
  const said = { reason: ODD, details: ODD, path: ODD };
  const measurements = [{ bytes: 8, seconds: 1, algbw: 1, busbw: 1 }];
  const failed = result({
    ...said,
    suite: ODD,
    name: ODD,
    status: "failed",
    measurements,
    per_rank: [rank(0, ODD, { ...said, output: ODD })],
  });
  const diagnostics = [{ path: ODD, line: 1, severity: "error", message: ODD } as const];
  const candidates = [{ id: ODD, config: { [ODD]: ODD }, status: "approved", median_ms: 1, reason: ODD } as const];
  const row = { kernel: ODD, size: { [ODD]: 1 }, mode: ODD, selected: ODD, candidates };
  const results = [{ path: ODD, line: 1, kernel: ODD, arch: ODD, status: ODD, variant: ODD, reason: `${ODD}!` }];
  for (const { text } of [
    testsPage(ODD, [
      {
        folder: ODD,
        project: ODD,
        ok: false,
        notes: [ODD],
        tests: [failed],
        cutShort: { running: [failed], queued: 1 },
      },
    ]),
    tuningPage(ODD, { device: ODD, notes: [ODD], written: [ODD], rows: [row], diagnostics }, ODD),
    checksPage([{ folder: ODD, results, diagnostics, summary: { passed: 0, failed: 1, skipped: 0 } }]),
  ]) {
    assert.match(text, /&#60;img src=x onerror=&#34;a\(&#39;b&#39;\)&#34;&#62;&#38;lt;/);
    assert.doesNotMatch(text, /<img|onerror="|&lt;/);
  }
});

test("a page may load its style sheet and nothing else", () => {
  assert.match(page(html``, "https://a/page.css", "https://a"), /content="default-src 'none'; style-src https:\/\/a;"/);
});

test("a link's path survives being decoded twice", () => {
  const query = /\?(.*?)"/.exec(link({ path: "a %41#?.py", line: 3 }, "/p")?.text ?? "")?.[1] ?? "";
  assert.deepEqual(JSON.parse(decodeURIComponent(decodeURIComponent(query))), ["/p/a %41#?.py", 3]);
});
