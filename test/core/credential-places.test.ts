import { expect, test } from "vitest";
import { credentialPlaces, credentialsAt } from "../../src/core/credential-places.ts";
import { Credential } from "../../src/core/credentials.ts";
import { Masker } from "../../src/core/masker.ts";
import { Numeral, Secret, type Value } from "../../src/core/values.ts";

/** What a later run, which has none of the variables, prints of a text. */
function later(state: Value, credentials: string[]) {
  const earlier = new Masker();
  earlier.add(credentials.map((text) => new Credential(text)));
  const places = credentialPlaces(state, earlier);
  const masker = new Masker();
  masker.add(credentialsAt(state, places));
  return { places, mask: (text: string) => masker.mask(text) };
}

test("credentials are found again by their places, in texts, keys and numbers, and the places hold none", () => {
  const state = {
    url: "db://app:first-marker@host/second-marker",
    users: { admin: "none", "user.second-marker": { keys: ["third-marker"] } },
    pin: Numeral.of(31415926),
  };
  const { places, mask } = later(state, ["first-marker", "second-marker", "third-marker", "31415926"]);
  expect(mask(`${state.url} third-marker 31415926 admin`)).toBe(
    "db://app:(secret)@host/(secret) (secret) (secret) admin",
  );
  expect(JSON.stringify(places)).not.toMatch(/marker|3141/);
  expect(later({ "only-in-a-key": true }, ["only-in-a-key"]).mask("only-in-a-key")).toBe("(secret)");
});

test("a credential in a JSON text is hidden also where a tool shows that text decoded", () => {
  const { mask } = later({ policy: '{"password":"a\\u0026b\\"marker"}' }, ['a&b"marker']);
  expect(mask('password = "a&b\\"marker"')).toBe('password = "(secret)"');
});

test("a placeholder and a marked secret get no place, and a place that is gone gives nothing", () => {
  expect(later({ engine: "postgres", key: new Secret("key-marker") }, ["postgres", "key-marker"]).places).toEqual([]);
  const { places } = later({ list: ["db://key-marker@host"] }, ["key-marker"]);
  for (const state of [{}, { list: "text" }, { list: ["db"] }]) expect(credentialsAt(state, places)).toEqual([]);
});
