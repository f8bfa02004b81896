// A small client of the server's routes, and of the AI SDK's UI message stream.

/** Send a request. An error's message is a sentence for the user. */
export async function request(path, { body, signal = AbortSignal.timeout(20_000) } = {}) {
  const post = body && { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(`api/${path}`, { cache: "no-store", signal, ...post }).catch(() => null);
  if (!response || response.status >= 500) throw new Error("The server could not be reached.");
  if (!response.ok) throw new Error("The server refused the request.");
  return response;
}

/** Give the chunks of a stream. It throws if the stream is cut off before its end. */
export async function* chunks(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ; ) {
    const { value, done } = await reader.read();
    if (done) throw new Error("The connection was lost.");
    const frames = (rest + value).split("\n\n");
    rest = frames.pop();
    for (const frame of frames.filter((each) => each.startsWith("data: "))) {
      const data = frame.slice("data: ".length);
      if (data === "[DONE]") return;
      yield JSON.parse(data);
    }
  }
}

/** Add one chunk to an assistant's message. */
export function apply(message, chunk) {
  const { parts } = message;
  const { type, toolCallId } = chunk;
  const updateTool = (fields) => {
    const step = parts.slice(parts.findLastIndex((each) => each.type === "step-start"));
    let part = step.find((each) => each.toolCallId === toolCallId);
    if (!part) parts.push((part = { type: `tool-${chunk.toolName}`, toolCallId }));
    Object.assign(part, fields);
  };
  switch (type) {
    case "message-metadata":
      return (message.metadata = { ...message.metadata, ...chunk.messageMetadata });
    case "start-step":
      return parts.push({ type: "step-start" });
    case "reset-step":
      return parts.splice(parts.findLastIndex((part) => part.type === "step-start") + 1);
    case "text-start":
    case "reasoning-start":
      return parts.push({ type: type.replace("-start", ""), text: "" });
    case "text-delta":
    case "reasoning-delta":
      return (parts.findLast((part) => `${part.type}-delta` === type).text += chunk.delta);
    case "tool-input-start":
      return updateTool({ state: "input-streaming" });
    case "tool-input-available":
      return updateTool({ state: "input-available", input: chunk.input });
    case "tool-input-error":
      return updateTool({ state: "output-error", input: chunk.input, errorText: chunk.errorText });
    case "tool-approval-request":
      return updateTool({ state: "approval-requested", approval: { id: chunk.approvalId } });
    case "tool-approval-response":
      return Object.assign(
        parts.findLast((part) => part.approval?.id === chunk.approvalId),
        { state: "approval-responded", approval: { id: chunk.approvalId, approved: chunk.approved } },
      );
    case "tool-output-available":
    case "tool-output-error":
    case "tool-output-denied":
      return updateTool({ state: type.replace("tool-", ""), output: chunk.output, errorText: chunk.errorText });
    case "source-url":
    case "source-document":
    case "steering-message":
      return parts.push(chunk);
  }
}
