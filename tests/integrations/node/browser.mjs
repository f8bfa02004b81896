// Runs each line of standard input, a JSON string of code, with Playwright's `page` and `tabs`, and writes what it returns.
import { createInterface } from "node:readline";
import { chromium } from "playwright-core";

const browser = await chromium.launch({
  executablePath: process.argv[2],
  args: [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
  ],
});
const AsyncFunction = (async () => {}).constructor;
let context, faults;

/** Close all tabs, and begin with one. */
async function open(url, options) {
  await context?.close();
  context = await browser.newContext(options);
  context.setDefaultTimeout(30_000);
  faults = [];
  await openTab(url);
}

/** Give the number of the new tab. */
async function openTab(url) {
  const page = await context.newPage();
  page.on("pageerror", (error) => faults.push(error.message));
  await page.goto(url);
  await page.waitForSelector("#model:not(:empty)");
  return context.pages().length - 1;
}

for await (const line of createInterface({ input: process.stdin })) {
  try {
    const tabs = context?.pages() ?? [];
    const value = await new AsyncFunction("page", "tabs", "open", "openTab", JSON.parse(line))(tabs[0], tabs, open, openTab);
    console.log(JSON.stringify({ value, faults }));
  } catch (error) {
    console.log(JSON.stringify({ faults: [error.message] }));
  }
}
await browser.close();
