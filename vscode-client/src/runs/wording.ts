import { groupBy } from "../groups";
import type { RankResult, TestResult } from "../protocol";
import { counted } from "../text";

export function isFailure({ status }: TestResult): boolean {
  return status === "failed" || status === "timeout";
}

export function titleOf({ name, ranks }: TestResult): string {
  return ranks === null ? name : `${name} (${counted(ranks, "rank")})`;
}

/** What tells a test from another of its name: its file, or its target. */
export function whereOf({ id, name, suite }: TestResult): string {
  const where = id.endsWith(name) ? id.slice(0, -name.length).replace(/::$/, "") : id;
  return where === suite ? "" : where;
}

/** "rank 2", or "ranks 0-3, 7". */
export function nameRanks(numbers: number[]): string {
  const runs: [number, number][] = [];
  for (const number of numbers.toSorted((a, b) => a - b)) {
    const last = runs.at(-1);
    if (last?.[1] === number - 1) last[1] = number;
    else runs.push([number, number]);
  }
  return `rank${numbers.length === 1 ? "" : "s"} ${runs.map(([from, to]) => (from === to ? from : `${from}-${to}`)).join(", ")}`;
}

/** Ranks that said the very same are told of once, those at fault first. */
export function alikeRanks(test: TestResult): { who: string; result: RankResult }[] {
  const groups = groupBy(test.per_rank, (each) => JSON.stringify({ ...each, rank: 0 }));
  const atFault = new Set(test.failed_ranks);
  return [...groups.values()]
    .sort((a, b) => Number(atFault.has(b[0].rank)) - Number(atFault.has(a[0].rank)))
    .map((group) => ({
      who: test.ranks === null ? "the test" : nameRanks(group.map(({ rank }) => rank)),
      result: group[0],
    }));
}
