#!/usr/bin/env node
import { createRequire } from "node:module";
import { Command } from "commander";
import { benchCommand } from "./bench-command.ts";
import { compareCommand } from "./compare-command.ts";
import { evalCommand } from "./eval-command.ts";
import { inspectCommand } from "./inspect-command.ts";
import { quantizeCommand } from "./quantize-command.ts";
import { runCommand } from "./run-command.ts";
import { printable } from "./terminal.ts";

const { version, description } = createRequire(import.meta.url)("../../package.json");

function fail(error: unknown): void {
  console.error(`error: ${printable(error instanceof Error ? error.message : String(error))}`);
  process.exitCode ||= 1;
}

// A reader that has gone away, as `head` does, is no failure.
process.stdout.on("error", (error: NodeJS.ErrnoException) => error.code === "EPIPE" || fail(error));

await new Command("narrowfloat")
  .description(description)
  .version(version)
  .addCommand(compareCommand)
  .addCommand(inspectCommand)
  .addCommand(quantizeCommand)
  .addCommand(runCommand)
  .addCommand(evalCommand)
  .addCommand(benchCommand)
  .addHelpText("after", "\nExample:\n  narrowfloat compare model.safetensors")
  .parseAsync()
  .catch(fail);
