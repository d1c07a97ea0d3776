import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { connect } from "node:net";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

const MS_PER_TICK = 10;
const STOP_MS = 15000;

/** A process under measurement. Its log is read from a pipe, as a host or a container's runtime would. */
export class Child {
  #process;
  #log = "";

  constructor([command, ...args], cwd, env) {
    this.spawnedAt = performance.now();
    this.#process = spawn(command, args, { cwd, env });
    this.#process.stderr.on("data", (chunk) => {
      this.#log = (this.#log + chunk).slice(-2000);
    });
    this.lines = createInterface({ input: this.#process.stdout });
    /** Gives an error that tells how it ended. */
    this.ended = once(this.#process, "exit").then(
      ([code, signal]) => new Error(`${command} ended with ${code ?? signal}:\n${this.#log}`),
      (error) => error,
    );
  }

  write(line) {
    this.#process.stdin.write(`${line}\n`);
  }

  async listensOn(port) {
    for (;;) {
      const socket = connect(port, "127.0.0.1");
      const refused = await once(socket, "connect").then(
        () => false,
        () => true,
      );
      socket.destroy();
      if (!refused) return;
      const ended = await Promise.race([this.ended, sleep(20)]);
      if (ended) throw ended;
    }
  }

  /** User and system time of all its threads. */
  cpuMs() {
    const fields = this.#read("stat").split(") ").at(-1).split(" ");
    return (Number(fields[11]) + Number(fields[12])) * MS_PER_TICK;
  }

  rssMb() {
    return this.#statusMb("VmRSS");
  }

  /** To files, pipes and sockets alike. */
  writtenMb() {
    return Number(/wchar: (\d+)/.exec(this.#read("io"))[1]) / 1e6;
  }

  peakMb() {
    return this.#statusMb("VmHWM");
  }

  async stop() {
    this.#process.kill("SIGTERM");
    const force = setTimeout(() => this.#process.kill("SIGKILL"), STOP_MS);
    await this.ended;
    clearTimeout(force);
  }

  #statusMb(field) {
    return (Number(new RegExp(`${field}:\\s+(\\d+)`).exec(this.#read("status"))[1]) * 1024) / 1e6;
  }

  #read(file) {
    return readFileSync(`/proc/${this.#process.pid}/${file}`, "utf8");
  }
}
