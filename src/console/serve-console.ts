import { fileURLToPath } from "node:url";
import { Router } from "express";
import { VERSION } from "../base/version.ts";
import type { FrontOptions } from "../fronts/front.ts";
import type { HttpFront } from "../http/http-options.ts";
import { refuse } from "../http/refusal.ts";

/** Relative to the bundle in `dist`. */
const PAGE_FOLDER = fileURLToPath(new URL("console", import.meta.url));

const PAGE_HEADERS = {
  "Content-Security-Policy": [
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "connect-src 'self'",
    "img-src 'self' data:",
    "media-src data:",
    "base-uri 'none'",
    "form-action 'none'",
    // In a frame, another site could trick a person into pressing Approve.
    "frame-ancestors 'none'",
  ].join("; "),
  "Cross-Origin-Opener-Policy": "same-origin",
  "Referrer-Policy": "same-origin",
  "X-Content-Type-Options": "nosniff",
};

/** The console's static files. They need no token: all that the page shows comes from the REST API, which does. */
export function consoleOverHttp(_options: FrontOptions): HttpFront {
  const publicRoutes = Router()
    .get("/", (request, response) => {
      response.vary("Accept");
      if (request.accepts("text/plain", "text/html") === "text/html") {
        response.set(PAGE_HEADERS).sendFile("index.html", { root: PAGE_FOLDER });
      } else {
        response.type("text/plain").send(`agent-serve ${VERSION}. Open this address in a browser for the console.\n`);
      }
    })
    .get("/console/:file", (request, response) => {
      response.set(PAGE_HEADERS).sendFile(request.params.file, { root: PAGE_FOLDER }, (error) => {
        // The error would name the folder.
        if (error && !response.headersSent)
          refuse(response, { code: "not_found", detail: "The console has no such file." });
      });
    });
  return { routes: Router(), publicRoutes, close: async () => {} };
}
