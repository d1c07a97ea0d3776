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

/** Whether the server, or its limit for this role or database, has no room for another connection. */
export function isFull(error: unknown): boolean {
  return systemCodeOf(error) === "53300";
}

/**
 * A pooler in transaction mode lends one server connection to many clients, which mixes up their settings, prepared
 * statements and locks. It shows when two clients are served by one backend, or one client by two.
 */
export async function refuseTransactionPooler(url: string): Promise<void> {
  const [one, other] = [new pg.Client(clientConfig(url)), new pg.Client(clientConfig(url))];
  const backendOf = async (client: pg.Client): Promise<number> =>
    (await client.query("SELECT pg_backend_pid() AS pid")).rows[0].pid;
  let isPooled = false;
  try {
    await Promise.all([one, other].map((client) => client.on("error", () => {}).connect()));
    const first = await backendOf(one);
    // The transaction keeps its backend, so a pooler must find the first client another, or have given it away.
    await other.query("BEGIN");
    isPooled = (await backendOf(other)) === first || (await backendOf(one)) !== first;
    await other.query("ROLLBACK");
    isPooled ||= (await backendOf(one)) !== first;
  } catch (error) {
    // Poolers run out of connections with another code.
    if (!isFull(error)) throw postgresFailure(placeOf(url), error);
  } finally {
    await Promise.allSettled([one.end(), other.end()]);
  }
  if (!isPooled) return;
  const reason =
    "This is a connection pooler in transaction mode, such as PgBouncer, and the store needs session locks and settings.";
  throw storeFailed(placeOf(url), reason, "Use pool_mode = session, or the database's own address.");
}

/** Whether the connection failed, or the server is starting, stopping, or has become a standby. */
export function isAway(error: unknown): boolean {
  if (error instanceof AgentServeError) return false;
  return !(error instanceof pg.DatabaseError) || /^(08|57P|25P03|25006)/.test(systemCodeOf(error));
}
