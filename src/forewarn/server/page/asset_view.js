/** @file The asset view: one asset's score, its explanation, its signals and its feedback. */

import { fetchJson, hasAnomalyScores } from "./api.js";
import { createChart } from "./chart.js";
import { createElement, createLevelBadge, createTable, getElement } from "./dom.js";
import { createFeedbackForm } from "./feedback_form.js";
import { formatHorizon, formatRemainingLife, formatScore, getLifeUnit, getScoreLabel } from "./format.js";
import { createStateLink } from "./state.js";

const LINEAR_SCALE = { transform: Number, invert: Number };
// A detector's relevant scores are all just below 1, so the axis is the negative log of the tail probability.
const LOG_TAIL_SCALE = { transform: (score) => -Math.log(Math.max(1 - score, 1e-16)), invert: (value) => 1 - Math.exp(-value) };
const EVENT_COLUMNS = [
  { title: "When", renderCell: (event) => event.time },
  { title: "Event", renderCell: (event) => [event.kind, event.name].filter(Boolean).join(": ") },
];

/** Format a contribution to the score in signed percentage points. */
const formatEffect = (effect) => `${effect < 0 ? "−" : "+"}${(100 * Math.abs(effect)).toLocaleString("en", { maximumSignificantDigits: 3 })}`;

/** Format a signal's value with four significant digits, and in compact notation if it is large. */
const formatSignalValue = (value) =>
  value.toLocaleString("en", { notation: Math.abs(value) < 1e4 ? "standard" : "compact", maximumSignificantDigits: 4 });

/** Create a section with a heading. */
const createSection = (title, content) => createElement("div", {}, createElement("h2", {}, title), content);

/** Fetch an asset's explanation and feedback, and return the function that renders them. */
export async function loadAssetView(model, { asset }) {
  const [detail, entries] = await Promise.all([fetchJson(`${model.path}/asset`, { id: asset }), fetchJson(`${model.path}/feedback`, { asset })]);
  return () => {
    const scoreLabel = getScoreLabel(detail);
    const hasTimeAxis = detail.clock !== "none";
    const countsCycles = detail.clock === "cycles";
    const readingTime = detail.time !== null && `read ${countsCycles ? "at cycle" : "on"} ${detail.time}`;
    const featureColumns = [
      { title: `Points of ${scoreLabel.toLowerCase()}`, className: "numeric", renderCell: (feature) => formatEffect(feature.effect) },
      { title: "Feature", renderCell: (feature) => feature.text },
    ];
    const riskColumns = [
      { title: "Risk", className: "numeric", renderCell: (target) => formatScore(target.risk) },
      { title: "Of", renderCell: (target) => `${target.part || "any failure"}${formatHorizon(detail.clock, target.horizon ?? detail.horizon)}` },
    ];
    getElement("asset").replaceChildren(
      createStateLink({ asset: "" }, "← Fleet"),
      createElement("h1", {}, detail.asset, " ", createLevelBadge(detail.level)),
      createElement("p", { class: "muted" }, [detail.group, readingTime].filter(Boolean).join(", ")),
      createSummaryCard(detail),
      hasTimeAxis ? createFeedbackForm(model, detail, entries) : "",
      createElement(
        "div",
        { class: "columns" },
        hasTimeAxis && createSection(`${scoreLabel} over time`, createScoreChart(detail)),
        detail.features.length > 0 && createSection("What moves it most", createTable(featureColumns, detail.features, "")),
        detail.risks.length > 0 && createSection("Other risks", createTable(riskColumns, detail.risks, "")),
        detail.events.length > 0 && createSection("Latest events", createTable(EVENT_COLUMNS, detail.events, "")),
      ),
      hasTimeAxis ? createSection("Signals", createElement("div", { class: "charts" }, detail.signals.map((signal) => createSignalFigure(detail, signal)))) : "",
    );
    return [detail.failed && `This asset failed ${countsCycles ? "at" : "on"} ${detail.failed}.`];
  };
}

/** Create the card with the asset's score, reasons, remaining useful life and recommended action. */
function createSummaryCard(detail) {
  const score = createElement("b", {}, formatScore(detail.score));
  const scoreSentence = hasAnomalyScores(detail)
    ? ["More unusual than ", score, " of normal windows"]
    : [score, ` risk of failure${formatHorizon(detail.clock, detail.horizon)}`];
  const life = detail.life_cap && formatRemainingLife(detail, detail.life_cap);
  return createElement(
    "div",
    { class: "card" },
    createElement("p", {}, scoreSentence, detail.reasons && `: ${detail.reasons}`, "."),
    life && createElement("p", {}, `About ${life.estimate} ${getLifeUnit(detail.clock)} of life are left (${life.interval}).`),
    detail.action && createElement("p", {}, createElement("b", {}, detail.action)),
  );
}

/** Create the chart of the asset's score over time, with the thresholds. */
function createScoreChart(detail) {
  const { transform, invert } = hasAnomalyScores(detail) ? LOG_TAIL_SCALE : LINEAR_SCALE;
  const points = detail.history.map(({ time, score, level }) => ({ time, value: transform(score), level }));
  const thresholds = Object.fromEntries(Object.entries(detail.thresholds).map(([level, score]) => [level, transform(score)]));
  const isOnlySection = hasAnomalyScores(detail) && !detail.events.length;
  const width = Math.min(isOnlySection ? Infinity : 560, getElement("notices").clientWidth);
  const formatValue = (value) => formatScore(invert(value));
  return createChart(getScoreLabel(detail), points, { width, height: 300, formatValue, thresholds, minValue: 0 });
}

/** Create the chart of one signal, captioned with its contribution to the score. */
function createSignalFigure(detail, { label, text, effect, values }) {
  const caption = effect ? `${formatEffect(effect)} points: ${text}` : `adds nothing to the ${getScoreLabel(detail).toLowerCase()}`;
  const points = detail.history.map(({ time }, index) => ({ time, value: values[index] }));
  return createElement(
    "figure",
    {},
    createElement("figcaption", {}, createElement("b", {}, label), createElement("small", {}, caption)),
    createChart(label, points, { formatValue: formatSignalValue }),
  );
}
