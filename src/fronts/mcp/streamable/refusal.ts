import type { Request, Response } from "express";
import { isJsonObject } from "../../../base/json.ts";
import type { RequestLocals } from "../../../http/http-options.ts";

export type McpResponse = Response<unknown, RequestLocals>;

/** An HTTP request that breaks the transport's rules. Clients act on its status and its JSON-RPC code. */
export class TransportRefusal extends Error {
  readonly #status: number;
  readonly #code: number;

  constructor(status: number, message: string, code = -32_000) {
    super(message);
    this.#status = status;
    this.#code = code;
  }

  answer({ body }: Request, response: Response): void {
    const { id, method } = isJsonObject(body) ? body : {};
    const known = method !== undefined && (typeof id === "string" || typeof id === "number");
    const error = { code: this.#code, message: this.message };
    response.status(this.#status).json({ jsonrpc: "2.0", id: known ? id : null, error });
  }
}

export function requireAccept(request: Request, ...types: string[]): void {
  const { accept = "" } = request.headers;
  if (types.every((type) => accept.includes(type) || request.accepts(type))) return;
  throw new TransportRefusal(406, `The Accept header must allow ${types.join(" and ")}.`);
}
