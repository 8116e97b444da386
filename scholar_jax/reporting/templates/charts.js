// Charts as SVG elements, drawn at a given width in pixels.

const CHART_FONT = "Helvetica, Arial, sans-serif";
const createCanvas = (width, height, label, ...children) =>
  createSvg("svg", { width, height, viewBox: `0 0 ${width} ${height}`, role: "group", "aria-label": label, "font-family": CHART_FONT }, children);
const createText = (x, y, anchor, text, className = "") => createSvg("text", { x, y, "text-anchor": anchor, class: className }, text);
const createLine = (x1, y1, x2, y2, attributes) => createSvg("line", { x1, y1, x2, y2, ...attributes });
const getColor = (index) => `var(--c${index % 4})`;
const createScale = ([low, high], from, to) => (value) => from + (high > low ? (value - low) / (high - low) : 0.5) * (to - from);
const formatPath = (points) => points.map(([x, y], index) => `${index ? "L" : "M"}${x.toFixed(1)} ${y.toFixed(1)}`).join("");

function computeExtent(values) {
  const finite = values.filter(Number.isFinite);
  return [Math.min(...finite), Math.max(...finite)];
}

const textContext = document.createElement("canvas").getContext("2d");
textContext.font = `12px ${CHART_FONT}`;
const measureText = (text) => textContext.measureText(text).width;

function truncateText(text, width) {
  if (measureText(text) <= width) return text;
  const characters = [...text].slice(0, 120);
  while (characters.length && measureText(`${characters.join("")}…`) > width) characters.pop();
  return `${characters.join("").trimEnd()}…`;
}

function computeTicks([low, high], count, minStep = 0) {
  if (!(high > low)) return [low];
  const targetStep = Math.max((high - low) / count, minStep), unit = 10 ** Math.floor(Math.log10(targetStep));
  const step = unit * [1, 2, 5, 10].find((factor) => factor * unit >= targetStep * 0.999), first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, index) => (first + index) * step);
}

function computeDateTicks([low, high], count) {
  const DAY = 864e5, makeTick = (time, length) => [time, new Date(time).toISOString().slice(0, length)];
  if (high - low < 90 * DAY) return computeTicks([low / DAY, high / DAY], count / 1.5, 1).map((day) => makeTick(day * DAY, 10));
  const [first, last] = [low, high].map((time) => new Date(time)).map((date) => 12 * date.getUTCFullYear() + date.getUTCMonth());
  const step = [1, 2, 3, 6, 12, 24, 60, 120, 240, 600, 1200].find((months) => (last - first) / months <= count) ?? 6000;
  const ticks = [];
  for (let month = Math.ceil(first / step) * step; month <= last; month += step) {
    ticks.push(makeTick(new Date(0).setUTCFullYear(0, month), step < 12 ? 7 : 4));
  }
  return ticks.filter(([time]) => time >= low);
}

// Draw a dot and its interval for each of `rows`, {label, href, value, low, high, isHighlighted, annotation}.
// `sides` labels the values below and above `baseline`.
function drawDotChart(width, rows, { axis, format, baseline, range, sides }) {
  const isNarrow = width < 520, rowHeight = isNarrow ? 36 : 23, top = sides ? 40 : 22, bottom = top + rows.length * rowHeight;
  const left = isNarrow ? 14 : Math.min(Math.max(...rows.map((row) => measureText(row.label))) + 22, width * 0.4);
  const right = width - 16 - (isNarrow ? 0 : Math.max(...rows.map((row) => measureText(row.annotation))));
  if (!range) {
    range = computeExtent([baseline, ...rows.flatMap((row) => [row.value, row.low, row.high])]);
    const reach = Math.max(baseline - range[0], range[1] - baseline);
    if (sides) range = [baseline - reach, baseline + reach]; // so that each side's label lies on its side
  }
  const x = createScale(range, left, right), sideWidth = (right - left) / 2 + 8;
  const grid = computeTicks(range, (right - left) / 50).map((tick) => [
    createLine(x(tick), top, x(tick), bottom, { class: "grid" }),
    createText(x(tick), bottom + 15, "middle", format(tick), "tick"),
    rows.length > 12 && createText(x(tick), top - 6, "middle", format(tick), "tick"),
  ]);
  const sideY = rows.length > 12 ? 13 : top - 8;
  const sideLabels = sides && [
    createText(x(baseline) - 6, sideY, "end", truncateText(`← ${sides[0]}`, sideWidth), "below"),
    createText(x(baseline) + 6, sideY, "start", truncateText(`${sides[1]} →`, sideWidth), "above"),
  ];
  const marks = rows.map((row, index) => {
    const y = top + (index + 1) * rowHeight - 11, color = row.isHighlighted ? getColor(row.value < baseline ? 1 : 0) : "var(--faint)";
    const labelWidth = isNarrow ? width - measureText(row.annotation) - 8 : left - 20, textY = isNarrow ? y - 10 : y + 4;
    return createSvg(row.href ? "a" : "g", row.href ? { href: row.href } : {},
      createSvg("title", {}, `${row.label}: ${row.annotation}`),
      createSvg("rect", { y: y + 11 - rowHeight, width, height: rowHeight, fill: "transparent" }),
      createLine(left, y, right, y, { class: "grid" }),
      createText(0, textY, "start", truncateText(row.label, labelWidth), "halo"),
      createText(width, textY, "end", row.annotation, "tick halo"),
      row.low != null && createLine(x(row.low), y, x(row.high), y, { stroke: color, "stroke-width": 2 }),
      createSvg("circle", { cx: x(row.value), cy: y, r: 3.6, stroke: color, "stroke-width": 1.5, fill: row.low === null ? "var(--paper)" : color }));
  });
  const axisX = Math.min((left + right) / 2, width - measureText(axis) / 2);
  return createCanvas(width, bottom + 38, axis, grid, sideLabels,
    createLine(x(baseline), top, x(baseline), bottom, { class: "baseline" }), marks, createText(axisX, bottom + 33, "middle", axis, "tick"));
}

// Return the maximal runs of consecutive indices at which `values` is not null.
function findRuns(values) {
  const runs = [];
  values.forEach((value, index) => {
    if (value !== null && (values[index - 1] ?? null) === null) runs.push([]);
    if (value !== null) runs.at(-1).push(index);
  });
  return runs;
}

// Draw the curves of the topic at `topicIndex`, with gaps where there is no estimate. A sparkline has no axes or bands.
function drawCurveChart(width, height, curves, topicIndex, isSparkline = false) {
  const groups = curves.values[topicIndex], means = (!isSparkline && groups.length === 1 && curves.observed?.values[topicIndex]) || [];
  const top = isSparkline ? 1 : groups.length > 1 ? 28 : 8, domain = computeExtent(curves.x);
  const [left, right, bottom] = isSparkline ? [0, width, height - 1] : [54, width - 14, height - 38];
  const maximum = computeExtent([1e-4, ...means, ...groups.flatMap(([estimate, , high]) => (isSparkline ? estimate : [...estimate, ...high]))])[1];
  const x = createScale(domain, left, right), y = createScale([0, maximum], bottom, top);
  const toPoints = (values, run) => run.map((index) => [x(curves.x[index]), y(values[index])]);
  const lines = groups.map(([estimate, low, high], group) => [
    !isSparkline && findRuns(low).map((run) => createSvg("path", {
      d: formatPath([...toPoints(low, run), ...toPoints(high, run).reverse()]), fill: getColor(group), opacity: 0.17,
      ...(run.length === 1 && { stroke: getColor(group), "stroke-width": 5 }),
    })),
    findRuns(estimate).map((run) => createSvg("path", {
      d: formatPath(toPoints(estimate, run.length > 1 ? run : [...run, ...run])), fill: "none", stroke: getColor(group),
      "stroke-width": isSparkline ? 1.4 : run.length > 1 ? 2 : 5, "stroke-linecap": "round", class: "estimate",
    })),
  ]);
  const label = `Mean share over ${curves.column}`, count = (right - left) / 70, legendWidth = (right - left) / groups.length;
  if (isSparkline) return createCanvas(width, height, label, lines);
  const ticks = curves.dates ? computeDateTicks(domain, count)
    : curves.levels ? computeTicks(domain, count / 1.5, 1).map((index) => [index, truncateText(curves.levels[index], 90)])
    : computeTicks(domain, count, domain.every(Number.isInteger) && domain[1] - domain[0] > 1 ? 1 : 0).map((tick) => [tick, formatNumber(tick)]);
  return createCanvas(width, height, label,
    computeTicks([0, maximum], 5).map((tick) => [
      createLine(left, y(tick), right, y(tick), { class: "grid" }),
      createText(left - 6, y(tick) + 4, "end", `${formatNumber(100 * tick)}%`, "tick"),
    ]),
    ticks.map(([tick, text]) => createText(x(tick), bottom + 17, "middle", text, "tick")),
    createText((left + right) / 2, height - 4, "middle", truncateText(curves.column, right - left), "tick"),
    createSvg("g", { transform: `translate(10 ${(top + bottom) / 2}) rotate(-90)` }, createText(0, 0, "middle", "Mean share", "tick")),
    groups.length > 1 && curves.groups.map((name, group) => [
      createSvg("circle", { cx: left + group * legendWidth + 4, cy: 9, r: 4, fill: getColor(group) }),
      createText(left + group * legendWidth + 13, 13, "start", truncateText(name, legendWidth - 18)),
    ]),
    means.map((value, index) => value !== null && createSvg("circle", { cx: x(curves.observed.x[index]), cy: y(value), r: 2, fill: "var(--faint)" })),
    lines);
}

// Return a text element beside each of `nodes`, {x, y, radius, label}; null where it would cover a circle or a label.
function layOutLabels(nodes, width, maxLabelWidth) {
  const boxes = nodes.map(({ x, y, radius }) => [x - radius, y - radius, x + radius, y + radius]);
  const isFree = (box) => box[0] >= 0 && box[2] <= width &&
    !boxes.some((other) => box[0] < other[2] && other[0] < box[2] && box[1] < other[3] && other[1] < box[3]);
  return nodes.map(({ x, y, radius, label }) => {
    for (const text of [truncateText(label, maxLabelWidth), truncateText(label.split(", ")[0], maxLabelWidth)]) {
      const halfWidth = measureText(text) / 2 + 2, offsetY = radius + 8, offsetX = radius + halfWidth + 1;
      const corners = [offsetY, -offsetY].flatMap((dy) => [[halfWidth - radius, dy], [radius - halfWidth, dy]]);
      for (const [dx, dy] of [[0, offsetY], [0, -offsetY], [offsetX, 0], [-offsetX, 0], ...corners]) {
        const box = [x + dx - halfWidth, y + dy - 7, x + dx + halfWidth, y + dy + 7];
        if (isFree(box)) return boxes.push(box), createText(x + dx, y + dy + 4, "middle", text, "halo");
      }
    }
    return null;
  });
}

// Move overlapping `nodes` apart, within the canvas.
function resolveCollisions(nodes, width, height) {
  const clamp = (value, radius, size) => Math.min(Math.max(value, radius), size - radius);
  for (let iteration = 0; iteration < 30; iteration++) {
    for (const node of nodes) {
      for (const other of nodes) {
        const dx = node.x - other.x || 0.01, dy = node.y - other.y, minDistance = node.radius + other.radius + 3;
        if (node === other || Math.abs(dx) > minDistance || Math.abs(dy) > minDistance) continue;
        const step = Math.max(minDistance / Math.hypot(dx, dy) - 1, 0) / 2;
        node.x = clamp(node.x + dx * step, node.radius, width);
        node.y = clamp(node.y + dy * step, node.radius, height);
      }
    }
  }
}

function drawMap(width, map, topicsByNumber) {
  const count = map.topics.length, height = Math.round(Math.min(Math.max(260, 125 * Math.sqrt(count), (count * 1500) / width), 1300));
  const area = Math.min((0.06 * width * height) / Math.PI, 500 * count), margin = Math.min(width / 10, 80);
  const x = createScale([0, 1], margin, width - margin), y = createScale([0, 1], 34, height - 44);
  const nodes = map.topics.map((number, index) => ({
    number, x: x(map.points[index][0]), y: y(map.points[index][1]), label: topicsByNumber[number].title,
    radius: Math.max(Math.sqrt(topicsByNumber[number].share * area), 11),
  }));
  resolveCollisions(nodes, width, height);
  const labels = layOutLabels(nodes, width, 170);
  return createCanvas(width, height, "Map of the topics",
    map.links.map(([from, to]) => createLine(nodes[from].x, nodes[from].y, nodes[to].x, nodes[to].y, { class: "link" })),
    nodes.map((node, index) => createSvg("a", { href: `#topic-${node.number}` },
      createSvg("title", {}, `${node.number}: ${node.label}, ${formatPercent(topicsByNumber[node.number].share)}`),
      createSvg("circle", { cx: node.x, cy: node.y, r: node.radius, class: "node" }),
      createText(node.x, node.y + 4, "middle", String(node.number), "tick"), labels[index])));
}

// Draw `leaves`, {label, href}, from top to bottom, and `links`, each a list of [distance, leaf position] points.
function drawDendrogram(width, leaves, links) {
  const rowHeight = 20, bottom = 4 + leaves.length * rowHeight, y = (position) => 14 + position * rowHeight;
  const left = Math.min(Math.max(...leaves.map(({ label }) => measureText(label))) + 10, width * 0.55);
  const domain = [0, computeExtent([1e-4, ...links.flat().map(([distance]) => distance)])[1]], x = createScale(domain, left, width - 14);
  return createCanvas(width, bottom + 38, "Dendrogram of the topics",
    computeTicks(domain, (width - left) / 60).map((tick) => [
      createLine(x(tick), 4, x(tick), bottom, { class: "grid" }), createText(x(tick), bottom + 15, "middle", formatNumber(tick), "tick"),
    ]),
    links.map((points) => createSvg("path", {
      d: formatPath(points.map(([distance, position]) => [x(distance), y(position)])), fill: "none", stroke: getColor(0), "stroke-width": 1.4,
    })),
    leaves.map(({ label, href }, index) => createSvg("a", { href }, createText(left - 6, y(index) + 4, "end", truncateText(label, left - 8)))),
    createText((left + width) / 2, bottom + 33, "middle", "Cosine distance", "tick"));
}

// Draw the levels of a covariate at their learned embeddings, with the words that each direction favors.
function drawEmbedding(width, { levels, points, ends, ordered }) {
  const height = 420, x = createScale(computeExtent(points.map((point) => point[0])), width / 10, width * 0.9);
  const y = createScale(computeExtent(points.map((point) => point[1])), height - 84, 36);
  const nodes = points.map((point, index) => ({ x: x(point[0]), y: y(point[1]), radius: 4, label: levels[index] }));
  const labels = layOutLabels(nodes, width, 130), formatWords = (end) => truncateText(ends[end].join(", "), width - 24);
  return createCanvas(width, height, "Embedding of the levels",
    createText(width / 2, 12, "middle", `↑ ${formatWords(3)}`, "tick"), createText(width / 2, height - 46, "middle", `↓ ${formatWords(2)}`, "tick"),
    createText(0, height - 26, "start", `← ${formatWords(0)}`, "tick"), createText(width, height - 6, "end", `${formatWords(1)} →`, "tick"),
    ordered && createSvg("path", { d: formatPath(nodes.map((node) => [node.x, node.y])), fill: "none", class: "grid" }),
    nodes.map((node, index) => createSvg("circle", {
      cx: node.x, cy: node.y, r: 4,
      fill: ordered ? `color-mix(in oklab, ${getColor(1)} ${(100 * index) / nodes.length}%, ${getColor(0)})` : getColor(0),
    }, createSvg("title", {}, node.label))),
    labels);
}
