/** Leaves out what is unset, so that spreading the result over defaults keeps them. */
export function withoutUnset<T extends object>(values: T): T {
  return Object.fromEntries(Object.entries(values).filter(([, value]) => value !== undefined)) as T;
}
