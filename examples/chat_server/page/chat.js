// Everything that a model or a tool wrote reaches the page as text, never as HTML.
import { apply, chunks, decide } from "./protocol.js";

const $ = (selector) => document.querySelector(selector);
const messages = [];
const views = new WeakMap(); // From a message or a part to its element.
let request = null; // The AbortController of the answer under way.

async function ask(text) {
  if (request || !text.trim()) return;
  $("#prompt").value = "";
  $("#welcome").hidden = true;
  messages.push({ role: "user", parts: [{ type: "text", text }] });
  await answer();
}

/** Stream into the last message if it is the assistant's, as after an approval, or else into a new one. */
async function answer() {
  const sent = [...messages];
  if (messages.at(-1).role === "user") messages.push({ role: "assistant", parts: [] });
  request = new AbortController();
  notify("");
  draw(messages);
  $("main").scrollTop = $("main").scrollHeight;
  try {
    for await (const chunk of chunks(sent, request.signal)) {
      apply(messages.at(-1), chunk);
      draw(messages.slice(-1));
    }
  } catch (error) {
    notify(request.signal.aborted ? "Stopped." : error.message, !request.signal.aborted);
    request.abort();
  }
  request = null;
  draw(messages.slice(-1));
}

function notify(text, isError = false) {
  Object.assign($("#notice"), { textContent: text, className: isError ? "error" : "" });
}

function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

function draw(changed) {
  const main = $("main");
  const isAtEnd = main.scrollHeight - main.scrollTop - main.clientHeight < 80;
  for (const message of changed) {
    if (!views.has(message)) views.set(message, $("#log").appendChild(element("article", message.role)));
    const view = views.get(message);
    const isLast = message === messages.at(-1);
    const nodes = message.parts.map((part) => partView(part, isLast)).filter(Boolean);
    // Nodes that have not changed stay in place, so that a selection or the focus survives.
    for (const old of [...view.children]) if (!nodes.includes(old)) old.remove();
    nodes.forEach((node, index) => view.children[index] === node || view.insertBefore(node, view.children[index] ?? null));
    view.ariaBusy = String(isLast && request !== null);
  }
  $("#send").hidden = request !== null;
  $("#stop").hidden = request === null;
  if (isAtEnd) main.scrollTop = main.scrollHeight;
}

function partView(part, isLast) {
  const isTool = part.type.startsWith("tool-");
  const key = isTool ? `${part.state} ${isLast} ${request === null}` : part.text;
  if (!views.has(part) || views.get(part).key !== key) {
    views.set(part, { key, node: isTool ? toolView(part, isLast) : plainView(part) });
  }
  return views.get(part).node;
}

function plainView({ type, text, url, title }) {
  if (text) return element("p", type, text);
  if (type !== "source-url" || !/^https?:\/\//i.test(url)) return null;
  return Object.assign(element("a", "source", title ?? url), { href: url, target: "_blank", rel: "noreferrer" });
}

function toolView(part, isLast) {
  const show = (value) => (typeof value === "string" ? value : JSON.stringify(value));
  const [tone, label] = status(part, isLast);
  const head = element("div", "head", element("code", "", part.type.slice("tool-".length)), element("span", "status", label));
  const input = typeof part.input === "object" ? Object.entries(part.input) : [];
  const fields = input.flatMap(([name, value]) => [element("dt", "", name), element("dd", "", show(value))]);
  const card = element("div", `tool ${tone}`, head, element("dl", "", ...fields));
  const result = part.errorText ?? part.output;
  if (result) card.append(element("div", "result", show(result)));
  if (tone === "asking") {
    card.append(element("div", "actions", choice(part, "Approve", true), choice(part, "Deny", false)));
  }
  return card;
}

function status({ state }, isLast) {
  if (state === "output-available") return ["done", "Done"];
  if (state === "output-error") return ["failed", "Failed"];
  if (state === "output-denied") return ["", "Denied"];
  if (state === "approval-requested") return isLast ? ["asking", "Needs approval"] : ["", "Not run"];
  if (isLast && request) return ["", "Running"];
  return ["", isLast && isWaiting() ? "Waiting" : "Stopped"];
}

function isWaiting() {
  return messages.at(-1).parts.some((part) => part.state === "approval-requested");
}

function choice(part, label, approved) {
  const onclick = () => {
    decide(part, approved);
    return isWaiting() ? draw(messages.slice(-1)) : answer();
  };
  return Object.assign(element("button", approved ? "primary" : "", label), { onclick, disabled: request !== null });
}

$("form").onsubmit = (event) => {
  event.preventDefault();
  ask($("#prompt").value);
};
$("#prompt").onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  $("form").requestSubmit();
};
$("#stop").onclick = () => request?.abort();
for (const button of $("#welcome").querySelectorAll("button")) button.onclick = () => ask(button.textContent);

const { name, scripted } = await (await fetch("api/model")).json();
$("#model").textContent = scripted ? "Replies are scripted. Set GOLATO_MODEL for a real model." : name;
$("#model").classList.toggle("scripted", scripted);
