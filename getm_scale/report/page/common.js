"use strict";
// Users' text reaches the page only as text nodes, or through plain() where Plotly draws it.

const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const count = (number) => number.toLocaleString("en");
const percent = (share) => `${(100 * share).toFixed(share >= 0.095 ? 0 : 1)}%`;
const sum = (values) => values.reduce((total, value) => total + value, 0);
const clusterOf = (number) => data.clusters[number] ?? data.unassigned;
const INK = "#1d2430",
  SOFT = "#5f6b7a",
  RULE = "#e1e5ea",
  ACCENT = "#2b5aa6";

/** Text for Plotly, which reads tags and entities, cut to a length. */
function plain(text, length = 30) {
  const letters = [...text];
  const cut = letters.length > length ? `${letters.slice(0, length - 1).join("")}…` : text;
  return cut.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children.filter(Boolean));
  return made;
}

function tagParts(number, { name, colour }) {
  return [element("i", { style: `background:${colour}` }), element("b", {}, number), element("span", {}, name)];
}

function clusterTag(number) {
  const parts = tagParts(number < 0 ? "" : `${number}`, clusterOf(number));
  return element("button", { class: "tag", "data-cluster": number }, ...parts);
}

function topicTag(number) {
  return element("a", { class: "tag topic", href: `#topic-${number}` }, ...tagParts(`T${number}`, data.topics[number]));
}

function showTip(event, children) {
  const tip = byId("tip");
  tip.replaceChildren(...children);
  tip.hidden = false;
  tip.style.left = "0";
  const { width, height } = tip.getBoundingClientRect();
  const above = event.clientY + height + 24 > innerHeight;
  tip.style.left = `${Math.max(4, Math.min(event.clientX + 14, innerWidth - width - 20))}px`;
  tip.style.top = `${above ? event.clientY - height - 14 : event.clientY + 14}px`;
}

const hideTip = () => (byId("tip").hidden = true);
addEventListener("scroll", hideTip);

function axis(settings = {}) {
  return { fixedrange: true, automargin: true, zeroline: false, gridcolor: RULE, ...settings };
}

/** Draw a chart whose tooltip holds the nodes that tip(point) returns. */
async function draw(chart, traces, layout, tip) {
  const font = { family: getComputedStyle(document.body).fontFamily, size: 12, color: SOFT };
  if (layout.height) chart.style.height = `${layout.height}px`; // a resized chart takes the size of its element
  await Plotly.newPlot(
    chart,
    traces.map((trace) => ({ hoverinfo: "none", ...trace })),
    { font, showlegend: false, hovermode: "closest", margin: { l: 8, r: 8, t: 8, b: 8 }, ...layout },
    { displayModeBar: false, responsive: true, showTips: false },
  );
  chart.on("plotly_hover", ({ event, points }) => showTip(event, tip(points[0])));
  chart.on("plotly_unhover", hideTip);
}
