import { defineConfig } from "vitest/config";

export default defineConfig({
  // Lowers `using`, which Node 20 and 22 lack.
  oxc: { target: "node20" },
  test: { include: ["test/**/*.test.ts"], testTimeout: 120_000 },
});
