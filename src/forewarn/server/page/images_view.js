/** @file The images view: inspect an uploaded image, and list the flagged images of the watched directory. */

import { fetchJson } from "./api.js";
import { createElement, createLevelBadge, getElement } from "./dom.js";
import { formatCount } from "./format.js";

const MAX_FINDING_COUNT = 200;

/** Create the figure of one finding, with its heat map if `heatMapUrl` is given. */
function createFindingFigure({ image, level, score, kind, problem }, heatMapUrl, timestamp = "") {
  const caption = problem || [score.toPrecision(3), kind, timestamp.slice(0, 19).replace("T", " ")].filter(Boolean).join(", ");
  return createElement(
    "figure",
    {},
    heatMapUrl && createElement("img", { src: heatMapUrl, alt: `Heat map of ${image}`, loading: "lazy" }),
    createElement("figcaption", {}, createLevelBadge(level), " ", createElement("b", {}, image), createElement("small", {}, caption)),
  );
}

/** Create the file input that sends an image to `model` and shows the finding. */
function createUploadForm(model) {
  const input = createElement("input", { type: "file", accept: "image/*" });
  const output = createElement("div", { class: "charts", id: "tried" });
  input.addEventListener("change", async () => {
    const [file] = input.files;
    if (!file) {
      output.replaceChildren();
      return;
    }
    try {
      const finding = await fetchJson(model.path, { image: file.name }, { method: "POST", body: file });
      output.replaceChildren(createFindingFigure(finding, finding.heat_map && `data:image/jpeg;base64,${finding.heat_map}`));
    } catch (error) {
      output.replaceChildren(error.message);
    }
  });
  return createElement("div", { "data-name": model.name }, createElement("p", {}, createElement("label", {}, "Inspect an image ", input)), output);
}

/** Fetch the latest findings of the watched directory, and return the function that renders them. */
export async function loadImagesView(model) {
  const findings = await fetchJson(`${model.path}/followed`, { limit: MAX_FINDING_COUNT });
  const flagged = findings.filter(({ level }) => level !== "ok");
  const getHeatMapUrl = ({ heat_map_uri: uri }) => uri && `api/${model.path}/followed/${uri.split("/").at(-1)}`;
  const summary = findings.length
    ? `Of the last ${formatCount(findings.length)}, ${formatCount(flagged.length)} flagged or unreadable.`
    : `Nothing yet. To follow a camera's directory, run forewarn serve --name ${model.name} --follow DIR.`;
  return () => {
    const section = getElement("images");
    // Reusing the form keeps the uploaded image's finding when the page refreshes.
    const previousForm = section.querySelector("[data-name]");
    section.replaceChildren(
      createElement("h1", {}, `Images, by ${model.name} version ${model.version}`),
      previousForm?.dataset.name === model.name ? previousForm : createUploadForm(model),
      createElement("h2", {}, "From the followed directory"),
      createElement("p", { class: "muted" }, summary),
      createElement("div", { class: "charts", id: "followed" }, flagged.map((finding) => createFindingFigure(finding, getHeatMapUrl(finding), finding.at))),
    );
    return [];
  };
}
