/** @file DOM helpers. Text reaches the page only as text nodes and attribute values, never as markup. */

const SVG_PREFIX = "svg:";

/** Return the element with the given `id`. */
export const getElement = (id) => document.getElementById(id);

/** Create an element. A `tag` such as "svg:line" is in the SVG namespace. Falsy children except 0 are skipped. */
export function createElement(tag, attributes = {}, ...children) {
  const element = tag.startsWith(SVG_PREFIX)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag.slice(SVG_PREFIX.length))
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.flat().filter((child) => child || child === 0));
  return element;
}

/**
 * Create a table with one row for each of `rows`.
 * @param {{title: string, className?: string, renderCell: Function}[]} columns
 * @param {string} tableClass With "stacked", each row wraps on a narrow screen.
 */
export function createTable(columns, rows, tableClass = "stacked") {
  const headerCells = columns.map(({ title, className = "" }) => createElement("th", { class: className }, title));
  const createCells = (row) =>
    columns.map(({ title, className = "", renderCell }) => createElement("td", { class: className, "data-title": title }, renderCell(row)));
  return createElement(
    "table",
    { class: tableClass },
    createElement("thead", {}, createElement("tr", {}, headerCells)),
    createElement("tbody", {}, rows.map((row) => createElement("tr", {}, createCells(row)))),
  );
}

/** Create the coloured badge of a level: ok, watch, act or unknown. */
export const createLevelBadge = (level) => createElement("span", { class: `level ${level}` }, level);
