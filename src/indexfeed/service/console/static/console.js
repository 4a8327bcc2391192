"use strict";

const root = document.documentElement;
root.dataset.theme = localStorage.getItem("theme") || "";

const parsed = async (response) => new DOMParser().parseFromString(await response.text(), "text/html");
const isLogin = (response) => response.redirected && new URL(response.url).pathname === "/login";

// Regions with data-live are fetched again, as often as the value of one says, in seconds.
function scheduleRefresh() {
  const seconds = [...document.querySelectorAll("[data-live]")].map((one) => Number(one.dataset.live)).find(Boolean);
  if (seconds) setTimeout(() => refresh().finally(scheduleRefresh), seconds * 1000);
}

async function refresh() {
  if (document.hidden) return;
  const response = await fetch(location.href, { headers: { Accept: "text/html" } }).catch(() => null);
  document.getElementById("offline").hidden = Boolean(response?.ok);
  if (response && isLogin(response)) location.reload();
  if (!response?.ok) return;
  const fresh = await parsed(response);
  // The page keeps its mark, by which the service knows a form that is sent twice.
  const once = document.querySelector("input[name=once]").value;
  for (const input of fresh.querySelectorAll("input[name=once]")) input.value = once;
  for (const region of document.querySelectorAll("[data-live]")) {
    const next = fresh.getElementById(region.id);
    const isInUse = region.matches(":active") || (!getSelection().isCollapsed && getSelection().containsNode(region, true));
    if (next && !isInUse && !next.isEqualNode(region)) replaceKeepingPlace(region, next);
  }
}

// Only a control that still does the same gets the focus back: Enter must not stop a run that it was about to pause.
function replaceKeepingPlace(region, next) {
  const purpose = (one) => [one.getAttribute("href"), one.form?.getAttribute("action"), one.ariaLabel].join();
  const focused = region.contains(document.activeElement) && purpose(document.activeElement);
  const scrolled = [...region.querySelectorAll(".scroll")].map((one) => one.scrollLeft);
  region.replaceWith(next);
  next.querySelectorAll(".scroll").forEach((one, at) => (one.scrollLeft = scrolled[at] ?? 0));
  [...next.querySelectorAll("a, button")].find((one) => purpose(one) === focused)?.focus({ preventScroll: true });
}

document.addEventListener("submit", (event) => {
  const question = event.submitter?.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

document.addEventListener("click", (event) => {
  if (!event.target.closest("[data-theme-switch]")) return;
  const isDark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.setItem("theme", (root.dataset.theme = isDark ? "light" : "dark"));
});

document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.closest("input, textarea, select")) return;
  event.preventDefault();
  const query = document.querySelector("input[name=q]");
  if (query) query.select();
  else location.assign("/search");
});

document.addEventListener("DOMContentLoaded", scheduleRefresh);

// A page that the back button brings out of the browser's memory has forms that may have been sent already.
addEventListener("pageshow", (event) => event.persisted && location.reload());
