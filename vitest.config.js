import { availableParallelism } from "node:os";
import { defineConfig } from "vitest/config";

const globalSetup = "test/support/build-first.js";

export default defineConfig({
  test: {
    globalSetup,
    // Tests mostly wait for the processes that they start, so more workers than cores keep those busy.
    maxWorkers: availableParallelism() + 1,
    projects: [
      {
        test: {
          name: "unit",
          include: ["test/**/*.test.{js,ts}"],
          exclude: ["test/interop/**"],
          // Loading the source anew for each file would add a tenth to the time.
          isolate: false,
          testTimeout: 60_000,
          hookTimeout: 60_000,
        },
      },
      {
        test: {
          name: "interop",
          include: ["test/interop/**/*.test.{js,ts}"],
          testTimeout: 600_000,
          hookTimeout: 600_000,
        },
      },
    ],
  },
});
