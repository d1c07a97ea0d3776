import { createServer, request as forward } from "node:http";
import { connect } from "node:net";
import { generate } from "selfsigned";
import { listenInTest } from "./loopback.js";

/**
 * A forward proxy that knows only `routes`, from `host:port` to a port on loopback, and refuses all else.
 * `asked` has the method and target of each request, and `logins` its Proxy-Authorization.
 */
export async function proxyTo(routes) {
  const asked = [];
  const logins = [];
  const portFor = ({ method, url, headers }, target) => {
    asked.push(`${method} ${url}`);
    logins.push(headers["proxy-authorization"]);
    return routes[target];
  };
  const server = createServer((request, response) => {
    const { hostname, port: named, pathname, search } = new URL(request.url);
    const port = portFor(request, `${hostname}:${named || 80}`);
    if (!port) return response.writeHead(502).end();
    const { method, headers } = request;
    const onward = forward({ host: "127.0.0.1", port, method, headers, path: pathname + search }, (answer) => {
      response.writeHead(answer.statusCode, answer.headers).flushHeaders();
      answer.on("error", () => response.destroy()).pipe(response);
    });
    request.pipe(onward.on("error", () => response.destroy()));
  });
  server.on("connect", (request, socket) => {
    socket.on("error", () => {});
    const port = portFor(request, request.url);
    if (!port) return socket.end("HTTP/1.1 403 Forbidden\r\n\r\n");
    const onward = connect(port, "127.0.0.1", () => socket.write("HTTP/1.1 200 OK\r\n\r\n"));
    socket.pipe(onward.on("error", () => socket.destroy())).pipe(socket);
  });
  return { url: await listenInTest(server), asked, logins };
}

export const portIn = (url) => Number(new URL(url).port);

/** A self-signed certificate for these names, as a TLS server takes it. */
export async function certificateFor(...names) {
  const extensions = [{ name: "subjectAltName", altNames: names.map((value) => ({ type: 2, value })) }];
  const made = await generate([{ name: "commonName", value: names[0] }], {
    keyType: "ec",
    algorithm: "sha256",
    extensions,
  });
  return { key: made.private, cert: made.cert };
}
