"use strict";

// A form with data-stay keeps what was typed, passwords and files included, and shows only the outcome.
async function sendInPlace(form, button) {
  const data = new FormData(form, button);
  const body = form.enctype === "multipart/form-data" ? data : new URLSearchParams(data);
  form.ariaBusy = button.ariaBusy = "true";
  const headers = { "X-Stay": "1", Accept: "text/html" };
  const response = await fetch(form.getAttribute("action"), { method: "POST", body, headers }).catch(() => null);
  if (response?.headers.has("X-Go-To")) return location.assign(response.headers.get("X-Go-To"));
  const nodes = await outcomeOf(response);
  form.ariaBusy = button.ariaBusy = null;

  const outcome = document.getElementById("outcome");
  const focused = outcome.contains(document.activeElement) && document.activeElement.id;
  clearMistake();
  // A refused choice leaves the preview in place, so that another can be made.
  const preview = !response?.ok && outcome.querySelector(".alias-preview");
  outcome.replaceChildren(...nodes, ...(preview ? [preview] : []));
  if (showMistake(form)) return;
  (outcome.querySelector(".question") ?? document.getElementById(focused))?.focus({ preventScroll: true });
  outcome.scrollIntoView({ block: "nearest" });
}

async function outcomeOf(response) {
  let text = "The service does not answer. Nothing you typed is lost; try again.";
  if (response && isLogin(response)) {
    text = "Your login has ended. Copy what you typed, and load the page again.";
  } else if (response?.headers.get("Content-Type") === "application/json") {
    text = (await response.json()).error;
  } else if (response) {
    const outcome = (await parsed(response)).getElementById("outcome");
    if (outcome) return [...outcome.childNodes];
  }
  return [Object.assign(document.createElement("p"), { className: "notice failed", role: "alert", textContent: text })];
}

// Moves the error to its field or line. Returns whether it has one.
function showMistake(form) {
  const mistake = document.getElementById("mistake");
  const line = Number(mistake?.dataset.line);
  const control = line ? form.elements.text : document.getElementById(mistake?.dataset.field);
  if (!control) return false;
  control.after(mistake);
  control.ariaInvalid = "true";
  control.setAttribute("aria-describedby", `mistake ${control.getAttribute("aria-describedby") ?? ""}`.trim());
  control.closest("details")?.setAttribute("open", "");
  if (line) pointAtLine(control, mistake, line);
  control.focus({ preventScroll: true });
  mistake.scrollIntoView({ block: "center" });
  return true;
}

function pointAtLine(editor, mistake, line) {
  const start = editor.value.split("\n", line - 1).reduce((sum, text) => sum + text.length + 1, 0);
  editor.setSelectionRange(start, start);
  editor.scrollTo(0, 0);
  const style = getComputedStyle(editor);
  mistake.style.top = `${editor.clientTop + parseFloat(style.paddingTop) + line * parseFloat(style.lineHeight)}px`;
}

function clearMistake() {
  document.getElementById("mistake")?.remove();
  const control = document.querySelector("[aria-invalid]");
  if (!control) return;
  control.ariaInvalid = null;
  control.setAttribute("aria-describedby", control.getAttribute("aria-describedby").replace(/^mistake ?/, ""));
}

document.addEventListener("submit", (event) => {
  if (event.defaultPrevented || !("stay" in event.target.dataset)) return;
  event.preventDefault();
  if (event.target.elements.table?.reportValidity() === false) return;
  sendInPlace(event.target, event.submitter);
});

// In the file's editor the message covers the next lines, and typing may move its own.
document.addEventListener("input", (event) => event.target.matches(".file[aria-invalid]") && clearMistake());

document.addEventListener("change", (event) => {
  const control = event.target;
  if (control.type === "file") document.getElementById("outcome").replaceChildren();
  if (!control.closest(".alias-preview") || ["force", "share"].includes(control.name)) return;
  const { old_column: old, new_column: fresh } = control.form.elements;
  if (old.value === fresh.value) {
    // The other list takes the column that this one had.
    (control === old ? fresh : old).value = [...control.options].find((one) => one.defaultSelected).value;
  }
  control.form.requestSubmit(document.getElementById("upload"));
});
