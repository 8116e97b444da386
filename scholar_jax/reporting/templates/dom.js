"use strict";
// Element construction and number formats. Text enters the page only as text nodes.

function populateElement(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.flat(4).filter((child) => child || child === 0));
  return element;
}
const createHtml = (tag, attributes = {}, ...children) => populateElement(document.createElement(tag), attributes, children);
const createSvg = (tag, attributes = {}, ...children) =>
  populateElement(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const createNote = (...children) => createHtml("p", { class: "note" }, children);

function createButton(text, onClick, label = text) {
  const button = createHtml("button", { type: "button", "aria-label": label }, text);
  button.addEventListener("click", () => onClick(button));
  return button;
}

const formatPercent = (value, digits = 1) => `${(100 * value).toFixed(digits)}%`;
const formatNumber = (value) => String(Number(value.toPrecision(10))).replace("-", "−");
const formatSigned = (value) => (value > 0 ? "+" : "") + value.toFixed(2).replace("-", "−");
const formatPValue = (value) => (value < 0.001 ? "< 0.001" : value.toFixed(3));
