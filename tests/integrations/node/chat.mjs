// The class behind `useChat`, driven over standard input and output, one JSON value a line.
// It writes {request} for each POST and reads the response's text; after each action it writes the chat's state.
import { createInterface } from "node:readline";
import {
  AbstractChat,
  DefaultChatTransport,
  UI_MESSAGE_STREAM_HEADERS,
  lastAssistantMessageIsCompleteWithApprovalResponses,
  lastAssistantMessageIsCompleteWithToolCalls,
  validateUIMessages,
} from "ai";

const lines = createInterface({ input: process.stdin })[Symbol.asyncIterator]();
const read = async () => JSON.parse((await lines.next()).value ?? "null");
const write = (value) => console.log(JSON.stringify(value));

async function fetch(_, { body }) {
  write({ request: JSON.parse(body) });
  return new Response(await read());
}

const state = {
  status: "ready",
  messages: [],
  pushMessage: (message) => state.messages.push(structuredClone(message)),
  popMessage: () => state.messages.pop(),
  replaceMessage: (index, message) => (state.messages[index] = structuredClone(message)),
  snapshot: structuredClone,
};
let finishReason, outputs; // With `outputs`, by tool name, the client runs tools of its own.
const [data, called] = [[], []];
const chat = new (class extends AbstractChat {})({
  state,
  transport: new DefaultChatTransport({ fetch }),
  sendAutomaticallyWhen: (options) =>
    lastAssistantMessageIsCompleteWithApprovalResponses(options) ||
    (outputs !== undefined && lastAssistantMessageIsCompleteWithToolCalls(options)),
  onToolCall: ({ toolCall: { toolName, toolCallId } }) => {
    called.push(toolName);
    if (outputs?.[toolName]) chat.addToolOutput({ toolCallId, ...outputs[toolName] });
  },
  onData: (part) => data.push(part),
  onFinish: (end) => (finishReason = end.finishReason),
});

for (let action; (action = await read()); ) {
  outputs = action.outputs ?? outputs;
  if (action.load) chat.messages = action.load;
  if (action.send) await chat.sendMessage(action.send);
  for (const decision of action.decide ?? []) await chat.addToolApprovalResponse(decision);
  if (action.output) await chat.addToolOutput(action.output);
  // A post that the client makes by itself begins within the same turn of the event loop.
  do await new Promise((resolve) => setTimeout(resolve, 1));
  while (["submitted", "streaming"].includes(chat.status));
  const { messages, status, error } = chat;
  const whole = messages.filter((message) => message.parts.length);
  if (whole.length) await validateUIMessages({ messages: whole });
  write({ messages, status, error: error?.message, finishReason, data, called, headers: UI_MESSAGE_STREAM_HEADERS });
}
