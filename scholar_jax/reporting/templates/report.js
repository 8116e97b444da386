// Navigation. The URL holds the state: ?search=…&ranking=…&comparison=…&measure=…&label=… and #topic-N or #section.
// Each history entry also holds its scroll offset and focused element.

const overview = document.getElementById("overview"), topicView = document.getElementById("topic");
const listItems = [...document.querySelectorAll("#list li")], searchInput = document.getElementById("search");
const searchStatus = document.getElementById("search-status"), initialSearchStatus = searchStatus?.textContent;
const CHOICES = { // the first of each is the default
  ranking: Object.keys(data.rankings),
  comparison: [...new Set([data.comparison, ...comparisons.map(({ name }) => name)])].filter(Boolean),
  measure: Object.keys(MEASURES),
  label: labelChoices.map(({ name }) => name),
};
let state = {}, searchIndex, scrollTimeout;

function readState() {
  const parameters = new URLSearchParams(location.search);
  const choices = Object.entries(CHOICES).map(([name, values]) => [name, values.find((value) => value === parameters.get(name)) ?? values[0]]);
  return { ...Object.fromEntries(choices), search: parameters.get("search") ?? "" };
}

function replaceHistoryEntry(entry, url) {
  try {
    history.replaceState(entry, "", url);
  } catch (error) { // a sandboxed frame forbids it; the page then works without state in its URL
    if (error.name !== "SecurityError") throw error;
  }
}

function updateState(name, value) {
  const url = new URL(location.href);
  if (value === (CHOICES[name]?.[0] ?? "")) url.searchParams.delete(name);
  else url.searchParams.set(name, value);
  replaceHistoryEntry(history.state, url);
  applyState({ ...state, [name]: value });
}

function fillSection(id, ...children) {
  const container = document.querySelector(`#${id} .content`);
  container?.replaceChildren();
  return container && populateElement(container, {}, children);
}

function showSearchResults(query) {
  const isEmpty = !query.trim();
  if (!isEmpty) searchIndex ??= new SearchIndex(data.search, [...document.querySelectorAll(".dropped span")].map((word) => word.textContent));
  const { results, messages } = isEmpty ? { results: new Map() } : searchIndex.searchTopics(query, data.topics);
  const getResult = (item) => results.get(Number(item.dataset.topic)) ?? { score: 0, reasons: [] };
  for (const item of listItems) {
    const reasons = getResult(item).reasons.slice(0, 4);
    item.hidden = !isEmpty && !reasons.length;
    item.querySelector(".reasons").replaceChildren(...reasons.flatMap(({ word, text }, index) => [index ? "; " : "", createHtml("mark", {}, word), ` ${text}`]));
  }
  document.getElementById("list").append(...[...listItems].sort((first, second) => getResult(second).score - getResult(first).score));
  searchStatus.textContent = isEmpty ? initialSearchStatus : [`${results.size} of ${listItems.length} topics match.`, ...messages].join(" ");
}

// Redraw the parts of the overview that differ between `state` and `newState`.
function applyState(newState) {
  const changed = new Set(Object.keys(newState).filter((name) => newState[name] !== state[name]));
  state = newState;
  document.querySelectorAll("select").forEach((menu) => (menu.selectedIndex = CHOICES[menu.name].indexOf(state[menu.name])));
  if (searchInput && changed.has("search")) {
    if (searchInput.value !== state.search) searchInput.value = state.search;
    showSearchResults(state.search);
  }
  if (comparisons.length && (changed.has("comparison") || changed.has("measure"))) {
    fillSection("effects", createComparisonChart(comparisons.find(({ name }) => name === state.comparison), state.measure));
  }
  if (changed.has("label")) fillSection("labels", createLabelChart(labelChoices.find(({ name }) => name === state.label)));
  redrawCharts();
}

// Return a menu that sets the state `name`, or a heading if there is only one choice.
function createMenu(name, label, texts = CHOICES[name]) {
  if (texts.length < 2) return createHtml("h3", {}, texts[0]);
  const menu = createHtml("select", { name, id: `${name}-menu`, "aria-label": label }, texts.map((text) => createHtml("option", {}, text)));
  menu.addEventListener("change", () => updateState(name, CHOICES[name][menu.selectedIndex]));
  return menu;
}

function initializeOverview() {
  for (const item of listItems) {
    item.querySelector(".trend")?.append(drawCurveChart(110, 28, data.curves[0], topicsByNumber[item.dataset.topic].index, true));
  }
  if (data.topics.length) {
    fillSection("topics", createShareToolbar());
    fillSection("publication", createPublicationTable());
  }
  if (data.topics.length > 2) {
    fillSection("map", createMapChart());
    fillSection("dendrogram", createDendrogramChart());
  }
  if (comparisons.length) {
    const measureLabels = Object.values(MEASURES).map(({ label }) => label);
    document.querySelector("#effects .controls").append(createMenu("comparison", "Comparison"), createMenu("measure", "Unit", measureLabels));
  }
  document.querySelector("#labels .controls")?.append(createMenu("label", "Label"));
  fillSection("wording", data.wording.map(createWordingSection), data.embeddings.map(createEmbeddingChart));
  for (const [name, table] of Object.entries(data.tables)) fillSection(name, createTable(toTable(name, table)));
}

// Return a selector that identifies `element` after its view has been rebuilt.
function getSelector(element) {
  if (element?.id) return `#${CSS.escape(element.id)}`;
  const href = element?.getAttribute("href"), scope = element?.parentElement?.closest("[id]");
  return href && scope ? `#${CSS.escape(scope.id)} a[href="${CSS.escape(href)}"]` : null;
}

const savePosition = (element = document.activeElement) => replaceHistoryEntry({ scrollY, focusSelector: getSelector(element) });

function showCurrentView() {
  const topic = topicsByNumber[location.hash.match(/^#topic-(\d+)$/)?.[1]], position = history.state;
  clearTimeout(scrollTimeout);
  [overview.hidden, topicView.hidden] = [Boolean(topic), !topic];
  applyState(readState());
  topicView.replaceChildren(...(topic ? createTopicView(topic, state, (ranking) => updateState("ranking", ranking)) : []));
  redrawCharts();
  const section = topic ? null : document.getElementById(location.hash.slice(1));
  const focused = position?.focusSelector && document.querySelector(position.focusSelector);
  (focused || topicView.querySelector("h2") || section)?.focus({ preventScroll: true });
  if (position) scrollTo(0, position.scrollY);
  else if (topic) scrollTo(0, Math.min(scrollY, document.querySelector("header").offsetHeight));
  else section?.scrollIntoView();
}

history.scrollRestoration = "manual";
searchInput?.addEventListener("input", () => updateState("search", searchInput.value));
addEventListener("click", ({ target }) => {
  const link = target.closest?.('a[href^="#"]');
  if (link && link.getAttribute("href") !== location.hash) savePosition(link);
});
addEventListener("scroll", () => {
  clearTimeout(scrollTimeout);
  scrollTimeout = setTimeout(savePosition, 400);
});
addEventListener("popstate", showCurrentView);
initializeOverview();
showCurrentView();
