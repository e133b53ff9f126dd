/** @file The client of the server's JSON API. */

import { encodeQuery } from "./state.js";

/** Request `path` below /api and return the JSON response. Throw the server's error message if it fails. */
export async function fetchJson(path, parameters = {}, options = {}) {
  // fetch rejects a relative URL if the page's own URL contains credentials.
  const url = new URL(`api/${path}?${encodeQuery(parameters)}`, location.origin + location.pathname);
  const response = await fetch(url, options).catch(() => Promise.reject(new Error("The server does not respond.")));
  const body = await response.json();
  if (!response.ok) throw new Error(body.error);
  return body;
}

/** Post `body` as JSON to `path` below /api and return the JSON response. */
export const postJson = (path, body) =>
  fetchJson(path, {}, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });

/** Return whether a fleet or asset response has a detector's percentile scores instead of failure probabilities. */
export const hasAnomalyScores = (response) => response.task === "anomaly_detection";
