/** @file The page state. All of it is in the URL fragment, so that any view can be shared and Back works. */

import { createElement } from "./dom.js";

/** Return the query string of `parameters`, without those that are falsy. */
export const encodeQuery = (parameters) => new URLSearchParams(Object.entries(parameters).filter(([, value]) => value)).toString();

/** Return the page state as an object of strings. */
export const readState = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

/** Return the URL fragment of the current state with `changes` applied. */
export const buildFragment = (changes) => `#${encodeQuery({ ...readState(), ...changes })}`;

/** Create a link that applies `changes` to the page state. */
export const createStateLink = (changes, ...children) => createElement("a", { href: buildFragment(changes) }, ...children);
