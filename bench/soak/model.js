import { once } from "node:events";
import { scriptedModel } from "agent-serve/testing";

/** A memory holds 200 files, and two runs at once must not write the same one. */
let notes = 0;
function noteOf(order) {
  order.note ??= `/memories/${notes++ % 150}.md`;
  return order.note;
}

/** The arguments of each built-in tool, and what its result must have. Other tools echo the tag. */
const USES = {
  write_file: (tag, order) => [
    { file_path: order.agent === "writer" ? `/outputs/${tag}.txt` : noteOf(order), content: tag },
    "Wrote",
  ],
  read_file: (tag, order) => [{ file_path: noteOf(order) }, tag],
  search_knowledge: (tag) => [{ query: `spare key ${tag}` }, "lighthouse"],
};

/**
 * The model acts on the order that `orders` holds for the tag in the last user message. It calls the order's `tools`,
 * one a round, and then fails, hangs, or answers with all the tags and tool results that it was shown.
 */
export async function startModel(report) {
  const orders = new Map();
  const model = await scriptedModel(async ({ messages, signal }) => {
    model.requests.length = 0;
    const said = messages.filter(({ role }) => role === "user").map(({ content }) => JSON.stringify(content));
    const history = said.map((text) => text.match(/tag\d+x/)[0]);
    const tag = history.at(-1);
    const order = orders.get(tag);
    // Its caller has cancelled it and gone on.
    if (!order) return { status: 400 };
    if (!isValid(messages)) report(`The model was sent a broken history: ${JSON.stringify(messages)}`);
    const turn = messages.slice(messages.findLastIndex(({ role }) => role === "user"));
    if (order.agent === "reader" && !said.at(-1).includes(`file of ${tag}`)) report(`${tag} came without its file.`);
    // Equal calls would be answered with a nudge.
    const useOf = (at) => USES[order.tools[at]]?.(tag, order) ?? [{ text: tag, ...(at > 0 && { round: at }) }];
    const results = turn
      .filter(({ role }) => role === "tool")
      .map(({ content }, at) => {
        const [, wanted] = useOf(at);
        return wanted && content.includes(wanted) ? tag : content;
      });
    const name = order.tools[results.length];
    if (name) return { toolCalls: [{ id: `${tag}-${results.length}`, name, arguments: useOf(results.length)[0] }] };
    order.answers++;
    if (order.fail) return { status: 400, body: { error: { message: `refused ${tag}.` } } };
    await order.hold?.(once(signal, "abort"));
    return JSON.stringify({ history, results });
  });
  return { orders, env: model.env, close: model.close };
}

/** Whole turns, in which each tool call is followed by its result. */
function isValid(messages) {
  const shape = messages.map(({ role, tool_calls }) => (tool_calls?.length ? "c" : role[0])).join("");
  const paired = ({ role, tool_call_id }, index) =>
    role !== "tool" || messages[index - 1].tool_calls[0].id === tool_call_id;
  return /^s(u(ct)*a)*u(ct)*$/.test(shape) && messages.every(paired);
}
