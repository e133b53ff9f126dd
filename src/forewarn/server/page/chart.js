/** @file An SVG line chart of a time series. */

import { createElement } from "./dom.js";

const MARGIN = { left: 58, right: 10, top: 10, bottom: 22 };
const MAX_MARKER_COUNT = 200;
const DAY_MS = 86_400_000;

/** Return a cycle count unchanged, and a UTC date or time as milliseconds since the epoch. */
function parseTime(time) {
  if (typeof time === "number") return time;
  return Date.parse(time.length > "YYYY-MM-DD".length ? `${time.replace(" ", "T")}Z` : time);
}

/**
 * Create a line chart.
 * @param {{time: string|number, value: ?number, level?: string}[]} points Sorted by time.
 * @param {Object<string, number>} options.thresholds The horizontal lines to draw, by level.
 * @param {number} options.minValue The bottom of the y axis. The default is the smallest value.
 */
export function createChart(title, points, { width = 300, height = 130, formatValue, thresholds = {}, minValue }) {
  const validPoints = points.filter((point) => point.value !== null);
  const values = [...validPoints.map((point) => point.value), ...Object.values(thresholds)];
  const low = minValue ?? values.reduce((a, b) => Math.min(a, b));
  const high = values.reduce((a, b) => Math.max(a, b));
  const [first, last] = [points[0], points.at(-1)];
  const timeRange = parseTime(last.time) - parseTime(first.time);
  const timeLength = (timeRange < 3 * DAY_MS ? "YYYY-MM-DD HH:MM" : "YYYY-MM-DD").length;
  const [left, right, top, bottom] = [MARGIN.left, width - MARGIN.right, MARGIN.top, height - MARGIN.bottom];

  const scaleX = (point) => (first === last ? right : left + ((right - left) * (parseTime(point.time) - parseTime(first.time))) / timeRange);
  const scaleY = (value) => (high === low ? bottom : bottom - ((bottom - top) * (value - low)) / (high - low));
  const formatTime = ({ time }) => (typeof time === "number" ? `cycle ${time}` : time.slice(0, timeLength));
  // A large counter that has barely changed would have the same label at both ends of the axis.
  const formatTick = (value) => (value > low && formatValue(value) === formatValue(low) ? `+${formatValue(value - low)}` : formatValue(value));
  const createText = (x, y, anchor, text, className = "") => createElement("svg:text", { x, y, "text-anchor": anchor, class: className }, text);
  const createHorizontalLine = (value, className) =>
    createElement("svg:line", { x1: left, x2: right, y1: scaleY(value), y2: scaleY(value), class: className });
  const createMarker = (point) =>
    createElement(
      "svg:circle",
      { cx: scaleX(point), cy: scaleY(point.value), r: point.level ? 3 : 2, class: point.level ?? "" },
      createElement("svg:title", {}, `${point.time}: ${point.level ? formatValue(point.value) : point.value.toLocaleString("en")}`),
    );

  const ticks = [...new Set([low, high])];
  const markedPoints = validPoints.length > MAX_MARKER_COUNT ? validPoints.slice(-1) : validPoints;
  return createElement(
    "svg:svg",
    { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": title },
    ticks.flatMap((value) => [createHorizontalLine(value, "axis"), createText(left - 6, scaleY(value) + 4, "end", formatTick(value))]),
    first !== last && createText(left, height - 5, "start", formatTime(first)),
    createText(right, height - 5, "end", formatTime(last)),
    createElement("svg:polyline", { class: "series", points: validPoints.map((point) => `${scaleX(point)},${scaleY(point.value)}`).join(" ") }),
    Object.entries(thresholds).flatMap(([level, value], index) => [
      createHorizontalLine(value, level),
      createText(left + 4 + 90 * index, Math.max(scaleY(value) - 6, top + 12), "start", `${level} ${formatValue(value)}`, level),
    ]),
    markedPoints.map(createMarker),
  );
}
