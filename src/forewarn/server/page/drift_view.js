/** @file The drift view: the verdict of the latest monitoring run, and its reasons. */

import { fetchJson } from "./api.js";
import { createElement, getElement } from "./dom.js";

export const VERDICT_TITLES = { fine: "The model is fine", look: "The model needs a look", retrain: "The model should be retrained" };

/** Return the URL of the model's latest drift report. */
export const getDriftReportUrl = (model) => `api/${model.path}/drift/report`;

/** Fetch the latest monitoring result, and return the function that renders it. */
export async function loadDriftView(model) {
  const result = await fetchJson(`${model.path}/drift`);
  return () => {
    const period = result.period ? `, on readings of ${result.period}` : "";
    getElement("drift").replaceChildren(
      createElement("h1", {}, VERDICT_TITLES[result.verdict]),
      createElement("p", { class: "muted" }, `Version ${result.version}${period}. Monitored on ${result.created.slice(0, 10)}.`),
      createElement("div", { class: "card" }, result.reasons.map((reason) => createElement("p", {}, reason))),
      createElement("a", { href: getDriftReportUrl(model) }, "The whole report, with plots"),
    );
    return [result.version !== model.version && `Version ${model.version} now serves, and has not been monitored yet.`];
  };
}
