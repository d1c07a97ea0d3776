export const MODES = ["live", "record", "replay-tools", "replay"] as const;

export type Mode = (typeof MODES)[number];
