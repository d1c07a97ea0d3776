import type { VNode } from "preact";
import type { Json } from "../api.ts";

/** Members with these roles run side by side, or are chosen among. The others follow one another. */
const SIDE_BY_SIDE = new Set(["fan_out", "worker", "agent", "source"]);

const CAPTIONS: Readonly<Record<string, string>> = {
  fan_out: "in parallel",
  fan_in: "merged by",
  evaluator: "judged by",
};

/** The agent, then the stages that a call goes through. An agent with no members is drawn with its tools' sources. */
export function Workflow({ details }: { details: Json<"AgentDetails"> }): VNode {
  const sources = new Set(details.tools.map(({ source }) => source).filter((source) => source !== "agent"));
  const leaves = [...sources].map((source) => ({
    name: source.replace(/^upstream:/, ""),
    type: "tools",
    role: "source",
    members: [],
  }));
  return (
    <div class="workflow">
      <Flow member={{ ...details, role: "root", members: [...details.members, ...leaves] }} />
    </div>
  );
}

function Flow({ member: { name, type, role, members } }: { member: Json<"Member"> }): VNode {
  return (
    <div class={members.length > 0 && role !== "root" ? "flow nested" : "flow"}>
      <div class={`node role-${role}`}>
        {name} <small>{type.replaceAll("_", " ")}</small>
      </div>
      {Object.entries(stagesOf(members)).map(([index, stage]) => (
        <div key={index} class="flow">
          <div class={`edge role-${stage[0].role}`}>
            <small>{CAPTIONS[stage[0].role]}</small>
          </div>
          <div class={stage.length > 1 ? "stage several" : "stage"}>
            {stage.map((member) => (
              <Flow key={member.name} member={member} />
            ))}
          </div>
        </div>
      ))}
    </div>
  );
}

function stagesOf(members: readonly Json<"Member">[]): [Json<"Member">, ...Json<"Member">[]][] {
  const stages: [Json<"Member">, ...Json<"Member">[]][] = [];
  for (const member of members) {
    const last = stages.at(-1);
    if (last && SIDE_BY_SIDE.has(member.role) && SIDE_BY_SIDE.has(last[0].role)) last.push(member);
    else stages.push([member]);
  }
  return stages;
}
