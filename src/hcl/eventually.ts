/**
 * A result that is a promise only where something had to be waited for. Most files need no I/O, and an estate has
 * thousands of them, so evaluation makes no promise of its own. `await` takes either form.
 */
export type Eventually<T> = T | Promise<T>;

export function andThen<T, U>(value: Eventually<T>, next: (value: T) => Eventually<U>): Eventually<U> {
  return value instanceof Promise ? value.then(next) : next(value);
}

/** Like `map`, but each item waits for the one before it, so that commands run in the order in which they are written. */
export function inTurn<T, U>(items: readonly T[], work: (item: T, index: number) => Eventually<U>): Eventually<U[]> {
  const results: U[] = [];
  const finish = async (pending: Promise<U>): Promise<U[]> => {
    results.push(await pending);
    while (results.length < items.length) results.push(await work(items[results.length] as T, results.length));
    return results;
  };
  for (const item of items) {
    const result = work(item, results.length);
    if (result instanceof Promise) return finish(result);
    results.push(result);
  }
  return results;
}

/** `try` and `catch`, for work that may fail now or later. */
export function attempt<T, U>(
  work: () => Eventually<T>,
  recover: (thrown: unknown) => Eventually<U>,
): Eventually<T | U> {
  try {
    const result = work();
    return result instanceof Promise ? result.catch(recover) : result;
  } catch (thrown) {
    return recover(thrown);
  }
}

/** Loads something on first use. Once it is there, it is given with no promise. */
export function onFirstUse<T>(load: () => Promise<T>): () => Eventually<T> {
  let loaded: Eventually<T> | undefined;
  return () => {
    loaded ??= load().then((value) => {
      loaded = value;
      return value;
    });
    return loaded;
  };
}
