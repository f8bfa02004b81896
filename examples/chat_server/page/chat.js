// The server has the chat. The page watches it over one stream, and each action here is one request to change it.
import { apply, chunks, request } from "./protocol.js";
import { showList } from "./sidebar.js";
import { $, draw, textOf } from "./view.js";

if (location.hash.length < 2) history.replaceState(null, "", `#${crypto.randomUUID()}`);
const id = decodeURIComponent(location.hash.slice(1));
const route = `chat/${encodeURIComponent(id)}`;
const prompt = $("#prompt");

let chat = { messages: [], queued: [], busy: false };
let watching = null; // This is the AbortController of `watch`.
let unconfirmed = []; // These messages were sent, and the server's chat does not show them yet.
let isRewinding = false; // An edit or a regeneration was sent, and the server's chat does not show it yet.
let editing = null; // This is the message that the form holds in place of the draft.
let isNoticeOutdated = () => false;
let unsent = null; // This message may not have arrived. If it is sent again, it keeps its id and so arrives once.
let sending = Promise.resolve();
const decisions = new Map(); // These were sent, by approval id.

function redraw() {
  const { messages } = chat;
  const queued = [...chat.queued, ...unconfirmed.filter((each) => !has(each))];
  const isDecided = asking().length > 0 && asking().every((part) => decisions.has(part.approval.id));
  const busy = chat.busy || unconfirmed.length > 0 || isRewinding || isDecided;
  draw({ messages, queued, busy }, { decisions, editing, decide, edit, regenerate });
}

let frame = 0;
function redrawSoon() {
  cancelAnimationFrame(frame);
  frame = requestAnimationFrame(redraw);
}

function has({ id }) {
  return [...chat.messages, ...chat.queued].some((message) => [message, ...message.parts].some((each) => each.id === id));
}

function asking() {
  const answer = chat.messages.findLast((message) => message.role === "assistant");
  return answer?.parts.filter((part) => part.state === "approval-requested") ?? [];
}

/** Show a notice until the next one, or until `isOutdated()` is true of a state from the server. */
function notify(text, isOutdated = () => true) {
  $("#notice").textContent = text;
  isNoticeOutdated = isOutdated;
}

/** Follow the chat, through any outage. A hidden tab lets go, since a browser has only six connections to a host. */
async function watch() {
  watching?.abort();
  const { signal } = (watching = new AbortController());
  while (!signal.aborted && !document.hidden) {
    try {
      for await (const chunk of chunks(await request(`${route}/watch`, { signal }))) {
        if (chunk.type === "error") throw new Error(chunk.errorText);
        if (chunk.type === "data-chat") showState(chunk.data);
        else apply(chat.messages.at(-1), chunk);
        redrawSoon();
      }
    } catch {
      if (signal.aborted) return;
      $("#offline").hidden = false;
    }
    await new Promise((resolve) => setTimeout(resolve, 1000));
  }
}

function showState({ kept, messages, queued, busy }) {
  if (busy !== chat.busy) showList(id);
  chat = { messages: [...chat.messages.slice(0, kept), ...messages], queued, busy };
  unconfirmed = unconfirmed.filter((each) => !has(each));
  isRewinding = false;
  $("#offline").hidden = true;
  forgetWhatArrived();
  if (isNoticeOutdated()) notify("");
  redraw();
}

/** A message that seemed to fail may have lost only its response. */
function forgetWhatArrived() {
  if (!unsent || !has(unsent)) return;
  if (prompt.value === textOf(unsent)) setDraft("");
  unsent = null;
  notify("");
}

function send(text) {
  const parts = [{ type: "text", text }];
  const message = unsent && textOf(unsent) === text ? unsent : { id: crypto.randomUUID(), role: "user", parts };
  unconfirmed.push(message);
  notify("");
  redraw();
  $("main").scrollTop = $("main").scrollHeight;
  sending = sending.then(async () => {
    try {
      await request(`${route}/steer`, { body: { message } }); // With no answer under way, this starts one.
      unsent = null;
      showList(id);
    } catch (error) {
      unsent = message;
      unconfirmed = unconfirmed.filter((each) => each !== message);
      setDraft([text, prompt.value].filter(Boolean).join("\n"));
      notify(`${error.message} Your message is kept below, so you can send it again.`, () => false);
      forgetWhatArrived();
      redraw();
    }
  });
}

/** Post as `useChat` does. The answer comes over the stream of `watch`, so this one is closed unread. */
async function post(body) {
  notify("");
  redraw();
  const response = await request("chat", { body: { id, ...body } });
  response.body.cancel().catch(() => {});
}

async function decide(part, approved) {
  const approval = { id: part.approval.id, approved };
  const isDecided = () => !asking().some((each) => each.approval.id === approval.id);
  decisions.set(approval.id, approved);
  const posted = post({ message: { role: "assistant", parts: [{ ...part, state: "approval-responded", approval }] } });
  ($(".asking") ?? prompt).focus();
  await posted.catch((error) => {
    decisions.delete(approval.id);
    if (!isDecided()) notify(`${error.message} Try again.`, isDecided);
    redraw();
  });
}

/** Take back a message and all after it, and have it answered anew. It gives whether the server took that. */
async function rewind(body) {
  isRewinding = true;
  try {
    await post(body);
    return true;
  } catch (error) {
    isRewinding = false;
    notify(`${error.message} Try again.`);
    redraw();
    return false;
  }
}

function regenerate() {
  prompt.focus();
  rewind({ trigger: "regenerate-message", message: chat.messages.findLast((each) => each.role === "user") });
}

/** Put a message in the form. With `null`, put the draft back. */
function edit(message) {
  editing = message;
  prompt.value = message ? textOf(message) : (sessionStorage.getItem(id) ?? "");
  prompt.focus();
  redraw();
}

async function save(text) {
  const parts = [...editing.parts.filter((each) => each.type !== "text"), { type: "text", text }];
  const [isChanged, message] = [text !== textOf(editing), { id: editing.id, role: "user", parts }];
  const original = editing;
  edit(null);
  if (!isChanged || (await rewind({ messageId: message.id, message }))) return showList(id);
  edit(original);
  prompt.value = text;
}

async function stop() {
  prompt.focus();
  try {
    await sending;
    await request(`${route}/stop`, { body: {} });
    notify("");
  } catch (error) {
    notify(`${error.message} The answer may not have stopped.`);
  }
}

function setDraft(text) {
  prompt.value = text;
  sessionStorage.setItem(id, text);
}

$("form").onsubmit = (event) => {
  event.preventDefault();
  const text = prompt.value;
  prompt.focus();
  if (!text.trim()) return;
  if (editing) return save(text);
  setDraft("");
  send(text);
};
prompt.onkeydown = (event) => {
  if (event.key === "Escape" && editing) edit(null);
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  $("form").requestSubmit();
};
prompt.oninput = () => editing || sessionStorage.setItem(id, prompt.value);
$("#stop").onclick = stop;
$("#cancel").onclick = () => edit(null);
for (const button of $("#welcome").querySelectorAll("button")) {
  button.onclick = () => {
    prompt.focus();
    send(button.textContent);
  };
}
// The second click of a double click would act on whatever has taken the place of the button.
let isOnButton = false;
function ignoreSecondClick(event) {
  if (event.detail < 2) isOnButton = event.target.closest("button") !== null;
  else if (isOnButton) {
    event.preventDefault();
    event.stopPropagation();
  }
}
for (const type of ["mousedown", "click"]) addEventListener(type, ignoreSecondClick, { capture: true });
addEventListener("hashchange", () => location.reload());
document.addEventListener("visibilitychange", watch);

prompt.value = sessionStorage.getItem(id) ?? "";
watch();
showList(id);
setInterval(() => document.hidden || showList(id), 5000); // Another tab may have begun a chat.
