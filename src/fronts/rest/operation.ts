import type { Request, Response } from "express";
import type * as z from "zod";
import type { Principal } from "../../harness/harness.ts";
import type { RequestLocals } from "../../http/http-options.ts";
import type { FrontOptions } from "../front.ts";

/** One request, with its body and query checked. */
export interface RestCall<Body = unknown, Query = unknown> extends FrontOptions {
  readonly request: Request;
  readonly response: Response<unknown, RequestLocals>;
  readonly principal: Principal;
  /** The path's first parameter: an agent's name or a run's id. */
  readonly target: string;
  readonly body: Body;
  readonly query: Query;
  /** Fires when the server closes. */
  readonly closing: AbortSignal;
}

/** A route. The router and the OpenAPI document are both made from these. */
export interface Operation<Body = unknown, Query = unknown> {
  readonly id: string;
  readonly method: "get" | "post" | "delete";
  /** As OpenAPI spells it. */
  readonly path: string;
  readonly summary: string;
  readonly body?: z.ZodType<Body>;
  readonly query?: z.ZodType<Query>;
  /** What 200 holds, as JSON or as events. With neither, success is 204. */
  readonly json?: z.ZodType;
  readonly events?: z.ZodType;
  /** Whether 200 holds a file of any type. */
  readonly downloads?: boolean;
  /** Whether it may answer 202, with a run that goes on. */
  readonly detaches?: boolean;
  /** Gives the JSON to send, unless it has answered by itself. */
  handle(call: RestCall<Body, Query>): unknown;
}

/** Ties the types of a handler to its schemas. */
export function operation<Body, Query>(definition: Operation<Body, Query>): Operation {
  return definition;
}
