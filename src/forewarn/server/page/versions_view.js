/** @file The versions view: every registered version of a model, with its gate decision. */

import { fetchJson } from "./api.js";
import { createElement, createTable, getElement } from "./dom.js";

const DIFFERENT_TEST_SETS_NOTICE =
  "These versions were tested on different data, so their figures are not comparable. The gate's verdict compares two versions on the same data.";

/** Fetch the model cards, and return the function that renders them. */
export async function loadVersionsView(model) {
  const cards = await fetchJson(`${model.path}/versions`);
  const columns = [
    { title: "Version", className: "numeric labelled", renderCell: (card) => card.version },
    { title: "Status", renderCell: (card) => createElement(card.status === "champion" ? "b" : "span", {}, card.status) },
    { title: "Model", renderCell: (card) => [card.model, card.horizon].filter(Boolean).join(", ") },
    {
      title: model.inspectsImages ? "Image AUROC" : "PR-AUC",
      className: "numeric labelled",
      renderCell: ({ metrics }) => (metrics.image_auroc ?? metrics.pr_auc).toFixed(3),
    },
    { title: "Tested on", renderCell: (card) => [card.evaluated_on, createElement("small", {}, card.test_rows ?? "")] },
    { title: "Created, UTC", className: "numeric", renderCell: (card) => card.created.slice(0, 16).replace("T", " ") },
    { title: "Why", className: "wide", renderCell: (card) => [card.verdict, createElement("small", {}, `Act is chosen ${card.act_chosen}.`)] },
    { title: "", renderCell: (card) => createElement("a", { href: `api/${model.path}/versions/${card.version}/report` }, "Report") },
  ];
  return () => {
    getElement("versions").replaceChildren(createElement("h1", {}, `Versions of ${model.name}`), createTable(columns, cards));
    const testSets = new Set(cards.map((card) => [card.evaluated_on, card.test_rows, card.horizon, card.data_fingerprint ?? card.identity].join()));
    return [testSets.size > 1 && DIFFERENT_TEST_SETS_NOTICE];
  };
}
