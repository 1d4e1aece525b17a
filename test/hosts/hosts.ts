// The runtimes that the tests and the benchmarks run in, and the command that starts each.

import { writeFileSync } from "node:fs";
import { join } from "node:path";

export const installed = (path) => join(import.meta.dirname, "node_modules", path);

const v8Flags = (isOptimized) => (isOptimized ? ["--no-liftoff"] : []);

const node = (version) => ({
  name: `Node ${version}`,
  hasRelaxedSimd: version >= 22,
  command: (script, { isOptimized }) => [[installed(`node${version}/bin/node`), ...v8Flags(isOptimized), script]],
});

const FIREFOX_OFFLINE = {
  "network.dns.disabled": true,
  "network.proxy.type": 0,
  "network.captive-portal-service.enabled": false,
  "network.connectivity-service.enabled": false,
  "datareporting.policy.dataSubmissionEnabled": false,
  "app.normandy.enabled": false,
};

/**
 * `command` takes a script, or for a browser a URL, and gives the arguments and any variables of the environment. With
 * `isOptimized`, WebAssembly skips its baseline compiler. `profile` is an empty folder.
 */
export const HOSTS = {
  node20: node(20),
  node22: node(22),
  node24: node(24),
  deno: {
    name: "Deno",
    hasRelaxedSimd: true,
    command: (script, { isOptimized }) => [
      [installed("deno/deno"), "run", "-A", ...v8Flags(isOptimized).map((flag) => `--v8-flags=${flag}`), script],
      { DENO_NO_UPDATE_CHECK: "1" },
    ],
  },
  bun: {
    name: "Bun",
    hasRelaxedSimd: true,
    command: (script, { isOptimized }) => [
      [installed("bun/bin/bun.exe"), "--no-install", script],
      {
        DO_NOT_TRACK: "1",
        ...(isOptimized && {
          BUN_JSC_useConcurrentJIT: "0",
          BUN_JSC_thresholdForBBQOptimizeAfterWarmUp: "0",
          BUN_JSC_thresholdForOMGOptimizeAfterWarmUp: "0",
          BUN_JSC_thresholdForOMGOptimizeSoon: "0",
        }),
      },
    ],
  },
  arm64: {
    name: "Node 24 on Arm64",
    hasRelaxedSimd: true,
    isEmulated: true,
    command: (script, { isOptimized }) => [
      [
        "qemu-aarch64",
        "-L",
        "/usr/aarch64-linux-gnu",
        installed("node-arm64/bin/node"),
        ...v8Flags(isOptimized),
        script,
      ],
    ],
  },
  chromium: {
    name: "Chromium",
    hasRelaxedSimd: true,
    isBrowser: true,
    command: (url, { isOptimized, profile }) => [
      [
        "chromium",
        ...["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--no-proxy-server", "--disable-sync"],
        ...["--disable-background-networking", "--disable-component-update"],
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        `--user-data-dir=${profile}`,
        ...(process.getuid?.() === 0 ? ["--no-sandbox"] : []),
        ...v8Flags(isOptimized).map((flag) => `--js-flags=${flag}`),
        url,
      ],
    ],
  },
  firefox: {
    name: "Firefox",
    hasRelaxedSimd: true,
    isBrowser: true,
    command(url, { isOptimized, profile }) {
      const preferences = {
        ...FIREFOX_OFFLINE,
        "dom.max_script_run_time": 0,
        "javascript.options.wasm_baselinejit": !isOptimized,
      };
      const lines = Object.entries(preferences).map(([name, value]) => `user_pref("${name}", ${value});`);
      writeFileSync(join(profile, "user.js"), lines.join("\n"));
      return [["firefox-esr", "--headless", "--no-remote", "--profile", profile, url], { HOME: profile }];
    },
  },
};
