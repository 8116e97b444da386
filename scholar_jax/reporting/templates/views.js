// The charts and tables of the overview, and the view of one topic.

const data = JSON.parse(document.getElementById("data").textContent);
// The data's lists hold the active topics only, so a topic's number is not its index.
const topicsByNumber = Object.fromEntries(data.topics.map((topic, index) => [topic.number, { ...topic, index }]));
const topicsByShare = Object.values(topicsByNumber).sort((first, second) => second.share - first.share);
const getTopicLink = (number) => ({ label: `${number}: ${topicsByNumber[number].title}`, href: `#topic-${number}` });
const sortByValue = (rows) => rows.sort((first, second) => second.value - first.value);
const confidenceText = `${formatNumber(100 * data.confidence)}%`;
const TOPIC_COLUMNS = [{ key: "topic", label: "Topic" }, { key: "title", label: "Title" }];

// Chart containers are drawn when they first have a width, and again when it changes.
const chartStates = new WeakMap();
const resizeObserver = new ResizeObserver((entries) => requestAnimationFrame(() => entries.forEach(({ target }) => redrawChart(target))));
function redrawChart(container) {
  const width = container.clientWidth, state = chartStates.get(container);
  if (!container.isConnected) resizeObserver.unobserve(container);
  if (width && width !== state.width) {
    state.width = width;
    container.replaceChildren(state.draw(width));
  }
}
const redrawCharts = () => document.querySelectorAll(".chart").forEach(redrawChart);

// Show {title, draw, caption, columns, rows}: the chart, its caption, its download buttons, and its numbers as a table.
function createChart(chart) {
  const container = createHtml("div", { class: "chart" });
  chartStates.set(container, { draw: chart.draw });
  resizeObserver.observe(container);
  return [container, createNote(chart.caption), createHtml("div", { class: "footer" },
    createHtml("div", { class: "toolbar" }, createChartButtons(chart)), createCollapsedTable({ name: chart.title, ...chart }, "Numbers"))];
}

const createIntervalColumns = (keys, label, format) =>
  [label, `${confidenceText} low`, `${confidenceText} high`].map((text, index) => ({ key: keys[index], label: text, format }));
const ESTIMATE_KEYS = ["estimate", "ci_low", "ci_high"];
const ADJUSTED_P_COLUMN = { key: "p_adjusted", label: "Adjusted p", format: formatPValue };
const CONTRAST_COLUMNS = [
  ...createIntervalColumns(ESTIMATE_KEYS, "Difference, points", (value) => formatSigned(100 * value)),
  ...createIntervalColumns(["effect_size", "effect_size_low", "effect_size_high"], "Effect size", formatSigned),
  { key: "p_value", label: "p", format: formatPValue }, ADJUSTED_P_COLUMN,
];
// `offset` is the index of the measure's first column in CONTRAST_COLUMNS.
const MEASURES = {
  estimate: { label: "Percentage points", axis: "Difference in share, percentage points", offset: 0, factor: 100 },
  effect_size: { label: "Effect size", axis: "Effect size, standard deviations of the share", offset: 3, factor: 1 },
};
const comparisons = data.contrasts.flatMap((contrast) => contrast.terms.map((term, termIndex) => ({ ...term, contrast, termIndex })));

// Return the chart of `items`, each {label, href, keys, values, isSignificant}; `values` follow CONTRAST_COLUMNS.
function buildContrastChart({ title, items, keyColumns, measure, sides, source, showsCount }) {
  const { axis, offset, factor } = MEASURES[measure];
  const rows = items.filter(({ values }) => values[offset] !== null).map((item) => {
    const [value, low, high] = item.values.slice(offset, offset + 3).map((x) => (x === null ? null : factor * x)), p = item.values.at(-1);
    const test = p === null ? "no test" : `p ${p < 0.001 ? "" : "= "}${formatPValue(p)}`;
    return { ...item, value, low, high, isHighlighted: item.isSignificant, annotation: `${formatSigned(value)}, ${test}` };
  });
  const caption = [
    showsCount && `${items.filter((item) => item.isSignificant).length} of ${items.length} topics differ.`,
    `Lines are ${confidenceText} intervals. The p-values are adjusted across topics, and colour marks p < ${formatNumber(1 - data.confidence)}.`,
  ];
  const hollowNote = rows.some((row) => row.low === null) && "A hollow dot has no interval: a side depends on one cluster or document.";
  const format = (tick) => (tick > 0 ? "+" : "") + formatNumber(tick);
  return {
    title, columns: [...keyColumns, ...CONTRAST_COLUMNS], rows: items.map(({ keys, values }) => [...keys, ...values]),
    caption: [...(rows.some((row) => row.low !== null) ? caption : ["No test is possible."]), hollowNote, source].filter(Boolean).join(" "),
    draw: (width) => drawDotChart(width, showsCount ? sortByValue(rows) : rows, { axis, format, baseline: 0, sides }),
  };
}

function getContrastItem(contrast, topicIndex, termIndex) {
  return { values: contrast.values[topicIndex][termIndex], isSignificant: contrast.significant[topicIndex][termIndex] };
}
const getSides = ({ reference, value }) => [`higher for ${reference}`, `higher for ${value}`];

function createComparisonChart(comparison, measure) {
  const { name, contrast, termIndex } = comparison;
  const items = data.topics.map(({ number, title }, index) => ({ ...getTopicLink(number), keys: [number, title], ...getContrastItem(contrast, index, termIndex) }));
  return createChart(buildContrastChart({
    title: name, items: items.filter(({ values }) => values[0] !== null), keyColumns: TOPIC_COLUMNS, measure,
    sides: getSides(comparison), source: contrast.source, showsCount: true,
  }));
}

const formatLabelValue = (label, value) => (label.classes.length ? formatPercent(value, 0) : formatNumber(Number(value.toPrecision(4))));
// Of two classes, the second comes first, since it is the one that usually means "yes".
const labelChoices = data.labels.flatMap((label) => {
  const choices = label.average.map((_, classIndex) => (
    { name: label.classes.length ? `${label.column} = ${label.classes[classIndex]}` : label.column, label, classIndex }));
  return choices.length === 2 ? choices.reverse() : choices;
});

function createLabelChart({ name, label, classIndex }) {
  const format = (value) => formatLabelValue(label, value), axis = label.classes.length ? "Probability" : "Predicted value";
  const values = label.values.map((row) => row[classIndex]);
  const rows = sortByValue(data.topics.map(({ number }, index) => (
    { ...getTopicLink(number), value: values[index], isHighlighted: true, annotation: format(values[index]) })));
  return createChart({
    title: `Predicted ${name}`,
    caption: "What the model predicts for a document of one topic alone. The dashed line is the average in the training documents.",
    draw: (width) => drawDotChart(width, rows, { axis, format, baseline: label.average[classIndex], range: label.classes.length ? [0, 1] : null }),
    columns: [...TOPIC_COLUMNS, { key: "prediction", label: axis, format }],
    rows: data.topics.map(({ number, title }, index) => [number, title, values[index]]),
  });
}

const WORDING_COLUMNS = [
  { key: "level", label: "Level" }, { key: "word", label: "Word" }, ...createIntervalColumns(["log_ratio", "ci_low", "ci_high"], "Log ratio", formatSigned),
  ADJUSTED_P_COLUMN, { key: "num_documents", label: "Documents" },
];

// Show the supported words of each level: in the topic `number`, or overall if it is null.
function createWordingLists(wording, number) {
  const rows = wording.rows.filter((row) => row[0] === number).map((row) => row.slice(1));
  if (!rows.length) return createNote("No difference in wording passes the test.");
  const name = `Wording by ${wording.column}${number === null ? "" : ` in topic ${number}`}`;
  const lists = [...new Set(rows.map(([level]) => level))].map((level) => [
    createHtml("dt", { dir: "auto" }, level), createHtml("dd", { dir: "auto" }, rows.filter((row) => row[0] === level).map((row) => row[1]).join(", ")),
  ]);
  return [createHtml("dl", { class: "pairs" }, lists), createCollapsedTable({ name, columns: WORDING_COLUMNS, rows }, "Numbers")];
}

function createWordingSection(wording) {
  const numbers = [...new Set(wording.rows.map(([number]) => number))].filter((number) => number !== null).sort((first, second) => first - second);
  const links = numbers.map((number, index) => [index > 0 && ", ", createHtml("a", { href: `#topic-${number}` }, number)]);
  return [createHtml("h3", {}, `By ${wording.column}`), createWordingLists(wording, null),
    createNote(wording.source, links.length > 0 && [" Wording also differs within topics ", ...links.flat(), "."])];
}

function createEmbeddingChart(embedding) {
  const title = `Embedding of ${embedding.column}`;
  return [createHtml("h3", {}, title), createChart({
    title, caption: "The words at the edges are those that the model raises in each direction. They are not tested.",
    draw: (width) => drawEmbedding(width, embedding), columns: [{ key: "level" }, { key: "x" }, { key: "y" }],
    rows: embedding.levels.map((level, index) => [level, ...embedding.points[index]]),
  })];
}

function createMapChart() {
  const { topics, links } = data.map, subset = topics.length < data.topics.length ? ` Only the ${topics.length} largest topics are drawn.` : "";
  return createChart({
    title: "Map of the topics", draw: (width) => drawMap(width, data.map, topicsByNumber),
    caption: `Lines join topics that occur in the same documents, and a circle's area follows its topic's share. The axes have no meaning.${subset}`,
    columns: [{ key: "topic", label: "Topic" }, { key: "other_topic", label: "Other topic" }, { key: "correlation", label: "r", format: formatSigned }],
    rows: links.map(([from, to, correlation]) => [topics[from], topics[to], correlation]),
  });
}

const createDendrogramChart = () => createChart({
  title: "Dendrogram of the topics", draw: (width) => drawDendrogram(width, data.dendrogram.topics.map(getTopicLink), data.dendrogram.links),
  caption: "Topics that join further left have more similar words, and are candidates for merging.",
  columns: [{ key: "first", label: "Topics" }, { key: "second", label: "Joined with" }, { key: "distance", label: "Distance", format: (x) => x.toFixed(3) }],
  rows: data.dendrogram.merges,
});

function createShareToolbar() {
  const rows = topicsByShare.map(({ number, share }) => ({ ...getTopicLink(number), value: share, isHighlighted: true, annotation: formatPercent(share) }));
  const chart = {
    title: "Topic shares", caption: document.getElementById("share-definition").textContent.trim().replace(/\s+/g, " "),
    draw: (width) => drawDotChart(width, rows, { axis: "Mean share of a document", format: (x) => `${formatNumber(100 * x)}%`, baseline: 0 }),
  };
  const keys = ["share", "token_share", "coverage", "npmi"];
  const table = {
    name: "Topics", columns: ["topic", "title", ...keys, "words"].map((key) => ({ key })),
    rows: topicsByShare.map((topic) => [topic.number, topic.title, ...keys.map((key) => topic[key]), topic.words.default.join(" ")]),
  };
  return createHtml("div", { class: "toolbar" }, createChartButtons(chart), createTableButtons(table));
}

const toTable = (name, { columns, rows }) => ({ name, columns: columns.map((key) => ({ key })), rows });

function createPublicationTable() {
  const { numbers, formatted, note, latex, html } = data.publication, name = "Publication table";
  const createDownload = (text, source, suffix, type) =>
    createButton(text, () => downloadBlob(new Blob([source], { type }), name, suffix), `Download ${name} as ${text}`);
  const buttons = [createTableButtons(toTable(name, numbers), html), createDownload("LaTeX", latex, "tex", "text/x-tex"),
    createDownload("HTML for Word", html, "html", "text/html")];
  const columns = formatted.columns.map((key) => ({ key, isNumeric: !["Name", "Words"].includes(key) }));
  const [table, toolbar] = createTable({ name, rows: formatted.rows, columns }, buttons);
  return [table, createNote(note), toolbar];
}

const createQuotation = ({ id, share, metadata, text }) => createHtml("figure", {},
  text && createHtml("blockquote", { dir: "auto" }, text.map((piece, index) => (index % 2 ? createHtml("mark", {}, piece) : piece))),
  createHtml("figcaption", {}, [id, ...metadata, `${formatPercent(share, 0)} this topic`].join(" · ")));

function createCurveChart(curves, topic) {
  const formatX = (x) => (curves.dates ? new Date(x).toISOString().replace(/T00:00:00\.000Z|\.\d+Z/, "") : curves.levels?.[x] ?? x);
  const hasGroups = curves.groups.length > 1, groups = curves.values[topic.index];
  const hasGaps = groups.some(([estimate]) => estimate.includes(null));
  return createChart({
    title: `${getTopicLink(topic.number).label}, over ${curves.column}`, draw: (width) => drawCurveChart(width, 230, curves, topic.index),
    caption: `Bands are ${confidenceText} intervals${curves.observed && !hasGroups ? ", and dots are observed means" : ""}. ` +
      `${hasGaps ? "A gap is a range with no documents. " : ""}${curves.source}`,
    columns: [
      ...(hasGroups ? [{ key: "group", label: "Group" }] : []),
      { key: "value", label: curves.column, format: (x) => (typeof x === "number" ? formatNumber(Number(x.toPrecision(6))) : x) },
      ...createIntervalColumns(ESTIMATE_KEYS, "Mean share", (value) => formatPercent(value, 2)),
    ],
    rows: groups.flatMap((series, group) => curves.x.map((x, index) =>
      [...(hasGroups ? [curves.groups[group]] : []), formatX(x), ...series.map((values) => values[index])])),
  });
}

function createTopicContrastChart(contrast, topic, measure) {
  const items = contrast.terms.map(({ term }, termIndex) => ({ label: term, keys: [term], ...getContrastItem(contrast, topic.index, termIndex) }));
  return createChart(buildContrastChart({
    title: `${getTopicLink(topic.number).label}, by ${contrast.column}`, items, keyColumns: [{ key: "term", label: "Comparison" }], measure,
    sides: items.length === 1 ? getSides(contrast.terms[0]) : ["second is higher", "first is higher"], source: contrast.source,
  }));
}

function createTopicLabelTable(label, topic) {
  const format = (value) => formatLabelValue(label, value);
  const rows = label.values[topic.index].map((value, index) => [label.classes[index] ?? "value", value, label.average[index]]);
  return [createHtml("h3", {}, `Predicted ${label.column}`), createNote("In a document of this topic alone."), createTable({
    name: `Predicted ${label.column} in topic ${topic.number}`, rows: rows.sort((first, second) => second[1] - first[1]).slice(0, 5),
    columns: [{ key: "class", label: label.column }, { key: "prediction", label: "Predicted", format }, { key: "average", label: "Average", format }],
  })];
}

// Show the words of `topic` under `ranking`, with tabs that call `onChange` with another ranking.
function createRankedWords(topic, ranking, onChange) {
  const description = createNote(), words = createHtml("ol", { class: "chips" }), names = Object.keys(data.rankings);
  const showRanking = (selected) => {
    tabs.forEach((tab, index) => tab.setAttribute("aria-pressed", names[index] === selected));
    description.textContent = data.rankings[selected];
    words.replaceChildren(...topic.words[selected].map((word) => createHtml("li", { dir: "auto" }, word)));
  };
  const tabs = names.map((name) => createButton(name === "frex" ? "FREX" : name, () => (showRanking(name), onChange(name))));
  showRanking(ranking);
  const rows = topic.words.default.map((_, rank) => names.map((name) => topic.words[name][rank]));
  return [createHtml("h3", {}, "Words"), createHtml("div", { class: "tabs" }, tabs), description, words,
    createHtml("div", { class: "toolbar" }, createTableButtons(toTable(`Words of topic ${topic.number}`, { columns: names, rows })))];
}

function createTopicView(topic, { ranking, measure }, onRankingChange) {
  const rank = topicsByShare.indexOf(topic), createHeading = (text) => createHtml("h3", {}, text);
  const createStep = (index, id, text) => index in topicsByShare && createHtml("a", { href: `#topic-${topicsByShare[index].number}`, id }, text);
  const related = topic.related.map(([other, correlation]) => createHtml("li", {},
    createHtml("a", { href: `#topic-${other}` }, getTopicLink(other).label), " ", createHtml("small", {}, `r = ${correlation.toFixed(2)}`)));
  return [
    createHtml("div", { class: "steps" }, createHtml("a", { href: "#topics" }, "All topics"),
      createStep(rank - 1, "larger", "← Larger"), createStep(rank + 1, "smaller", "Smaller →")),
    createHtml("p", { class: "kicker" }, `Topic ${topic.number}`), createHtml("h2", { tabindex: -1, dir: "auto" }, topic.title),
    createNote(`${formatPercent(topic.share)} of the average document`, topic.token_share !== null && ` and ${formatPercent(topic.token_share)} of all tokens`,
      `; coherence (NPMI) in training ${topic.npmi?.toFixed(2) ?? "unknown"}.`,
      topic.coverage !== null && ` Coverage: ${formatPercent(topic.coverage, 0)} of the topic lies in documents with at least two of its top 10 words.`),
    createHtml("div", { class: "sides" },
      createHtml("div", {}, createRankedWords(topic, ranking, onRankingChange),
        data.curves.map((curves) => [createHeading(`Share over ${curves.column}`), createCurveChart(curves, topic)]),
        data.contrasts.map((contrast) => [createHeading(`Share by ${contrast.column}`), createTopicContrastChart(contrast, topic, measure)]),
        [...document.querySelectorAll("#effects .caution")].map((caution) => caution.cloneNode(true)),
        data.labels.map((label) => createTopicLabelTable(label, topic)),
        data.wording.map((wording) => [createHeading(`Wording by ${wording.column}`), createWordingLists(wording, topic.number)]),
        related.length > 0 && [createHeading("Occurs with"), createHtml("ul", { class: "related" }, related)]),
      createHtml("div", {}, createHeading("Most representative documents"), topic.documents.map(createQuotation))),
  ];
}
