import pg from "pg";
import { AgentServeError, messageOf, systemCodeOf } from "../../base/errors.ts";
import { storeFailed } from "../store.ts";

export const SCHEMA = "agent_serve";

/**
 * Made after connecting, since poolers refuse them as start-up parameters. A stalled replica's transaction is ended
 * before the others take it for dead, so that its row locks are not in their way.
 */
export const SESSION_SETTINGS = `SET search_path = ${SCHEMA}; SET statement_timeout = '12s';
  SET idle_in_transaction_session_timeout = '10s'; SET default_transaction_isolation = 'read committed'`;

export function clientConfig(url: string): pg.ClientConfig {
  const types = new pg.TypeOverrides();
  types.setTypeParser(pg.types.builtins.INT8, Number);
  return {
    connectionString: url,
    fallback_application_name: "agent-serve",
    connectionTimeoutMillis: 5000,
    query_timeout: 13_000,
    keepAlive: true,
    keepAliveInitialDelayMillis: 10_000,
    types,
  };
}

/** The URL without its user, password and query, any of which may be secret. */
export function placeOf(url: string): string {
  const { host, pathname } = new URL(url.replace("@/", "@localhost/"));
  return `postgres://${host}${pathname}`;
}

export function postgresFailure(place: string, error: unknown): AgentServeError {
  if (error instanceof AgentServeError) return error;
  // When every address of a host refuses, Node gives a code and no message.
  const detail = messageOf(error) || systemCodeOf(error);
  return storeFailed(place, `${isAway(error) ? "The database cannot be reached" : "The database refused"}: ${detail}.`);
}

/** Whether the connection failed, or the server is starting, stopping, or has become a standby. */
export function isAway(error: unknown): boolean {
  if (error instanceof AgentServeError) return false;
  return !(error instanceof pg.DatabaseError) || /^(08|57P|25P03|25006)/.test(systemCodeOf(error));
}
