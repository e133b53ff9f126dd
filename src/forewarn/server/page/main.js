/** @file The entry point: select the view from the page state, render it, and refresh it periodically. */

import { fetchJson } from "./api.js";
import { loadAssetView } from "./asset_view.js";
import { createElement, getElement } from "./dom.js";
import { loadDriftView } from "./drift_view.js";
import { loadFleetView } from "./fleet_view.js";
import { formatError } from "./format.js";
import { loadImagesView } from "./images_view.js";
import { buildFragment, encodeQuery, readState } from "./state.js";
import { loadVersionsView } from "./versions_view.js";

const REFRESH_INTERVAL_MS = 60_000;
const SEARCH_DEBOUNCE_MS = 120;
// By the id of the view's section. A loader fetches its data, and returns a function that renders the view and
// returns its notices.
const VIEW_LOADERS = { fleet: loadFleetView, asset: loadAssetView, images: loadImagesView, versions: loadVersionsView, drift: loadDriftView };
let latestRenderId = 0;
let searchTimer;

/** Return the served tabular and image models, each with its API path. */
async function fetchModels() {
  const fetchCollection = async (collection) =>
    (await fetchJson(collection)).map((model) => ({ ...model, path: `${collection}/${model.name}`, inspectsImages: collection === "inspect" }));
  return (await Promise.all(["models", "inspect"].map(fetchCollection))).flat();
}

/** Return the name of the view that `state` selects for `model`. */
function selectView(model, state) {
  if (state.view === "versions") return "versions";
  if (model.inspectsImages) return "images";
  if (state.view === "drift") return "drift";
  return state.asset ? "asset" : "fleet";
}

/** Render the header, the selected view and the notices. */
async function renderPage() {
  const renderId = ++latestRenderId;
  const state = readState();
  const notices = [];
  let viewName, renderView;
  try {
    const models = await fetchModels();
    const model = models.find(({ name }) => name === (state.name ?? "fleet")) ?? models[0];
    if (!model) throw new Error("No model is served yet. Run forewarn train.");
    viewName = selectView(model, state);
    renderHeader(models, model, viewName);
    notices.push(model.problem && `The champion cannot be loaded, so version ${model.version} serves. ${model.problem}`);
    renderView = await VIEW_LOADERS[viewName](model, state);
  } catch (error) {
    notices.push(formatError(error));
  }
  // A slow response must not overwrite the result of a later request.
  if (renderId !== latestRenderId) return;
  for (const name of Object.keys(VIEW_LOADERS)) getElement(name).hidden = !renderView || name !== viewName;
  notices.push(...(renderView?.() ?? []));
  getElement("notices").replaceChildren(...notices.filter(Boolean).map((text) => createElement("p", { class: "notice" }, text)));
}

/** Render the model selector and the navigation links. */
function renderHeader(models, model, viewName) {
  getElement("name").replaceChildren(...models.map(({ name }) => new Option(name, name, false, name === model.name)));
  const homeLink = getElement("to-fleet");
  homeLink.href = `#${encodeQuery({ name: model.name })}`;
  homeLink.ariaCurrent = ["fleet", "asset", "images"].includes(viewName);
  homeLink.textContent = model.inspectsImages ? "Images" : "Fleet";
  getElement("to-drift").hidden = model.inspectsImages;
  for (const view of ["versions", "drift"]) {
    getElement(`to-${view}`).href = `#${encodeQuery({ name: model.name, view })}`;
    getElement(`to-${view}`).ariaCurrent = viewName === view;
  }
}

/** Return whether the feedback form has an unsaved note, which rendering would discard. */
const hasUnsavedNote = () => Boolean(document.querySelector("#asset:not([hidden]) form [name=note]")?.value);

getElement("search").addEventListener("input", ({ target }) => {
  history.replaceState(null, "", buildFragment({ search: target.value, offset: 0 }));
  clearTimeout(searchTimer);
  searchTimer = setTimeout(renderPage, SEARCH_DEBOUNCE_MS);
});
getElement("group").addEventListener("change", ({ target }) => location.assign(buildFragment({ group: target.value, offset: 0 })));
getElement("name").addEventListener("change", ({ target }) => location.assign(`#${encodeQuery({ name: target.value })}`));
addEventListener("hashchange", () => renderPage().then(() => scrollTo(0, 0)));
setInterval(() => {
  if (!hasUnsavedNote()) renderPage();
}, REFRESH_INTERVAL_MS);
renderPage();
