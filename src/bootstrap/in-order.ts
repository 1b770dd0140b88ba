/** Like `Promise.all`, but fails as the first in the list does, not the fastest. One cause often fails them all. */
export async function inOrder<const T extends readonly unknown[]>(
  work: T,
): Promise<{ -readonly [K in keyof T]: Awaited<T[K]> }> {
  await Promise.allSettled(work);
  for (const item of work) await item;
  return Promise.all(work);
}
