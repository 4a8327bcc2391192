"use strict";

// navigator.clipboard exists only on https and on localhost.
async function copyText(element) {
  getSelection().selectAllChildren(element);
  if (!navigator.clipboard) return document.execCommand("copy");
  return navigator.clipboard.writeText(element.textContent).then(() => true, () => document.execCommand("copy"));
}

document.addEventListener("click", async (event) => {
  const button = event.target.closest("[data-copy]");
  if (!button) return;
  const isCopied = await copyText(button.previousElementSibling);
  button.textContent = isCopied ? "Copied" : "Selected: press Ctrl+C";
  setTimeout(() => (button.textContent = "Copy path"), 3000);
});

document.addEventListener("change", (event) => {
  if (event.target.matches("[data-submits]")) event.target.form.requestSubmit();
});
