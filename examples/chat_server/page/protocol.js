// A small client of the AI SDK's UI message stream. With `useChat`, you need none of this.

/** Post the conversation, and yield the chunks of the answer. */
export async function* chunks(messages, signal) {
  const headers = { "content-type": "application/json" };
  const response = await fetch("api/chat", { method: "POST", headers, body: JSON.stringify({ messages }), signal });
  if (!response.ok) throw new Error(`The server answered ${response.status}.`);
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ; ) {
    const { value, done } = await reader.read();
    if (done) throw new Error("The connection was lost.");
    const frames = (rest + value).split("\n\n");
    rest = frames.pop();
    for (const frame of frames) {
      const data = frame.slice("data: ".length);
      if (data === "[DONE]") return;
      yield JSON.parse(data);
    }
  }
}

/** Add one chunk to an assistant's message. */
export function apply({ parts }, chunk) {
  const { type, id, toolCallId, providerMetadata } = chunk;
  const block = () => parts.findLast((part) => part.id === id);
  const updateTool = (fields) => {
    let part = parts.findLast((each) => each.toolCallId === toolCallId);
    if (!part) parts.push((part = { type: `tool-${chunk.toolName}`, toolCallId }));
    Object.assign(part, fields);
  };
  switch (type) {
    case "start-step":
      return parts.push({ type: "step-start" });
    case "reset-step":
      return parts.splice(parts.findLastIndex((part) => part.type === "step-start") + 1);
    case "text-start":
    case "reasoning-start":
      return parts.push({ type: type.replace("-start", ""), id, text: "" });
    case "text-delta":
    case "reasoning-delta":
      return (block().text += chunk.delta);
    case "text-end":
    case "reasoning-end":
      return Object.assign(block(), { providerMetadata });
    case "tool-input-start":
      return updateTool({ state: "input-streaming" });
    case "tool-input-available": {
      const { input, providerExecuted } = chunk;
      return updateTool({ state: "input-available", input, providerExecuted, callProviderMetadata: providerMetadata });
    }
    case "tool-approval-request":
      return updateTool({ state: "approval-requested", approval: { id: chunk.approvalId, isAutomatic: chunk.isAutomatic } });
    case "tool-approval-response":
      return decide(parts.findLast((part) => part.approval?.id === chunk.approvalId), chunk.approved);
    case "tool-output-available":
    case "tool-output-error":
    case "tool-output-denied":
      return updateTool({ state: type.replace("tool-", ""), output: chunk.output, errorText: chunk.errorText });
    case "source-url":
    case "source-document":
    case "custom":
      return parts.push(chunk);
    case "error":
      throw new Error(chunk.errorText);
  }
}

export function decide(part, approved) {
  Object.assign(part, { state: "approval-responded", approval: { ...part.approval, approved } });
}
