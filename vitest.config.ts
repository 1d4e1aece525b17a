import { defineConfig } from "vitest/config";

const folder = (name: string, globalSetup: string[] = []) => ({
  extends: true as const,
  test: { name, include: [`test/${name}/*.test.ts`], globalSetup, testTimeout: 900_000, fileParallelism: false },
});

export default defineConfig({
  // Lowers `using`, which Node 20 and 22 lack.
  oxc: { target: "node20" },
  test: {
    projects: [
      {
        extends: true,
        test: {
          name: "unit",
          include: ["test/*.test.ts", "test/{checkpoint,llm,train}/*.test.ts"],
          testTimeout: 120_000,
        },
      },
      folder("package"),
      folder("page"),
      folder("runtimes", ["test/runtimes/installed.ts"]),
      folder("slow"),
      folder("large"),
      folder("interop"),
    ],
  },
});
