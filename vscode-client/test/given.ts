/** What tests/vscode hands to these tests. */
export function given(name: string): string {
  const value = process.env[`WARPLENS_TEST_${name}`];
  if (value === undefined) throw new Error(`WARPLENS_TEST_${name} is not set: run these tests by pytest tests/vscode`);
  return value;
}
