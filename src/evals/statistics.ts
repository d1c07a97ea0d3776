/** For 95% confidence. */
const Z = 1.959964;

export interface PassCount {
  readonly passes: number;
  readonly runs: number;
}

/** Wilson's score interval, which holds also for few runs and for rates near 0 or 1. */
export function wilsonInterval({ passes, runs }: PassCount): [low: number, high: number] {
  if (runs === 0) return [0, 1];
  const centre = passes + Z ** 2 / 2;
  const reach = Z * Math.sqrt((passes * (runs - passes)) / runs + Z ** 2 / 4);
  const bound = (sign: number): number => Math.abs(Math.round(((centre + sign * reach) / (runs + Z ** 2)) * 1e4) / 1e4);
  return [bound(-1), bound(1)];
}

/**
 * Whether chance would explain how the same tests did before and after. This is the Cochran-Mantel-Haenszel test with
 * a continuity correction, which for one run of each test is McNemar's.
 */
export function isWithinNoise(pairs: readonly (readonly [before: PassCount, after: PassCount])[]): boolean {
  let [surplus, variance] = [0, 0];
  for (const [before, after] of pairs) {
    const [runs, passes] = [before.runs + after.runs, before.passes + after.passes];
    surplus += after.passes - (after.runs * passes) / runs;
    variance += (before.runs * after.runs * passes * (runs - passes)) / (runs ** 2 * (runs - 1));
  }
  return Math.abs(surplus) - 0.5 <= Z * Math.sqrt(variance);
}

export function median(values: readonly number[]): number | undefined {
  const sorted = values.toSorted((a, b) => a - b);
  const [low, high] = [sorted[Math.floor((sorted.length - 1) / 2)], sorted[Math.floor(sorted.length / 2)]];
  return low === undefined || high === undefined ? undefined : (low + high) / 2;
}
