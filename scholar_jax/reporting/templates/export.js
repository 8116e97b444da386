// Tables as CSV, and charts as standalone SVG and PNG files.

function downloadBlob(blob, name, suffix) {
  const stem = (name.toLowerCase().match(/[\p{L}\p{M}\p{N}]+/gu) ?? ["report"]).join("-").slice(0, 80);
  const url = URL.createObjectURL(blob);
  createHtml("a", { href: url, download: `${stem}.${suffix}` }).click();
  setTimeout(() => URL.revokeObjectURL(url), 60000);
}

// Return the header and the unformatted rows of `table`, with ' before text that a spreadsheet would evaluate.
function listSpreadsheetRows({ columns, rows }) {
  const escapeFormula = (text) => (/^(\s*[=+\-@＝＋－＠]|[\t\r])/.test(text) && !/^-\d+(\.\d+)?$/.test(text) ? `'${text}` : text);
  return [columns.map(({ key }) => key), ...rows].map((row) => row.map((cell) => (typeof cell === "string" ? escapeFormula(cell) : cell)));
}

function formatCsv(table) {
  const formatCell = (cell) => (typeof cell === "string" ? `"${cell.replaceAll('"', '""')}"` : cell ?? "");
  return listSpreadsheetRows(table).map((row) => `${row.map(formatCell).join(",")}\r\n`).join("");
}

// Without the byte order mark, Excel does not read the file as UTF-8.
const downloadCsv = (table) => downloadBlob(new Blob(["\ufeff", formatCsv(table)], { type: "text/csv" }), table.name, "csv");

// Copy `table` as CSV, and as HTML so that it pastes into cells. navigator.clipboard is missing on http:// pages.
function copyTable(table, button, html) {
  html ??= createHtml("table", {}, listSpreadsheetRows(table).map((row) =>
    createHtml("tr", {}, row.map((cell) => createHtml("td", {}, cell))))).outerHTML;
  document.addEventListener("copy", (event) => {
    event.clipboardData.setData("text/plain", formatCsv(table));
    event.clipboardData.setData("text/html", html);
    event.preventDefault();
  }, { once: true });
  button.textContent = document.execCommand("copy") ? "Copied" : "Copy failed";
  setTimeout(() => (button.textContent = "Copy"), 2000);
}

const createTableButtons = (table, html) => [
  createButton("Copy", (button) => copyTable(table, button, html), `Copy ${table.name}`),
  createButton("CSV", () => downloadCsv(table), `Download ${table.name} as CSV`),
];

// Show {name, columns, rows}. A column is {key, label, format, isNumeric}: its CSV header, its visible header and a formatter.
function createTable(table, buttons = createTableButtons(table)) {
  const classes = table.columns.map(({ isNumeric }, index) => ({ class: isNumeric || table.rows.some((row) => typeof row[index] === "number") ? "number" : "" }));
  const header = table.columns.map(({ key, label }, index) => createHtml("th", { scope: "col", ...classes[index] }, label ?? key));
  const rows = table.rows.map((row) => createHtml("tr", {}, row.map((cell, index) =>
    createHtml("td", { dir: "auto", ...classes[index] }, cell === null ? "–" : (table.columns[index].format ?? String)(cell)))));
  return [
    createHtml("div", { class: "table", tabindex: 0, role: "region", "aria-label": table.name },
      createHtml("table", {}, createHtml("thead", {}, createHtml("tr", {}, header)), createHtml("tbody", {}, rows))),
    createHtml("div", { class: "toolbar" }, buttons),
  ];
}

// Show `table` in a disclosure element. Its rows are created when it is first opened.
function createCollapsedTable(table, summary) {
  const details = createHtml("details", {}, createHtml("summary", {}, summary));
  details.addEventListener("toggle", () => details.append(...createTable(table)), { once: true });
  return details;
}

function wrapText(text, width) {
  const lines = [];
  for (const word of text.split(" ")) {
    if (lines.length && measureText(`${lines.at(-1)} ${word}`) <= width) lines.push(`${lines.pop()} ${word}`);
    else lines.push(truncateText(word, width));
  }
  return lines;
}

// Replace the classes, CSS variables and links in `svg` with plain attributes, which every SVG editor reads.
function inlineStyles(svg) {
  const context = document.createElement("canvas").getContext("2d", { willReadFrequently: true });
  const toRgb = (color) => {
    context.clearRect(0, 0, 1, 1);
    context.fillStyle = color;
    context.fillRect(0, 0, 1, 1);
    const [red, green, blue, alpha] = context.getImageData(0, 0, 1, 1).data;
    return alpha && color !== "none" ? `rgb(${red},${green},${blue})` : "none";
  };
  const shapes = [...svg.querySelectorAll("text, line, path, circle, rect")];
  const attributes = shapes.map((shape) => {
    const style = getComputedStyle(shape), fill = toRgb(style.fill);
    if (shape.tagName === "text") return { fill, "font-size": style.fontSize };
    const dashes = style.strokeDasharray.replaceAll("px", "");
    return { fill, stroke: toRgb(style.stroke), "stroke-opacity": style.strokeOpacity, "stroke-dasharray": dashes };
  });
  shapes.forEach((shape, index) => populateElement(shape, attributes[index], []).removeAttribute("class"));
  svg.querySelectorAll("a").forEach((link) => link.replaceWith(createSvg("g", {}, ...link.childNodes)));
}

// Draw {title, draw, caption} at a fixed width on white, whatever the screen and its color scheme.
function renderStandaloneSvg({ title, draw, caption }) {
  const [chartWidth, margin, lineHeight] = [720, 20, 17], chart = draw(chartWidth);
  const titleLines = wrapText(title, chartWidth / 1.4), captionLines = wrapText(caption, chartWidth);
  const top = margin + lineHeight * titleLines.length + 6, bottom = top + Number(chart.getAttribute("height"));
  const [width, height] = [chartWidth + 2 * margin, bottom + lineHeight * captionLines.length + margin + 6];
  const svg = createCanvas(width, height, title, createSvg("rect", { width, height, fill: "#fff" }),
    titleLines.map((line, index) => populateElement(
      createText(margin, margin + 10 + lineHeight * index, "start", line, "title"), { "font-weight": "bold" }, [])),
    createSvg("g", { transform: `translate(${margin} ${top})` }, ...chart.childNodes),
    captionLines.map((line, index) => createText(margin, bottom + 20 + lineHeight * index, "start", line, "tick")));
  svg.setAttribute("font-family", CHART_FONT);
  const container = document.body.appendChild(createHtml("div", { class: "light" }, svg));
  inlineStyles(svg);
  container.remove();
  const source = new XMLSerializer().serializeToString(svg).replace(/[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff\p{Cs}]/gu, "\ufffd");
  return { source, width, height };
}

const downloadSvg = (chart) => downloadBlob(new Blob([renderStandaloneSvg(chart).source], { type: "image/svg+xml" }), chart.title, "svg");

async function downloadPng(chart) {
  const { source, width, height } = renderStandaloneSvg(chart), scale = Math.min(3, 16000 / height); // browsers limit a canvas's size
  const image = createHtml("img", { src: `data:image/svg+xml;charset=utf-8,${encodeURIComponent(source)}` });
  await image.decode();
  const canvas = createHtml("canvas", { width: Math.round(width * scale), height: Math.round(height * scale) });
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  canvas.toBlob((blob) => downloadBlob(blob, chart.title, "png"));
}

const createChartButtons = (chart) => [
  createButton("SVG", () => downloadSvg(chart), `Download ${chart.title} as SVG`),
  createButton("PNG", () => downloadPng(chart), `Download ${chart.title} as PNG`),
];
