import type { ClientSetup, SetupTarget } from "../../fronts/front.ts";
import { shellWord } from "../wording.ts";
import { CLIENTS } from "./clients.ts";
import { FORMATS } from "./settings-file.ts";

/** It stands for the token, which a screenshot could leak. */
const PLACEHOLDER = "YOUR_TOKEN";

/** What points each client at a running server, for all of the user's projects. */
export function httpSetups({ name: title, url, auth, platform }: SetupTarget): ClientSetup[] {
  const name = title.replace(/[^\w-]+/g, "-");
  const headers = auth === "token" ? { Authorization: `Bearer ${PLACEHOLDER}` } : undefined;
  const isWindows = platform === "win32";
  const machine = { platform, home: isWindows ? "%USERPROFILE%" : "~", env: { APPDATA: "%APPDATA%" } };
  return Object.values(CLIENTS).map(({ title: client, file, format, key, limits, http }) => {
    const notes = {
      none: undefined,
      token: http.tokenVariable
        ? `Set ${http.tokenVariable} to your token where ${client} starts.`
        : `Put your token in the place of ${PLACEHOLDER}.`,
      oauth: `${client} signs you in by itself.`,
    };
    const note = [http.note, notes[auth]].filter(Boolean).join(" ") || undefined;
    if (http.command)
      return { client, note, place: "In a terminal", text: http.command(name, shellWord(url), headers) };
    const entry = { ...http.entry?.(url, headers), ...limits?.([]) };
    const text = FORMATS[format].set("", [http.key ?? key, name], entry).trimEnd();
    return { client, note, text, place: file(machine).replace(/[\\/]/g, isWindows ? "\\" : "/") };
  });
}
