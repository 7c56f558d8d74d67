// The timeline's text: the tooltip, the legend, and the note on what the view lacks.

const TIP_CHARACTERS = 400;

function describe(data, lane, event) {
  const { full, colour } = data.names[lane.name[event]];
  const { id, label, group } = data.colours[colour];
  const ns = lane.end[event] - lane.start[event];
  const [amount, lag] = [lane.detail("size", event), lane.detail("lag", event)];
  const bytes = group === "transfer" && amount;
  const facts = [
    ...(lane.top ? levelFacts(lane, event) : []),
    ["Duration", duration(ns)],
    ["Start", instant(lane.start[event], Math.max(ns / 10, 1))],
    ["Category", lane.kind === "ops" && sentence(label)],
    ["Stream", lane.subtitle === "other streams" && `${lane.detail("stream", event) ?? ""}`],
    ["Data", bytes && `${size(bytes)}${ns ? ` at ${size((bytes * 1e9) / ns)}/s` : ""}`],
    ["Grid", !bytes && id !== "graph" && amount && `${whole(amount)} ${amount === 1 ? "block" : "blocks"}`],
    ["Launched", lag !== null && `${duration(lag)} earlier`],
  ].filter(([, value]) => value);
  const list = element("dl", "facts", ...facts.flatMap(([name, value]) => [element("dt", "", name), element("dd", "", value)]));
  const name = full.length > TIP_CHARACTERS ? `${full.slice(0, TIP_CHARACTERS - 1)}…` : full;
  return [element("b", "", data.label(lane, event)), list, ...(name ? [element("span", "name", name)] : [])];
}

/** The explanation of the pause that an idle gap is part of, if it is among the longest. */
function explainGap(device, lane, event) {
  const holds = ([start, end]) => lane.kind === "idle" && start <= lane.start[event] && lane.end[event] <= end;
  return (device.pauses ?? []).filter(holds).map(([, , text]) => element("p", "explanation", text));
}

/** Below the event, or above it where the window ends. */
function showTip(timeline, x) {
  const { chosen, canvas, layout, data } = timeline;
  const tip = one("#tip");
  tip.hidden = !chosen;
  if (!chosen) return;
  tip.replaceChildren(...describe(data, chosen.place.row.lane, chosen.event), ...explainGap(timeline.device, chosen.place.row.lane, chosen.event));
  const below = chosen.place.top + chosen.place.height + 8;
  const fits = canvas.getBoundingClientRect().top + below + tip.offsetHeight < innerHeight;
  tip.style.top = `${canvas.offsetTop + (fits ? below : chosen.place.top - tip.offsetHeight - 8)}px`;
  tip.style.left = `${clamp(x - 20, 0, layout.width - tip.offsetWidth)}px`;
}

/** The colours that take the most room in the view. */
function showLegend(data, seen) {
  const shown = [...seen].filter(([, pixels]) => pixels >= 2).sort((a, b) => b[1] - a[1]).slice(0, 12);
  const entries = shown.map(([colour]) => colour).sort((a, b) => a - b).map((colour) => data.colours[colour]);
  one("#timeline-legend").replaceChildren(
    ...entries.map(({ id, label }) => element("span", "", element("i", `swatch b-${id}`), sentence(label))),
  );
}

function showViewNote({ device, view }) {
  const [note, length] = [one("#view-note"), view[1] - view[0]];
  const kept = (device.exact ?? [view]).reduce((sum, [start, end]) => sum + Math.max(0, Math.min(end, view[1]) - Math.max(start, view[0])), 0);
  const parts = [];
  if (kept < 0.9 * length && length < 200 * device.binNs) {
    const seconds = view.map((ns) => (Math.max(ns, 0) / 1e9).toFixed(6)).join(":");
    // The reader of an upload's report has no command line.
    const how = one("#way-back") ? ["send a shorter recording"] : ["run again with ", element("code", "", `--window ${seconds}`)];
    parts.push(`${kept ? "Some" : "The"} exact events of this time window are not in this file. To see them, `, ...how, ". ");
  }
  if (device.skewed) parts.push("The host’s and the GPU’s clocks disagree, so their lanes do not line up.");
  note.replaceChildren(...parts);
  note.hidden = !parts.length;
}
