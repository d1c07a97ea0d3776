import { searchPath } from "../../base/search-path.ts";
import type { Env } from "../../project/config/config.ts";

const WINDOWS = process.platform === "win32";

/** What programs need in order to run at all. None of these holds a credential, as a proxy's URL may. */
const BASICS = new Set([
  ..."PATH HOME USER LOGNAME SHELL TERM TMPDIR TZ LANG LC_ALL LC_CTYPE".split(" "),
  ..."XDG_CACHE_HOME XDG_CONFIG_HOME XDG_DATA_HOME NODE_EXTRA_CA_CERTS SSL_CERT_FILE SSL_CERT_DIR".split(" "),
  ..."APPDATA COMSPEC HOMEDRIVE HOMEPATH LOCALAPPDATA PATHEXT PROCESSOR_ARCHITECTURE PROGRAMDATA".split(" "),
  ..."PROGRAMFILES PROGRAMFILES(X86) PROGRAMW6432 SYSTEMDRIVE SYSTEMROOT TEMP TMP USERNAME".split(" "),
  ..."USERPROFILE WINDIR".split(" "),
]);

/** The basics of `parent` with `own` on top. */
export function childEnvironment(parent: Env, own: Readonly<Record<string, string>> = {}): Record<string, string> {
  const env: Record<string, string> = {};
  for (const [name, value] of Object.entries(parent)) {
    if (value !== undefined && BASICS.has(spelling(name))) env[spelling(name)] = value;
  }
  for (const [name, value] of Object.entries(own)) env[spelling(name)] = value;
  env.PATH = searchPath(env);
  return env;
}

export function isBasicVariable(name: string): boolean {
  return BASICS.has(name);
}

/** Windows ignores case, so `Path` must replace `PATH` and not stand beside it. */
function spelling(name: string): string {
  return WINDOWS && BASICS.has(name.toUpperCase()) ? name.toUpperCase() : name;
}
