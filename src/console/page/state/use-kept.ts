import { useLayoutEffect, useState } from "preact/hooks";
import { parseJson } from "../../../base/json.ts";
import { useSession } from "./session.ts";

const values = new Map<string, unknown>();
const readers = new Set<(key: string) => void>();

/** State that outlasts its component. Unless it is `inMemory`, it also outlasts a reload of the tab. */
export function useKept<T>(name: string, initial: T, { inMemory = false } = {}): [T, (value: T) => void] {
  const key = `${useSession().server.principal} ${name}`;
  const [, render] = useState({});
  useLayoutEffect(() => {
    const reader = (changed: string): unknown => changed === key && render({});
    readers.add(reader);
    return () => void readers.delete(reader);
  }, [key]);
  if (!values.has(key)) values.set(key, parseJson(sessionStorage.getItem(key) ?? ""));

  function keep(value: T): void {
    values.set(key, value);
    for (const reader of readers) reader(key);
    try {
      if (value === undefined) sessionStorage.removeItem(key);
      else if (!inMemory) sessionStorage.setItem(key, JSON.stringify(value));
    } catch {
      // The tab's storage is full, so a reload must not bring back an older value.
      sessionStorage.removeItem(key);
    }
  }
  return [(values.get(key) as T | undefined) ?? initial, keep];
}
