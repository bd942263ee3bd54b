// The map of nodes, and the panel beside it. A point is a node's position in data.nodes.

const HITS_LISTED = 50;
const nodes = data.nodes;
const mapChart = byId("map-chart");
const view = { space: Object.keys(data.maps)[0], cluster: null, point: null, query: "" };
const pointOfRow = new Map(nodes.row.map((row, point) => [row, point]));
const pointsOfCluster = new Map();
nodes.cluster.forEach((number, point) => {
  if (!pointsOfCluster.has(number)) pointsOfCluster.set(number, []);
  pointsOfCluster.get(number).push(point);
});
const folded = (text) =>
  text
    .normalize("NFKD")
    .replace(/[\u0300-\u036f]/g, "")
    .toLowerCase();
const markerSize = Math.max(
  2.5,
  Math.min(0.45 * Math.sqrt((mapChart.clientWidth * mapChart.clientHeight) / nodes.id.length), 9),
);
let searchable;

function searchHits() {
  const terms = folded(view.query).split(/\s+/).filter(Boolean);
  if (!terms.length) return null;
  const columns = [nodes.id, nodes.title, nodes.snippet, nodes.label].filter(Boolean);
  searchable ??= nodes.id.map((_, point) => folded(columns.map((column) => column[point] ?? "").join(" ")));
  return [...searchable.keys()].filter((point) => terms.every((term) => searchable[point].includes(term)));
}

function scatter(points, marker) {
  const [x, y] = data.maps[view.space].map((values) => points.map((point) => values[point]));
  return { type: "scatter", mode: "markers", hoverinfo: "none", x, y, customdata: points, marker };
}

/** A trace for each cluster, and last the search's hits or the chosen node. */
function mapTraces(hits) {
  const traces = [...pointsOfCluster].map(([number, points]) => ({
    ...scatter(points, { color: clusterOf(number).colour, size: markerSize }),
    opacity: hits || (view.cluster !== null && view.cluster !== number) ? 0.13 : 0.85,
  }));
  const marked = hits ?? (view.point === null ? [] : [view.point]);
  const color = marked.map((point) => clusterOf(nodes.cluster[point]).colour);
  const few = marked.length < 300;
  const size = marked.length === 1 ? 14 : markerSize + (few ? 4 : 0);
  return [...traces, scatter(marked, { color, size, line: { color: INK, width: few ? 1.2 : 0 } })];
}

/** The point of a cluster with most of the cluster around it. */
function densestSpot(points) {
  const [x, y] = data.maps[view.space];
  const some = points.filter((_, at) => at % Math.ceil(points.length / 120) === 0);
  const crowd = some.map((a) => sum(some.map((b) => 1 / (0.003 + (x[a] - x[b]) ** 2 + (y[a] - y[b]) ** 2))));
  const best = some[crowd.indexOf(Math.max(...crowd))];
  return { x: x[best], y: y[best] };
}

/** Names for the larger clusters first; where one would cover another, the number alone, or nothing. */
function mapLabels() {
  const { clientWidth: width, clientHeight: height } = mapChart;
  const shown = view.cluster === null ? data.charted : [view.cluster];
  const numbers = shown.filter((number) => number >= 0 && pointsOfCluster.has(number));
  const lift = nodes.id.length < 200 ? 16 : view.cluster === null ? 0 : 44; // keeps few or focused points uncovered
  const taken = [],
    labels = [];
  for (const number of numbers.sort((a, b) => clusterOf(b).size - clusterOf(a).size)) {
    const { name, colour } = clusterOf(number);
    const spot = densestSpot(pointsOfCluster.get(number));
    const crowded = numbers.length > 20 || width < 500;
    const short = name
      .split(", ")
      .slice(0, crowded ? 1 : name.length > 28 ? 2 : 3)
      .join(", ");
    for (const text of [plain(short, 28), ""]) {
      const half = (12 + 6 * (`${number}`.length + text.length)) / width / 2;
      const box = { x: Math.min(Math.max(spot.x, half - 0.02), 1.02 - half), y: spot.y, half };
      const covers = (other) =>
        Math.abs(other.x - box.x) < other.half + half && Math.abs(other.y - box.y) < 21 / height;
      if (taken.some(covers)) continue;
      taken.push(box);
      labels.push({
        x: box.x,
        y: box.y,
        xanchor: "center",
        yshift: lift,
        text: `<b>${number}</b> ${text}`.trim(),
        showarrow: false,
        font: { size: 11, color: INK },
        bgcolor: "rgba(255,255,255,0.86)",
        bordercolor: colour,
        borderpad: 2,
      });
      break;
    }
  }
  return labels;
}

function nodeCard(point) {
  const facts = [
    nodes.title?.[point] && `id ${nodes.id[point]}`,
    nodes.time?.[point],
    nodes.label?.[point] && `label ${nodes.label[point]}`,
    `${count(nodes.links[point])} links`,
    `confidence ${nodes.confidence[point].toFixed(2)}`,
  ];
  return element(
    "div",
    { class: "document" },
    element("b", {}, nodes.title?.[point] ?? nodes.id[point]),
    element("p", {}, nodes.snippet?.[point], nodes.snippet?.[point]?.length >= data.text_length && "…"),
    element("small", {}, facts.filter(Boolean).join(" · ")),
  );
}

function nodeButton(point) {
  const title = nodes.title?.[point];
  const parts = title ? [title] : [element("code", {}, nodes.id[point]), " ", nodes.snippet?.[point]];
  return element("button", { class: "node", "data-point": point }, ...parts);
}

const line = (tag, note) => element("div", { class: "line" }, tag, element("small", {}, note));
const part = (heading, rows) => (rows.length ? [element("h4", {}, heading), ...rows] : []);

function clusterDetails(number) {
  const { size, share, words, inside, topics = [], typical = [], partners = [] } = clusterOf(number);
  const staying = inside ? `; ${percent(inside)} of their links stay inside` : "";
  return [
    clusterTag(number),
    element("p", {}, size === undefined ? "" : `${count(size)} nodes, ${percent(share)} of all${staying}`),
    ...part("Words", words ? [element("div", {}, words.replaceAll(" ", ", "))] : []),
    ...part(
      "Topics",
      topics.map(([topic, weight]) => line(topicTag(topic), percent(weight))),
    ),
    ...part(
      "Typical nodes",
      typical.map((row) => nodeButton(pointOfRow.get(row))),
    ),
    ...part(
      "Most links to",
      partners.map(([other, links]) => line(clusterTag(other), count(links))),
    ),
  ];
}

function legendEntry(number) {
  const { name, size, words } = clusterOf(number);
  const more = words.split(" ").filter((word) => !name.split(", ").includes(word));
  const hasRoom = data.listed.length <= 16;
  return [
    line(clusterTag(number), count(size)),
    ...(hasRoom ? [element("p", { class: "more" }, more.join(", "))] : []),
  ];
}

function panelContent(hits) {
  const back = element("button", { class: "back", "data-cluster": "" }, "← All clusters");
  if (hits) {
    const listed = hits.length > HITS_LISTED ? `; the first ${HITS_LISTED}` : "";
    const heading = `${count(hits.length)} found on the map${listed}`;
    return [back, element("h3", {}, heading), ...hits.slice(0, HITS_LISTED).map(nodeButton)];
  }
  if (view.cluster === null) return data.listed.flatMap(legendEntry);
  return [back, ...(view.point === null ? [] : [nodeCard(view.point)]), ...clusterDetails(view.cluster)];
}

function mapLayout(hits) {
  const hidden = () => ({ visible: false, range: [-0.03, 1.03] });
  // The user's zoom lasts until uirevision changes.
  return { xaxis: hidden(), yaxis: hidden(), annotations: hits ? [] : mapLabels(), uirevision: view.space };
}

function showControls(hits) {
  byId("panel").replaceChildren(...panelContent(hits));
  byId("panel").scrollTop = 0;
  if (!view.query) byId("search").value = "";
  for (const button of document.querySelectorAll("[data-space]")) {
    button.setAttribute("aria-pressed", button.dataset.space === view.space);
  }
}

function changeView(changes) {
  Object.assign(view, changes);
  const hits = searchHits();
  showControls(hits);
  hideTip();
  Plotly.react(mapChart, mapTraces(hits), { ...mapChart.layout, ...mapLayout(hits) });
}

function focusOn(cluster, point = null) {
  changeView({ cluster, point, query: "" });
  if (byId("map").getBoundingClientRect().top < -byId("map-chart").clientHeight) byId("map").scrollIntoView();
}

async function drawMap() {
  showControls(null);
  const tip = ({ customdata: point }) => [nodeCard(point), clusterTag(nodes.cluster[point])];
  await draw(mapChart, mapTraces(null), mapLayout(null), tip);
  mapChart.on("plotly_click", ({ points: [{ customdata: point }] }) => focusOn(nodes.cluster[point], point));
  document.addEventListener("click", ({ target }) => {
    const { space, cluster, point } = target.closest("button")?.dataset ?? {};
    if (space) changeView({ space });
    else if (point) focusOn(nodes.cluster[point], Number(point));
    else if (cluster !== undefined) focusOn(cluster === "" ? null : Number(cluster));
  });
  document.addEventListener("keydown", ({ key }) => {
    if (key === "Escape") changeView({ cluster: null, point: null, query: "" });
  });
  let typing;
  byId("search").addEventListener("input", ({ target }) => {
    clearTimeout(typing);
    typing = setTimeout(() => changeView({ query: target.value }), 150);
  });
}
