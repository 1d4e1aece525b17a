import { execFile } from "node:child_process";
import { existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { FORMATS_PAGE, withTables } from "../build/docs.ts";
import { serveAsHub } from "./checkpoint/hub.ts";
import { newPath } from "./checkpoint/support.ts";
import { chattyLlama } from "./llm/support.ts";

const ROOT = join(import.meta.dirname, "..");
const PAGES = ["README.md", ...readdirSync(join(ROOT, "docs")).map((name) => `docs/${name}`)]
  .filter((path) => path.endsWith(".md"))
  .map((path) => ({ path, text: readFileSync(join(ROOT, path), "utf8") }));
const WITH_ENGINE = 'import { createEngine } from "narrowfloat";\nconst engine = await createEngine();\n';

function blocksOf(language) {
  const pattern = new RegExp(`^\`\`\`${language}\\n(.*?)^\`\`\``, "gms");
  return PAGES.flatMap(({ path, text }) => [...text.matchAll(pattern)].map(([, code]) => ({ path, code })));
}

/** A project that depends on the package. Examples share it, as later ones read the files of earlier ones. */
const project = newPath();
mkdirSync(join(project, "node_modules"), { recursive: true });
symlinkSync(ROOT, join(project, "node_modules/narrowfloat"));
const model = chattyLlama();

/** Every model on the hub is a tiny one. Resolves to what is printed, and rejects unless the exit status is 0. */
async function runInProject(program, args) {
  const env = { ...process.env, HF_ENDPOINT: (await serveAsHub(model)).origin, HF_HUB_CACHE: join(project, "cache") };
  const running = promisify(execFile)(program, args, { cwd: project, env: { ...env, NO_COLOR: "1" } });
  running.child.stdin.end("the\n");
  return (await running).stdout;
}

test("the tables of formats and elements are those of the records (npm run docs)", () => {
  const page = readFileSync(FORMATS_PAGE, "utf8");
  const emptied = page.replace(/(-->\n\n)(\|.*\n)+/g, "$1|\n");
  expect(emptied).not.toBe(page);
  expect(withTables(emptied)).toBe(page);
});

// The one for Vite is built and opened by test/runtimes/apps.test.ts.
test.each(blocksOf("js").filter(({ code }) => !code.includes("?url")))(
  "example %# ($path) runs, and prints what it says",
  async ({ code }) => {
    writeFileSync(join(project, "example.mjs"), code.includes("createEngine") ? code : WITH_ENGINE + code);
    const printed = await runInProject(process.execPath, ["example.mjs"]);
    const promised = [...code.matchAll(/^console\.log.*\/\/ (.*)/gm)].map(([, line]) => line);
    if (promised.length > 0) expect(printed.trim().split("\n")).toEqual(promised);
    else expect(printed).not.toBe("");
  },
);

const COMMANDS = blocksOf("sh").flatMap(({ code }) => code.match(/(?<=^npx narrowfloat ).*/gm) ?? []);

test.each(COMMANDS)("narrowfloat %s", async (command) => {
  // Through its own mode and first line, as npx starts it.
  expect(await runInProject("sh", ["-c", `node_modules/narrowfloat/dist/cli/main.js ${command}`])).not.toBe("");
});

test.each(PAGES)("the scripts, pages and headings that $path names exist", ({ path, text }) => {
  const { scripts } = JSON.parse(readFileSync(join(ROOT, "package.json"), "utf8"));
  for (const [, script] of text.matchAll(/npm run ([\w:]+\w)/g)) expect(scripts).toHaveProperty([script]);
  for (const [link, file, heading] of text.matchAll(/\]\((?!http)([^)#]*)#?([^)]*)\)/g)) {
    const target = join(ROOT, file ? join(dirname(path), file) : path);
    expect(existsSync(target), link).toBe(true);
    if (!heading) continue;
    const titles = readFileSync(target, "utf8").match(/(?<=^#+ ).*/gm);
    const anchors = titles.map((title) =>
      title
        .toLowerCase()
        .replace(/[^\w -]/g, "")
        .replaceAll(" ", "-"),
    );
    expect(anchors, link).toContain(heading);
  }
});
