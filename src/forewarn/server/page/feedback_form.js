/** @file The form that records feedback on an asset's alarm, and the table of earlier entries. */

import { postJson } from "./api.js";
import { createElement, createTable } from "./dom.js";
import { formatError } from "./format.js";

const MARK_BUTTONS = [
  { value: "acknowledged", text: "Acknowledge", title: "Someone is looking into it" },
  { value: "confirmed", text: "Confirmed", title: "It was failing. Training counts that as a failure" },
  { value: "false", text: "False alarm", title: "Nothing was wrong" },
  { value: "repaired", text: "Repaired", title: "It was repaired before it could fail" },
];
const ENTRY_COLUMNS = [
  { title: "As of", renderCell: (entry) => entry.date },
  { title: "Mark", renderCell: (entry) => [entry.mark, entry.part && `: ${entry.part}`] },
  { title: "By", renderCell: (entry) => entry.by },
  { title: "Note", className: "wide", renderCell: (entry) => entry.note },
];

/** Create the feedback form for the asset response `detail`. Saved entries are appended to `entries`. */
export function createFeedbackForm(model, detail, entries) {
  const entryList = createElement("div");
  const status = createElement("p", { role: "status" });
  const renderEntries = () => entryList.replaceChildren(entries.length ? createTable(ENTRY_COLUMNS, entries.toReversed()) : "");
  const parts = [...new Set(detail.risks.map(({ part }) => part).filter(Boolean))];
  const form = createElement(
    "form",
    { id: "feedback" },
    createElement("input", { name: "note", placeholder: "Note", "aria-label": "Note", maxlength: 2000 }),
    createElement("input", { name: "by", placeholder: "Your name", "aria-label": "Your name", maxlength: 100, size: 12, value: localStorage.by ?? "" }),
    detail.clock === "dates" && createElement("input", { name: "date", type: "date", "aria-label": "Date", title: "Leave it empty for the last reading" }),
    parts.length > 0 && createElement("select", { name: "part", "aria-label": "Part" }, new Option("any part", ""), parts.map((part) => new Option(part))),
    createElement("span", {}, MARK_BUTTONS.map(({ value, text, title }) => createElement("button", { type: "button", value, title }, text))),
  );
  // Pressing Enter in a field must not submit the form, because no mark has been selected.
  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("click", async ({ target }) => {
    if (target.localName !== "button") return;
    target.disabled = true;
    try {
      const fields = Object.fromEntries(new FormData(form));
      entries.push(await postJson(`${model.path}/feedback`, { ...fields, asset: detail.asset, mark: target.value }));
      localStorage.by = form.elements.by.value;
      form.elements.note.value = "";
      status.textContent = "Saved.";
      renderEntries();
    } catch (error) {
      status.textContent = `Not saved. ${formatError(error)}`;
    }
    target.disabled = false;
  });
  renderEntries();
  return createElement("div", {}, form, status, entryList);
}
