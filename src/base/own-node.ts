/** Whether we run inside a desktop program, where `process.execPath` starts that program and not Node. */
export const IS_EMBEDDED: boolean = "electron" in process.versions || process.env.AGENT_SERVE_EMBEDDED === "1";

/** The command that starts Node. */
export const NODE: string = IS_EMBEDDED ? "node" : process.execPath;
