import type { SessionConfigOption, SessionModeState } from "@agentclientprotocol/sdk";
import { clip } from "../../base/text.ts";
import type { AgentInfo } from "../../harness/harness.ts";

export const MODE_OPTION = "mode";

const DESCRIPTION_CHARS = 200;

export interface ModeChoices {
  readonly modes: SessionModeState;
  readonly configOptions: SessionConfigOption[];
}

/** One mode for each agent. They are a config option too, since only that list can change during a session. */
export function choicesOf(agents: readonly AgentInfo[], current: string): ModeChoices {
  const availableModes = agents.map(({ name, title, description }) => ({
    id: name,
    name: title ?? titleCase(name),
    description: clip(description, DESCRIPTION_CHARS),
  }));
  const options = availableModes.map(({ id, ...shown }) => ({ value: id, ...shown }));
  return {
    modes: { currentModeId: current, availableModes },
    configOptions: [
      { id: MODE_OPTION, name: "Agent", category: "mode", type: "select", currentValue: current, options },
    ],
  };
}

function titleCase(name: string): string {
  return name.replace(/[_-]+/g, " ").replace(/(?<=^| )\p{Ll}/gu, (letter) => letter.toUpperCase());
}
