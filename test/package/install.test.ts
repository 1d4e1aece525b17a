// Installs the package as users do. It needs the npm registry and git, so it is `npm run test:package`, not `npm test`.

import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, onTestFinished, test } from "vitest";

const ROOT = new URL("../../", import.meta.url);
const run = (cwd, command, ...args) => execFileSync(command, args, { cwd, encoding: "utf8", stdio: "pipe" });

const SOURCES = {
  "npm pack": (folder) => run(ROOT, "npm", "pack", "--silent", "--pack-destination", folder).trim().split("\n").at(-1),
  "a git URL": () => `git+${ROOT.href}`,
};

test.each(Object.keys(SOURCES))("installed from %s", { timeout: 600_000 }, (source) => {
  const folder = mkdtempSync(join(tmpdir(), "narrowfloat-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  writeFileSync(join(folder, "package.json"), '{ "type": "module" }');
  run(folder, "npm", "install", SOURCES[source](folder));

  const [, example] = readFileSync(new URL("README.md", ROOT), "utf8").match(/```js\n(.*?)```/s);
  writeFileSync(join(folder, "example.js"), example);
  const [, promised] = example.match(/console\.log.*\/\/ (.*)/);
  expect(run(folder, process.execPath, "example.js").trim()).toBe(promised);
  expect(run(folder, "npx", "--no", "narrowfloat", "compare")).toMatch(/\| nvfp4 +\| +absmax \| +4\.50 \|/);

  writeFileSync(
    join(folder, "example.ts"),
    `${example}export * from "narrowfloat/checkpoint"; export * from "narrowfloat/llm"; export * from "narrowfloat/train";`,
  );
  const tsc = fileURLToPath(new URL("node_modules/.bin/tsc", ROOT));
  run(folder, tsc, "--noEmit", "--strict", "--module", "nodenext", "--target", "es2022", "example.ts");
  const nodeTypes = ["--types", "node", "--typeRoots", fileURLToPath(new URL("node_modules/@types", ROOT))];
  run(folder, tsc, "--noEmit", "--strict", "--module", "nodenext", "--lib", "es2022", ...nodeTypes, "example.ts");
});
