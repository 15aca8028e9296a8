/** The grammars under VS Code's own tokenizer, beside its own C++ grammars, on what nvcc and nvdisasm print. */

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { loadWASM, OnigScanner, OnigString } from "vscode-oniguruma";
import { INITIAL, parseRawGrammar, Registry } from "vscode-textmate";

import { given } from "../given";

interface Token {
  text: string;
  scope: string;
}

const builtIn = (name: string): string =>
  join(given("CODE_SERVER"), `share/code-server/lib/vscode/extensions/cpp/syntaxes/${name}.tmLanguage.json`);
const GRAMMARS: Record<string, string> = {
  "source.ptx": "../grammars/ptx.tmLanguage.json",
  "source.cuda-sass": "../grammars/sass.tmLanguage.json",
  "warplens.directives": "../grammars/directives.tmLanguage.json",
  "source.cuda-cpp": builtIn("cuda-cpp"),
  "source.cpp": builtIn("cpp"),
  "source.c": builtIn("c"),
};
const HOSTS = ["source.cuda-cpp", "source.cpp", "source.c"];

function registry(injections: string[]): Registry {
  return new Registry({
    onigLib,
    getInjections: (scope) => (HOSTS.includes(scope) ? injections : []),
    loadGrammar(scope) {
      const path = GRAMMARS[scope];
      return Promise.resolve(path ? parseRawGrammar(readFileSync(path, "utf8"), path) : null);
    },
  });
}

const onigLib = loadWASM(readFileSync(require.resolve("vscode-oniguruma/release/onig.wasm"))).then(() => ({
  createOnigScanner: (patterns: string[]) => new OnigScanner(patterns),
  createOnigString: (text: string) => new OnigString(text),
}));
const [withOurs, withoutOurs] = [registry(["warplens.directives"]), registry([])];

/** For each line its tokens but for blanks, each with its innermost scope. */
async function tokenize(scope: string, text: string, from = withOurs): Promise<Token[][]> {
  const grammar = await from.loadGrammar(scope);
  assert.ok(grammar);
  let state = INITIAL;
  return text.split("\n").map((line) => {
    const { tokens, ruleStack } = grammar.tokenizeLine(line, state);
    state = ruleStack;
    const named = tokens.map((each) => ({
      text: line.slice(each.startIndex, each.endIndex).trim(),
      scope: each.scopes.at(-1) ?? "",
    }));
    return named.filter((each) => each.text);
  });
}

async function assertScopes(language: string, line: string, expected: Record<string, string>): Promise<void> {
  const tokens = (await tokenize(language, line)).flat();
  for (const [text, scope] of Object.entries(expected)) {
    assert.ok(
      tokens.some((each) => each.text === text && each.scope.startsWith(scope)),
      `${text} is no ${scope}: ${JSON.stringify(tokens)}`,
    );
  }
}

const sample = (name: string): string => readFileSync(join(given("SAMPLES"), name), "utf8");
const isOpcode = ({ scope }: Token): boolean =>
  /^(support\.function\.instruction|keyword\.control\.(?!predicate))/.test(scope);

for (const [name, language, instruction] of [
  ["kernels.ptx", "source.ptx", /^\s*(?:\{\s*)?(?:@!?%?\w+\s+)?([a-z]\w*)[.\s;]/],
  ["kernels.sass", "source.cuda-sass", /^\s*\/\*[0-9a-f]{4}\*\/\s+(?:@!?\w+\s+)?(\w+)/],
] as const) {
  test(`each instruction of ${name} has its opcode marked, and no word is left over`, async () => {
    const lines = sample(name).split("\n");
    const opcodes = new Set<string>();
    for (const [index, tokens] of (await tokenize(language, sample(name))).entries()) {
      const line = lines[index] ?? "";
      const opcode = instruction.exec(line)?.[1];
      if (opcode === undefined) continue;
      opcodes.add(opcode);
      const marked = tokens.filter(isOpcode).map(({ text }) => text);
      assert.deepEqual(line.split(";").length > 2 ? marked.slice(0, 1) : marked, [opcode], line);
      assert.deepEqual(
        tokens.filter(({ text, scope }) => scope === language && /\w/.test(text)),
        [],
        line,
      );
    }
    assert.ok(opcodes.size >= 20, [...opcodes].join());
  });
}

test("PTX's parts", async () => {
  await assertScopes("source.ptx", "@!%p1 ld.global.L2::128B.v2.f32 {%f1, %f2}, [%rd5+-16]; // why", {
    "@!%p1": "keyword.control.predicate",
    ld: "support.function",
    ".f32": "support.type",
    "%rd5": "variable.other",
    "-16": "constant.numeric",
    "// why": "comment",
  });
  await assertScopes("source.ptx", ".visible .entry _Z3addPf(", {
    ".visible": "keyword.other",
    _Z3addPf: "entity.name.function",
  });
  await assertScopes("source.ptx", "$L__BB0_2: mov.u32 %r1, %tid.x; mul.f32 %f1, %f1, 0f40200000;", {
    $L__BB0_2: "entity.name.label",
    mov: "support.function",
    "%tid.x": "variable.language",
    mul: "support.function",
    "0f40200000": "constant.numeric",
  });
});

test("SASS's parts, as the side view prints it", async () => {
  await assertScopes("source.cuda-sass", "@!P0 LDG.E.128 R4, desc[UR4][R2.64+0x10] ;", {
    "@!P0": "keyword.control.predicate",
    LDG: "support.function",
    ".E": "storage.modifier",
    UR4: "variable.other",
    "0x10": "constant.numeric",
  });
  await assertScopes("source.cuda-sass", "BRA `(.L_x_0);", { BRA: "keyword.control", ".L_x_0": "entity.name.label" });
});

for (const host of HOSTS) {
  test(`every directive of the server's table is marked in ${host}`, async () => {
    const lines = sample("directives.txt").trim().split("\n");
    assert.ok(lines.length >= 25);
    for (const line of lines) {
      const expected = { [line.split(":")[0] ?? ""]: "keyword.control.directive" };
      for (const form of [`// ${line}`, `/// ${line}`, `void f() { g(); //${line}`])
        await assertScopes(host, form, expected);
    }
    await assertScopes(host, "// CHECK-SASS-COUNT-2+[sm_90+, <a::b>]: LDG\\.E [a]: b", {
      "CHECK-SASS-COUNT-2+": "keyword.control",
      "[sm_90+, <a::b>]": "support.type",
      "LDG\\.E [a]: b": "string",
    });
    await assertScopes(host, "// CHECK-BUDGET[sm_90, loop]: loops == 1", { loop: "keyword.other.scope" });
    await assertScopes(host, "// CHECK-NOT[here]: div", { here: "keyword.other.scope" });
  });

  test(`prose, strings and the code around directives look as they did in ${host}`, async () => {
    const prose = [
      "// Check the bounds: first",
      "// CHECK_CUDA(x)",
      "// see CHECK: below",
      "// CHEK: ld",
      "/* CHECK: ld */",
      'char* s = "// CHECK: ld";',
    ].join("\n");
    assert.deepEqual(await tokenize(host, prose), await tokenize(host, prose, withoutOurs));
    for (const directive of ['// CHECK: "open /* (', "/// TUNE: a = (1, '", "// CHECK: ld \\"]) {
      const text = `${directive}\nint one = 1;\nint two = 2;`;
      assert.deepEqual((await tokenize(host, text)).slice(1), (await tokenize(host, text, withoutOurs)).slice(1));
    }
  });
}
