import { nodeModule } from "./node.ts";

const PURPOSE = "writing a file";

function isRunning(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code !== "ESRCH";
  }
}

/**
 * A hidden name beside `path`, to write to and then rename. It makes the folder, and clears away what killed processes
 * left there for the same path.
 */
export async function partialPath(path: string): Promise<string> {
  const { mkdir, readdir, rm } = nodeModule("fs/promises", PURPOSE);
  const { dirname, basename, join } = nodeModule("path", PURPOSE);
  const [folder, prefix] = [dirname(path), `.${basename(path).slice(0, 80)}.partial-`];
  await mkdir(folder, { recursive: true });
  for (const name of await readdir(folder)) {
    const [, pid] = (name.startsWith(prefix) && /^(\d+)-[0-9a-f]{8}$/.exec(name.slice(prefix.length))) || [];
    if (pid && !isRunning(Number(pid))) await rm(join(folder, name), { recursive: true, force: true });
  }
  return join(folder, `${prefix}${process.pid}-${crypto.randomUUID().slice(0, 8)}`);
}
