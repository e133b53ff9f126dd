/** @file Format numbers, durations and errors for display. */

import { hasAnomalyScores } from "./api.js";

/** Format `value` as a rounded integer with thousands separators. */
export const formatCount = (value) => Math.round(value).toLocaleString("en");

/** Format a score from 0 to 1 as a percentage, with more decimals near either end. */
export const formatScore = (score) => `${(100 * Math.min(score, 0.99999)).toFixed(score >= 0.01 && score <= 0.999 ? 1 : 3)}%`;

/** Format a duration such as "7d" or "30c". */
export const formatDuration = (duration) => duration.replace(/c$/, " cycles");

/** Format a horizon as " within 7d", or as "" for data without a time axis. */
export const formatHorizon = (timeAxis, horizon) => (timeAxis === "none" ? "" : ` within ${formatDuration(horizon)}`);

/** Return the message of `error` without its Markdown backticks. */
export const formatError = (error) => error.message.replaceAll("`", "");

/** Return the heading for the scores in a fleet or asset response. */
export const getScoreLabel = (response) => (hasAnomalyScores(response) ? "Score" : "Risk");

/** Return the unit of remaining useful life on `timeAxis`. */
export const getLifeUnit = (timeAxis) => (timeAxis === "cycles" ? "cycles" : "days");

/** Format the remaining useful life of `row` and its interval. The model predicts at most `maxLife`. */
export function formatRemainingLife(row, maxLife) {
  const [estimate, low, high] = [row.life, row.life_low, row.life_high].map((value) =>
    value.toLocaleString("en", { maximumSignificantDigits: value < 100 ? 2 : 3 }),
  );
  return { estimate, interval: `${low} to ${high}${row.life_high >= maxLife ? " or more" : ""}` };
}
