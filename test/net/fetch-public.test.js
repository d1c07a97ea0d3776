import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { expect, test } from "vitest";
import { addressGuard, fetchPublic } from "../../src/net/fetch-public.ts";
import { HttpClient } from "../../src/net/http-client.ts";
import { listenInTest } from "../support/loopback.js";
import { portIn, proxyTo } from "../support/proxy.js";

const found = (...addresses) => addresses.map((address) => ({ address, family: address.includes(":") ? 6 : 4 }));

/** The guard's verdict alone: nothing is connected to. */
const verdict = (url, addresses = [], allowHosts = []) =>
  addressGuard(allowHosts, async () => found(...addresses))(new URL(url), 0);

test.each([
  ..."127.0.0.1 10.1.2.3 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 0.0.0.0 224.0.0.1 255.255.255.255".split(" "),
  ..."::1 :: fe80::1 fd00::1 fec0::1 ::ffff:10.0.0.1 ::7f00:1 64:ff9b::a00:1 2002:7f00:1::".split(" "),
])("a name that also has the address %s is refused", async (address) => {
  await expect(verdict("http://a.test", ["1.2.3.4", address])).rejects.toThrow(/a.test is refused.*web.allow_hosts/);
});

test.each(["http://2130706433", "http://0x7f.1", "http://[::ffff:127.0.0.1]", "file:///notes.txt", "ftp://a.test"])(
  "%s is refused",
  (url) => expect(verdict(url, ["1.2.3.4"])).rejects.toThrow("is refused"),
);

test("public addresses pass, and a listed host does whatever it is, but not its neighbours", async () => {
  const open = ["1.2.3.4", "2a00::1", "64:ff9b::102:304"];
  expect(await verdict("https://a.test", open)).toEqual(found(...open));
  const passes = (url) =>
    verdict(url, ["10.0.0.1"], ["wiki.test", "*.corp.test", "api.test:8080"]).then(
      () => true,
      () => false,
    );
  for (const host of ["WIKI.test.:81", "a.b.corp.test", "api.test:8080"])
    expect(await passes(`http://${host}`)).toBe(true);
  for (const host of ["a.wiki.test", "notcorp.test", "api.test", "wiki.test@b.test"])
    expect(await passes(`http://${host}`)).toBe(false);
});

async function stage(env = {}) {
  const asked = [];
  const url = await listenInTest(
    createServer((request, response) => {
      asked.push(`${request.headers.host}${request.url}`);
      const location = new URL(request.url, url).searchParams.get("to");
      response.writeHead(location ? 302 : 200, location ? { location } : {}).end("page");
    }),
  );
  const resolve = async (host) =>
    host === "inner.test" ? found("127.0.0.1") : Promise.reject(Object.assign(new Error(), { code: "ENOTFOUND" }));
  const get = (target, allowHosts = []) =>
    fetchPublic(
      target,
      { env, config: { web: { allowHosts } } },
      { signal: new AbortController().signal, mostBytes: 99, resolve },
    );
  return { url, port: portIn(url), asked, get };
}

test("a private address is refused after DNS and on a redirect, before any request", async () => {
  const { url, port, asked, get } = await stage();
  await expect(get(url)).rejects.toThrow("private, loopback or link-local");
  await expect(get(`http://inner.test:${port}`)).rejects.toThrow("private, loopback or link-local");
  expect(asked).toEqual([]);
  await expect(get(`${url}/?to=http://inner.test:${port}/secret`, ["127.0.0.1"])).rejects.toThrow(
    "The redirect to inner.test",
  );
  expect(asked).toHaveLength(1);
  expect(await get(`${url}/?to=/next`, ["127.0.0.1"])).toMatchObject({
    url: `${url}/next`,
    bytes: Buffer.from("page"),
  });
});

test("behind a proxy, a private name and one that only the proxy knows are refused unless listed", async () => {
  const env = {};
  const { port, get } = await stage(env);
  const proxy = await proxyTo({ "inner.test:80": port, "hidden.test:80": port });
  env.HTTP_PROXY = proxy.url;
  await expect(get("http://inner.test")).rejects.toThrow("private, loopback or link-local");
  await expect(get("http://hidden.test")).rejects.toThrow(/ENOTFOUND.*web.allow_hosts/);
  expect(proxy.asked).toEqual([]);
  expect((await get("http://hidden.test", ["hidden.test"])).status).toBe(200);
});

test("the address that was checked is the one used, with a proxy too", async () => {
  const { port, asked } = await stage();
  const proxy = await proxyTo({ [`127.0.0.1:${port}`]: port });
  for (const env of [{}, { HTTP_PROXY: proxy.url }]) {
    const response = await new HttpClient(env).send(new URL(`http://pinned.test:${port}/a`), {
      addresses: found("127.0.0.1"),
    });
    expect(await text(response)).toBe("page");
  }
  expect(asked).toEqual([`pinned.test:${port}/a`, `pinned.test:${port}/a`]);
  expect(proxy.asked).toEqual([`CONNECT 127.0.0.1:${port}`]);
});
