/** Remembers what `make` resolves to. A failure is not remembered, so the next call tries again. */
export function once<T>(make: () => Promise<T>): () => Promise<T> {
  let made: Promise<T> | undefined;
  return () => {
    made ??= make().catch((error: unknown) => {
      made = undefined;
      throw error;
    });
    return made;
  };
}

/** `once`, for each key. */
export function onceEach<K extends object, T>(make: (key: K) => Promise<T>): (key: K) => Promise<T> {
  const makers = new WeakMap<K, () => Promise<T>>();
  return (key) => {
    const maker = makers.get(key) ?? once(() => make(key));
    makers.set(key, maker);
    return maker();
  };
}
