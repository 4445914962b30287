// Keeps the page current. Every form and link works without this.

const main = document.querySelector("main");
const parse = (html) => new DOMParser().parseFromString(html, "text/html");
const regions = (root) => [...root.querySelectorAll("[data-live]")];
const asServed = new Map(regions(main).map((region) => [region.id, region.outerHTML]));
let recovering = null;

// Redraws what the server changed, and keeps what the user opened, typed or focused.
function update(page) {
  main.dataset.version = page.querySelector("main").dataset.version ?? "";
  const focused = document.activeElement;
  for (const fresh of regions(page)) {
    if (asServed.get(fresh.id) === fresh.outerHTML) continue;
    asServed.set(fresh.id, fresh.outerHTML);
    const region = document.getElementById(fresh.id);
    for (const old of region.querySelectorAll("details[id], textarea[id]")) {
      const twin = page.getElementById(old.id);
      if (twin && old.matches("details")) twin.open = old.open;
      else twin?.replaceWith(old);
    }
    // A refused action's message is about a standing that has now passed.
    if (fresh.id === "summary") main.querySelector(":scope > [role=alert]")?.remove();
    Object.assign(region.dataset, fresh.dataset);
    region.replaceChildren(...fresh.childNodes);
  }
  if (focused !== document.activeElement) document.getElementById(focused.id)?.focus({ preventScroll: true });
}

async function refresh() {
  const response = await fetch(main.dataset.source, {
    headers: { "Shown-Version": main.dataset.version ?? "" },
    signal: AbortSignal.timeout(15_000),
  });
  if (response.redirected) return location.assign(response.url); // signed out
  if (!response.ok) throw new Error(response.statusText);
  const page = response.status !== 204 && parse(await response.text());
  // A redraw between press and release would swallow the click, so it is left to the next poll.
  if (page && !document.querySelector("main:active, :focus:active")) update(page);
  recovering?.();
}

async function poll() {
  const offline = document.getElementById("offline");
  while (true) {
    await new Promise((resolve) => setTimeout(resolve, recovering ? 400 : 2000));
    if (!document.hidden) offline.hidden = await refresh().then(() => true, () => false);
  }
}

// The run is one request. Meanwhile the backlog, as the ledger counts it, is its progress.
async function recover(form) {
  const owed = () => Number(document.getElementById("overview").dataset.owed);
  const [atStart, label] = [owed(), form.querySelector("#progress")];
  const bar = label.querySelector("progress");
  recovering = () => {
    bar.value = atStart - owed();
    label.firstChild.textContent = `Recovering: ${bar.value.toLocaleString("en")} done`;
  };
  recovering();
  label.hidden = false;
  try {
    const response = await fetch(form.action, { method: "POST", body: new URLSearchParams(new FormData(form)) });
    const page = parse(await response.text());
    const result = page.querySelector("#recovery, [role=alert]");
    document.getElementById("recovery").replaceWith(document.adoptNode(result));
    result.querySelector("h2")?.focus();
    update(page);
  } catch {
    label.textContent = "No answer came, so how far it got is unknown. The backlog above shows what is still owed.";
  } finally {
    recovering = null;
  }
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.method !== "post") return;
  // A second click on Retry would spend a second attempt.
  if (form.ariaBusy) return event.preventDefault();
  form.ariaBusy = "true";
  if (form.id === "run-recovery") {
    event.preventDefault();
    recover(form);
  }
});

// The browser may bring a page back from its history just as it was left.
addEventListener("pageshow", () => [...document.forms].forEach((form) => (form.ariaBusy = null)));

if (main.dataset.source) poll();
