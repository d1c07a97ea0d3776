import { PerformanceObserver } from "node:perf_hooks";
import { getHeapSpaceStatistics, setFlagsFromString } from "node:v8";

/** Both halves of the young generation. With less than this, collecting it costs a call a tenth more CPU. */
const YOUNG_BYTES = 32_000_000;
const OLD_GROWTH_PERCENT = 60;

/**
 * On a machine with memory to spare, V8 lets a busy process hold ten times its live heap in garbage. This stops the
 * young generation from growing past a size that serves well, and has the old one collected sooner. It changes the whole
 * process, so it is for the command alone, and gives way to a user's own options for Node.
 */
export function restrainHeap(): void {
  if (/semi.space|heap.growing/.test(`${process.execArgv} ${process.env.NODE_OPTIONS}`)) return;
  // V8 reads its greatest sizes only as it starts, but its rates of growth at each collection. They are left alone until
  // the process is busy, as compiled code that was cached under other options cannot be used.
  let wasFull = false;
  new PerformanceObserver(() => {
    const young = getHeapSpaceStatistics().find(({ space_name }) => space_name === "new_space");
    const isFull = (young?.space_size ?? 0) >= YOUNG_BYTES;
    if (isFull === wasFull) return;
    wasFull = isFull;
    setFlagsFromString(`--semi-space-growth-factor=${isFull ? 1 : 2} --heap-growing-percent=${OLD_GROWTH_PERCENT}`);
  }).observe({ type: "gc" });
}
