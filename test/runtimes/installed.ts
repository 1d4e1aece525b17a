import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

/** Packs the package, which builds it, and installs that in a new folder. Tests get it as `inject("app")`. */
export default function setUp(project) {
  const folder = mkdtempSync(join(tmpdir(), "narrowfloat-app-"));
  const npm = (cwd, ...args) => execFileSync("npm", args, { cwd, encoding: "utf8", stdio: "pipe" });
  const tarball = npm(project.config.root, "pack", "--silent", "--pack-destination", folder).trim().split("\n").at(-1);
  writeFileSync(join(folder, "package.json"), '{ "type": "module" }');
  npm(folder, "install", tarball);
  project.provide("app", { folder, tarball: join(folder, tarball) });
  return () => rmSync(folder, { recursive: true });
}
