// Draws the chat. Everything that a model or a tool wrote reaches the page as text, never as HTML.
// Nodes stay in place and text is only appended, so that a selection, the focus and the scroll position survive.

export const $ = (selector) => document.querySelector(selector);
const keys = new WeakMap(); // From an element to what it was made for.
let endScrolledTo = 0;

/**
 * `page.decisions` has those that the server has not confirmed yet, by approval id. `page.editing` is the message that
 * the form holds. `page.decide(part, approved)`, `page.edit(message)` and `page.regenerate()` are the buttons' actions.
 */
export function draw({ messages, queued, busy }, page) {
  const main = $("main");
  const isAtEnd = main.scrollTop === endScrolledTo || main.scrollHeight - main.scrollTop - main.clientHeight < 8;
  const isAnswering = busy && messages.at(-1)?.role === "assistant";
  const turns = [...messages, ...queued].map((message) => {
    const { parts, metadata = {} } = message;
    const [isLast, isQueued] = [message === messages.at(-1), queued.includes(message)];
    const isAsking = parts.some((part) => part.state === "approval-requested");
    const context = { ...page, isRunning: isLast && busy && !isAsking };
    const update = (node) => {
      const [above, article, below] = node.children;
      place(above, [metadata.restarted && textView("note", "The answer was cut off, so it starts over.")]);
      place(article, [...parts.map((part) => partView(part, context)), endView(metadata)]);
      place(below, [
        isQueued && textView("note", "Waiting"),
        metadata.refused && textView("note error", "Refused. The model will not see this message again."),
        message.role === "user" && !isQueued && buttonView("Edit", () => page.edit(message)),
        isLast && !busy && buttonView("Regenerate", page.regenerate),
      ]);
      node.className = `turn from-${message.role}`;
      node.classList.toggle("editing", message.id === page.editing?.id);
      article.className = isQueued ? "user queued" : message.role;
      article.ariaBusy = String(isLast && isAnswering);
    };
    const make = () => element("div", "", element("div", "beside"), element("article"), element("div", "beside"));
    return { key: message.id, make, update };
  });
  place($("#log"), turns);
  $("#log").classList.toggle("waiting", busy && !isAnswering);
  $("#welcome").hidden = turns.length > 0;
  $("#editing").hidden = $("#save").hidden = !page.editing;
  $("#send").hidden = busy || Boolean(page.editing);
  $("#steer").hidden = !busy || Boolean(page.editing);
  $("#stop").hidden = !busy;
  $("#prompt").placeholder = busy ? "Add to it" : "Send a message";
  if (isAtEnd) main.scrollTop = main.scrollHeight;
  endScrolledTo = isAtEnd ? main.scrollTop : null;
}

export function drawList(chats, currentId) {
  const link = ({ id, title }) => ({
    key: id,
    make: () => Object.assign(element("a"), { href: `#${encodeURIComponent(id)}`, dir: "auto" }),
    update: (node) => Object.assign(node, { ariaCurrent: id === currentId ? "page" : null, title, text: title }),
  });
  place($("#chats"), chats.map(link));
}

/** Give `parent` a child for each view that is not falsy, keeping those whose key is unchanged. */
function place(parent, views) {
  const old = Map.groupBy(parent.children, (node) => keys.get(node));
  const nodes = views.filter(Boolean).map(({ key, make, update }) => {
    const node = old.get(key)?.shift() ?? make();
    keys.set(node, key);
    update?.(node);
    return node;
  });
  for (const node of [...old.values()].flat()) node.remove();
  let next = parent.firstElementChild;
  for (const node of nodes) node === next ? (next = next.nextElementSibling) : parent.insertBefore(node, next);
}

function element(tag, className = "", ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

function partView(part, context) {
  const { type, text, url, title } = part;
  if (type.startsWith("tool-")) return toolView(part, context);
  if (type === "steering-message") return steeringView(part);
  if (text) return textView(type, text);
  if (type !== "source-url" || !/^https?:\/\//i.test(url)) return null;
  const link = { href: url, target: "_blank", rel: "noreferrer" };
  return { key: url, make: () => Object.assign(element("a", "source", title ?? url), link) };
}

function textView(className, text) {
  const update = ({ firstChild: shown }) => {
    if (shown.data === text) return;
    if (text.startsWith(shown.data)) shown.appendData(text.slice(shown.length));
    else shown.data = text;
  };
  return { key: className, make: () => Object.assign(element("p", className, ""), { dir: "auto" }), update };
}

function buttonView(text, onclick) {
  return { key: text, make: () => element("button", "quiet", text), update: (node) => (node.onclick = onclick) };
}

export function textOf({ parts }) {
  return parts.flatMap((each) => each.text ?? []).join("\n");
}

function steeringView(part) {
  const { id, metadata } = part;
  const update = (node) => place(node, [textView("user", textOf(part)), metadata?.refused && textView("note error", "Refused.")]);
  return { key: id, make: () => element("div", "steering"), update };
}

function endView({ error, aborted }) {
  return error ? textView("end error", error) : aborted && textView("end", "Stopped.");
}

function toolView(part, context) {
  const [tone, label] = status(part, context);
  const make = () => {
    const value = (tag, className, data) =>
      Object.assign(element(tag, className, typeof data === "string" ? data : JSON.stringify(data)), { dir: "auto" });
    const name = element("code", "", part.type.slice("tool-".length));
    const input = typeof part.input === "object" ? Object.entries(part.input ?? {}) : [];
    const fields = input.flatMap(([field, data]) => [element("dt", "", field), value("dd", "", data)]);
    const head = element("div", "head", name, element("span", "status", label));
    const card = element("div", `tool ${tone}`, head, element("dl", "", ...fields));
    const result = label === "Not run" ? null : (part.errorText ?? part.output);
    if (result) card.append(value("div", "result", result));
    const choice = (text, approved) =>
      Object.assign(element("button", approved ? "primary" : "", text), { onclick: () => context.decide(part, approved) });
    if (tone === "asking") card.append(element("div", "actions", choice("Approve", true), choice("Deny", false)));
    return Object.assign(card, { tabIndex: -1 });
  };
  return { key: `${part.toolCallId} ${part.state} ${label}`, make };
}

function status({ state, errorText, approval }, { isRunning, decisions }) {
  if (state === "output-available") return ["done", "Done"];
  if (state === "output-denied") return ["", "Denied"];
  if (errorText === "This call was not run.") return ["", "Not run"];
  if (state === "output-error") return ["failed", "Failed"];
  if (state === "approval-responded" && !approval.approved) return ["", "Denied"];
  if (state === "approval-responded" && !isRunning) return ["", "Approved"];
  if (state !== "approval-requested") return ["", isRunning ? "Running" : "Waiting"];
  if (!decisions.has(approval.id)) return ["asking", "Needs approval"];
  return ["", decisions.get(approval.id) ? "Approving" : "Denying"];
}
