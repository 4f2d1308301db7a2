// Drives headless Chromium for console_test.go. Each line of input is a step, as a
// JSON list; each is answered with "step N done", or the process ends in failure.
const fs = require("node:fs");
const path = require("node:path");
const readline = require("node:readline");
const { chromium } = require("playwright-core");

const [executablePath, patience, screenshots] = process.argv.slice(2);
const wide = { width: 1200, height: 760 };
const narrow = { width: 360, height: 760 };

async function main() {
  const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic", "--disable-sync"] });
  const page = await browser.newPage({ viewport: wide, timezoneId: "UTC" });
  page.setDefaultTimeout(Number(patience));

  // Whatever markup in a name or a record could do would show up as one of these.
  const faults = [];
  let origin;
  page.on("pageerror", (error) => faults.push(`exception: ${error.stack}`));
  page.on("dialog", (dialog) => faults.push(`dialog: ${dialog.message()}`));
  page.on("console", (message) => {
    if (!message.text().startsWith("Failed to load resource")) faults.push(`console: ${message.text()}`);
  });
  page.on("request", (request) => {
    const url = new URL(request.url());
    if (url.origin !== origin) faults.push(`request to ${url}`);
    if (request.method() !== "GET" && !url.pathname.endsWith("/oauth/tokens")) faults.push(`${request.method()} ${url}`);
  });

  const text = () => page.locator("body").innerText();
  async function until(what, holds) {
    for (const deadline = Date.now() + Number(patience); !(await holds()); await page.waitForTimeout(50)) {
      if (faults.length > 0 || Date.now() > deadline) throw new Error(`gave up waiting for ${what}; the page says:\n${await text()}`);
    }
  }
  const each = async (texts, holds) => {
    const shown = (await text()).replace(/\s+/g, " ");
    return texts.every((t) => holds(shown.includes(t)));
  };
  const steps = {
    async open(url) {
      origin = new URL(url).origin;
      await page.goto(url);
    },
    see: (...texts) => until(JSON.stringify(texts), () => each(texts, (has) => has)),
    lose: (...texts) => until(`the end of ${JSON.stringify(texts)}`, () => each(texts, (has) => !has)),
    count: (selector, n) => until(`${n} of ${selector}`, async () => (await page.locator(selector).count()) === Number(n)),
    click: (selector) => page.locator(selector).first().click(),
    fill: (selector, value) => page.fill(selector, value),
    // look holds a page to the width of each screen.
    async look(name) {
      await steps.lose("Loading…");
      for (const [suffix, colorScheme, size] of [["narrow", "light", narrow], ["dark", "dark", wide], ["light", "light", wide]]) {
        await page.emulateMedia({ colorScheme });
        await page.setViewportSize(size);
        const width = await page.evaluate(() => document.documentElement.scrollWidth);
        if (width > size.width) faults.push(`${name} is ${width} pixels wide on a screen of ${size.width}`);
        if (screenshots) await page.screenshot({ path: path.join(screenshots, `${name}-${suffix}.png`), fullPage: true });
      }
    },
  };

  if (screenshots) fs.mkdirSync(screenshots, { recursive: true });
  let done = 0;
  try {
    for await (const line of readline.createInterface({ input: process.stdin })) {
      const [step, ...args] = JSON.parse(line);
      await steps[step](...args);
      if (faults.length > 0) throw new Error(`after ${line}`);
      console.log(`step ${++done} done`);
    }
  } finally {
    for (const fault of faults) console.error(fault);
    await browser.close();
  }
}

main().catch((error) => {
  console.error(error);
  process.exit(1);
});
