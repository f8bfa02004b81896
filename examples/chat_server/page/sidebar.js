// The parts of the page around the chat: the list of chats, and the model's name.
import { request } from "./protocol.js";
import { $, drawList } from "./view.js";

const PAGE = 30;
let limit = PAGE;
let latest = 0;

export async function showList(currentId) {
  const turn = ++latest;
  $("#more").onclick = () => {
    limit += PAGE;
    showList(currentId);
  };
  try {
    const chats = await (await request(`chats?limit=${limit + 1}`)).json();
    if (turn !== latest) return;
    drawList(chats.slice(0, limit), currentId);
    $("#more").hidden = chats.length <= limit;
  } catch {
    // The list stays as it is until the next try, and the chat already says when the server is away.
  }
}

async function showModel() {
  try {
    const { name, scripted } = await (await request("model")).json();
    const advice = Object.assign(document.createElement("span"), { textContent: ". Set GOLATO_MODEL for a real model." });
    $("#model").append(...(scripted ? ["Replies are scripted", advice] : [name]));
    $("#model").classList.toggle("scripted", scripted);
  } catch {
    setTimeout(showModel, 1000);
  }
}

// On a narrow screen the list is a drawer. Any tap closes it, but for one that lengthens it.
addEventListener("click", ({ target }) => {
  if (target !== $("#more")) $("#menu").ariaExpanded = String(target === $("#menu"));
});
showModel();
