import picomatch from "picomatch";
import type { Tool } from "../tool.ts";
import type { Upstream } from "./upstream.ts";

/** A tool under its name on the server, called with the upstream that serves the caller. */
export interface ServerTool extends Omit<Tool, "source" | "call"> {
  call(upstream: Upstream, ...call: Parameters<Tool["call"]>): ReturnType<Tool["call"]>;
}

/** Shell-style globs over names and URIs, which are not paths: `*` crosses slashes and dots. */
const STYLE = { bash: true, dot: true, posix: true, nonegate: true, noextglob: true, nobrace: true, windows: false };

/** An unset list allows everything, and an empty one nothing. */
export function allowedBy(globs: readonly string[] | undefined): (name: string) => boolean {
  if (!globs) return () => true;
  const matches = picomatch(globs.filter(Boolean), STYLE);
  return (name) => globs.includes("*") || matches(name);
}
