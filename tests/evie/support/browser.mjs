// Drives Chromium for browser.rs. Each line of the input is a piece of script as a JSON string, and gets one line back.

import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { chromium } from "../../../browser/node_modules/playwright-core/index.mjs";

const [executablePath, base, patience] = process.argv.slice(2);
const axe = readFileSync(new URL("../../../web/node_modules/axe-core/axe.min.js", import.meta.url), "utf8");
const browser = await chromium.launch({
  executablePath,
  args: ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost", "--no-proxy-server"],
});
const context = await browser.newContext({ baseURL: base, viewport: { width: 1280, height: 800 } });
context.setDefaultTimeout(Number(patience));
const page = await context.newPage();

const requests = [];
/** What no page may ever do. */
const faults = [];
context.on("request", (request) => {
  requests.push(`${request.method()} ${request.url().replace(base, "")}`);
  if (!request.url().startsWith(base)) faults.push(`a request to ${request.url()}`);
});
/** The presses and pages that are on their way. */
const unanswered = new Set();
page.on("request", (request) => (request.method() === "POST" || request.isNavigationRequest()) && unanswered.add(request));
for (const end of ["requestfinished", "requestfailed"]) page.on(end, (request) => unanswered.delete(request));
page.on("pageerror", (error) => faults.push(`an error in a script: ${error.stack}`));
page.on("console", (message) => /Content.Security.Policy/.test(message.text()) && faults.push(message.text()));
page.on("dialog", (dialog) => {
  if (dialog.type() === "alert") faults.push(`an alert: ${dialog.message()}`);
  return dialog.accept();
});

const sees = (text) => page.getByText(text).filter({ visible: true }).first().waitFor();

/** Takes a locator, or the name of the last such button or link. If that leads to a page, it waits for the page. */
async function click(what) {
  const named = (role) => page.getByRole(role, { name: what, exact: true });
  const target = typeof what === "string" ? named("button").or(named("link")).last() : what;
  const leadsOn = await target.evaluate((it) => it.matches("a") || (it.type === "submit" && it.form && it.form.id !== "composer"));
  await Promise.all([leadsOn && page.waitForEvent("load"), target.click()]);
}

/** Two taps on one spot, `gap` ms apart, whatever is there by then. It returns once they have had their effect. */
async function tapTwice(target, gap) {
  await target.hover();
  await target.and(page.locator(":not([aria-disabled])")).waitFor();
  const { x, y, width, height } = await target.boundingBox();
  const taps = [0, gap].map(async (delay) => {
    await page.waitForTimeout(delay);
    await page.mouse.click(x + width / 2, y + height / 2);
  });
  await Promise.all(taps);
  // That nothing more happens cannot be waited for.
  do await page.waitForTimeout(300);
  while (unanswered.size > 0);
  await page.waitForLoadState();
}

async function write(text) {
  await page.getByRole("textbox", { name: "Message" }).fill(text);
  await click("Send");
}

/** At phone and desk size, and in both themes: the page passes axe, fits its width, and holds no planted tag. */
async function check(name) {
  await page.evaluate(axe);
  const before = page.viewportSize();
  for (const [size, width, height, colorScheme] of [["phone", 375, 740, "dark"], ["desk", 1280, 800, "light"]]) {
    await page.setViewportSize({ width, height });
    await page.emulateMedia({ colorScheme, reducedMotion: "reduce" });
    const found = await page.evaluate(async () => {
      await new Promise((drawn) => requestAnimationFrame(() => requestAnimationFrame(drawn)));
      const { violations } = await axe.run({ rules: { "target-size": { enabled: true }, "heading-order": { enabled: false } } });
      const wide = [...document.querySelectorAll("html, main, #scroller")].filter((box) => box.scrollWidth > box.clientWidth);
      return [
        ...violations.map(({ id, nodes }) => `${id}: ${nodes[0].html.slice(0, 200)} ${nodes[0].failureSummary}`),
        ...wide.map((box) => `${box.tagName} is too wide`),
        ...[...document.querySelectorAll("marquee, [onerror], [href^='javascript']")].map((tag) => `planted: ${tag.outerHTML}`),
      ];
    });
    faults.push(...found.map((fault) => `${name}, ${size}: ${fault}`));
    if (process.env.EVIE_SCREENSHOTS) await page.screenshot({ path: `${process.env.EVIE_SCREENSHOTS}/${name}-${size}.png` });
  }
  await page.setViewportSize(before);
}

const scope = { page, context, requests, faults, sees, click, tapTwice, write, check };
const AsyncFunction = Object.getPrototypeOf(check).constructor;
for await (const line of createInterface({ input: process.stdin })) {
  try {
    const value = await new AsyncFunction(...Object.keys(scope), JSON.parse(line))(...Object.values(scope));
    console.log(JSON.stringify({ value }));
  } catch (error) {
    console.log(JSON.stringify({ error: `${error.message}\n${page.url()}\n${await page.innerText("body")}\n${faults.join("\n")}` }));
  }
}
await browser.close();
