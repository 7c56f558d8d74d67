// Draws the lanes and the minimap. It reads the timeline's state and changes none of it.

const AXIS_HEIGHT = 22;
const ROW_HEIGHT = { steps: 18, unread: 18, ranges: 17, host: 20, calls: 24, ops: 26, idle: 18 };
const LEVELS_HEIGHT = 28;
const LANE_PADDING = 4;
const FOLDED_LEVELS = 4;
const MINIMAP_HEIGHT = 38;

/** The page's colours as the canvas needs them. The stylesheets stay their only source. */
function readPalette(colours, context) {
  const probe = document.body.appendChild(element("i"));
  const read = (token, className = "") => {
    probe.className = className;
    probe.style.color = `var(${token})`;
    return getComputedStyle(probe).color.match(/[\d.]+/g).slice(0, 3).map(Number);
  };
  const css = (rgb) => `rgb(${rgb.map(Math.round).join(" ")})`;
  const card = read("--card");
  const strength = card[0] < 128 ? 1.35 : 1; // tints turn muddy on a dark ground
  const tint = (rgb, part) => css(rgb.map((value, i) => card[i] + (value - card[i]) * part * strength));
  const palette = Object.fromEntries(["card", "well", "line", "text", "muted", "accent"].map((name) => [name, css(read(`--${name}`))]));
  palette.font = getComputedStyle(document.body).fontFamily;
  palette.colours = colours.map(({ id }) => {
    const rgb = read("--c", `b-${id}`);
    const light = 0.299 * rgb[0] + 0.587 * rgb[1] + 0.114 * rgb[2] > 128;
    const hatch = hatching(context, tint(rgb, 0.16), tint(rgb, 0.4));
    return { solid: css(rgb), ink: light ? "#10151d" : "#fff", pale: tint(rgb, 0.24), medium: tint(rgb, 0.48), hatch };
  });
  probe.remove();
  return palette;
}

function hatching(context, ground, stroke) {
  const tile = Object.assign(element("canvas"), { width: 7, height: 7 }).getContext("2d");
  tile.fillStyle = ground;
  tile.fillRect(0, 0, 7, 7);
  tile.strokeStyle = stroke;
  tile.lineWidth = 1.3;
  tile.stroke(new Path2D("M-1 1 1-1M-1 8 8-1M6 8 8 6"));
  return context.createPattern(tile.canvas, "repeat");
}

function cleared(canvas, width, height) {
  const [across, down] = [width, height].map((length) => Math.round(length * devicePixelRatio));
  if (canvas.width !== across || canvas.height !== down) Object.assign(canvas, { width: across, height: down });
  canvas.style.height = `${height}px`;
  const context = canvas.getContext("2d");
  context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  context.clearRect(0, 0, width, height);
  context.textBaseline = "middle";
  return context;
}

/** Where each lane and row lies. On a narrow screen the titles stand above the lanes, not beside them. */
function layOut(lanes, width, allLevels) {
  const narrow = width < 560;
  const layout = { width, left: narrow ? 0 : 104, lanes: [], rows: [], height: AXIS_HEIGHT };
  for (const lane of lanes) {
    const top = layout.height;
    let y = top + LANE_PADDING + (narrow ? 14 : 0);
    for (const row of lane.rows.slice(0, allLevels ? undefined : FOLDED_LEVELS)) {
      const height = lane.top ? LEVELS_HEIGHT : ROW_HEIGHT[lane.kind];
      layout.rows.push({ row, top: y, height });
      y += height + 1;
    }
    layout.height = Math.max(y - 1 + LANE_PADDING, lane.subtitle ? top + 33 : 0);
    layout.lanes.push({ lane, top, bottom: layout.height });
  }
  return layout;
}

class Painter {
  constructor(timeline) {
    const { layout, view, palette, data, device, matches } = timeline;
    Object.assign(this, { timeline, layout, view, palette, data, device, matches });
    this.scale = (layout.width - layout.left) / (view[1] - view[0]);
    this.context = cleared(timeline.canvas, layout.width, layout.height);
    this.seen = new Map(); // pixels of each colour, for the legend
  }

  x(time) {
    return clamp(this.layout.left + (time - this.view[0]) * this.scale, this.layout.left, this.layout.width);
  }

  box(fill, x, y, width, height, alpha = 1) {
    this.context.globalAlpha = alpha;
    this.context.fillStyle = fill;
    this.context.fillRect(x, y, width, height);
    this.context.globalAlpha = 1;
  }

  text(text, fill, x, y, font = "11px") {
    this.context.font = `${font} ${this.palette.font}`;
    this.context.fillStyle = fill;
    this.context.fillText(text, x, y);
  }

  /** Host lanes are pale and idle time is hatched, so that solid colour always means work on the GPU. */
  fill(kind, colour, pixels) {
    const shades = this.palette.colours[colour];
    if (kind === "ops" || kind === "idle") this.seen.set(colour, (this.seen.get(colour) ?? 0) + pixels);
    if (kind === "idle") return pixels < 4 ? shades.medium : shades.hatch;
    return kind === "ops" ? shades.solid : kind === "calls" || pixels < 4 ? shades.medium : shades.pale;
  }

  paint() {
    this.axis();
    for (const place of this.layout.lanes) this.title(place);
    for (const place of this.layout.rows) {
      if (place.row === place.row.lane.rows[0] && place.row.lane.cover) this.overview(place);
      if (place.row.lane.top) paintLevels(this, place);
      else this.events(place);
    }
    if (this.timeline.mark) this.marked(...this.timeline.mark);
    if (this.timeline.chosen) this.outline(this.timeline.chosen);
    this.minimap();
    return this.seen;
  }

  axis() {
    const { view, layout, palette } = this;
    const least = (layout.left ? 110 : 76) / this.scale;
    const power = 10 ** Math.floor(Math.log10(least));
    const step = Math.max(1, power * [1, 2, 5, 10].find((factor) => factor * power >= least));
    for (let tick = Math.ceil(view[0] / step); tick * step < view[1]; tick++) {
      const x = Math.round(this.x(tick * step));
      this.box(palette.line, x, 4, 1, layout.height - 4, 0.7);
      if (x < layout.width - 64) this.text(instant(tick * step, step, view[1]), palette.muted, x + 5, 11);
    }
    if (layout.left) this.text(`${duration(view[1] - view[0])} shown`, palette.muted, 0, 11);
  }

  title({ lane, top, bottom }) {
    const { layout, palette } = this;
    this.box(palette.line, 0, top, layout.width, 1);
    if (!layout.left) return this.text([lane.title, lane.subtitle].filter(Boolean).join(", "), palette.muted, 0, top + 10);
    this.text(lane.title, palette.text, 0, lane.subtitle ? top + 12 : (top + bottom) / 2 + 1, "500 12px");
    if (lane.subtitle) this.text(lane.subtitle, palette.muted, 0, top + 25, "10px");
  }

  /** Bins, as tall as they are full, wherever the exact events were not kept. */
  overview({ row: { lane }, top, height }) {
    const { whole, binNs, exact } = this.device;
    const edges = [whole[0], ...exact.flat(), whole[1]];
    const perColumn = Math.max(1, Math.round(1 / (binNs * this.scale)));
    for (let i = 0; i < edges.length; i += 2) {
      const [from, to] = [Math.max(edges[i], this.view[0]), Math.min(edges[i + 1], this.view[1])];
      const first = Math.floor((from - whole[0]) / binNs / perColumn) * perColumn;
      for (let bin = first; from < to && whole[0] + bin * binNs < to; bin += perColumn) {
        const covers = lane.cover.subarray(bin, bin + perColumn);
        const cover = covers.reduce((sum, part) => sum + part, 0) / perColumn / 100;
        if (!cover) continue;
        const [left, right] = [bin, bin + perColumn].map((at) => Math.round(this.x(clamp(whole[0] + at * binNs, from, to))));
        const fill = this.fill(lane.kind, lane.colour[bin + covers.indexOf(Math.max(...covers))], right - left);
        const tall = Math.max(1, cover * height);
        this.box(fill, left, top + height - tall, right - left, tall, this.matches ? 0.15 : 0.65);
      }
    }
  }

  /** Events under a pixel wide are pooled: the pixel takes the longest one's colour, and is as strong as it is full. */
  events({ row, top, height }) {
    const { lane, events } = row;
    const [first, stop] = row.touching(...this.view);
    let pool = null;
    const flush = () => {
      if (!pool) return;
      const alpha = pool.found ? 1 : this.matches ? 0.15 : clamp((lane.kind === "ops" ? 0.25 : 0.5) + pool.width, 0, 1);
      this.box(pool.found ? this.palette.text : this.fill(lane.kind, pool.colour, Math.min(pool.width, 1)), pool.x, top, 1, height, alpha);
    };
    for (let i = first; i < stop; i++) {
      const event = events[i];
      const [left, right] = [this.x(lane.start[event]), this.x(lane.end[event])];
      if (lane.end[event] < this.view[0]) continue;
      if (right - left >= 1) {
        this.block(lane, event, left, top, right - left, height);
        continue;
      }
      if (pool?.x !== Math.floor(left)) {
        flush();
        pool = { x: Math.floor(left), width: 0, longest: -1 };
      }
      pool.width += right - left;
      pool.found ||= this.matches?.[lane.name[event]];
      if (right - left > pool.longest) [pool.longest, pool.colour] = [right - left, this.data.names[lane.name[event]].colour];
    }
    flush();
  }

  block(lane, event, x, y, width, height) {
    const { colour } = this.data.names[lane.name[event]];
    const dimmed = this.matches && !this.matches[lane.name[event]];
    const ink = lane.kind === "ops" && !dimmed ? this.palette.colours[colour].ink : dimmed ? this.palette.muted : this.palette.text;
    const drawn = width > 4 ? width - 1 : width;
    this.box(this.fill(lane.kind, colour, width), x, y, drawn, height, dimmed ? 0.15 : 1);
    if (this.matches && !dimmed) this.box(this.palette.text, x, y + height - 2, drawn, 2);
    if (width < 44) return;
    let label = this.data.label(lane, event);
    if (lane.kind === "idle" || lane.kind === "steps") label += ` · ${duration(lane.end[event] - lane.start[event])}`;
    this.text(this.fitted(label, width - 10), ink, x + 5, y + height / 2 + 0.5);
  }

  fitted(text, width) {
    this.context.font = `11px ${this.palette.font}`;
    const tooWide = (part) => this.context.measureText(part).width > width;
    return tooWide(text) ? `${text.slice(0, firstWhere(text.length, (n) => tooWide(`${text.slice(0, n + 1)}…`)))}…` : text;
  }

  /** A finding's example, or the step that was opened. */
  marked(start, end) {
    if (end < this.view[0] || start > this.view[1]) return;
    const { accent } = this.palette;
    const [left, right, height] = [this.x(start), this.x(end), this.layout.height - AXIS_HEIGHT];
    this.box(accent, left, AXIS_HEIGHT, right - left, height, 0.08);
    this.box(accent, left, AXIS_HEIGHT - 2, right - left, 3);
    for (const x of [left, right]) this.box(accent, x - 0.5, AXIS_HEIGHT - 2, 1, height + 2);
  }

  outline({ place, event }) {
    const { lane } = place.row;
    const left = this.x(lane.start[event]);
    this.context.strokeStyle = this.palette.text;
    this.context.lineWidth = 1.5;
    this.context.strokeRect(left, place.top, Math.max(this.x(lane.end[event]) - left, 1), place.height);
  }

  /** How busy the GPU is over the whole capture, with the view as a frame. */
  minimap() {
    const { layout, palette, device } = this;
    const [width, height] = [layout.width - layout.left, MINIMAP_HEIGHT - 5];
    const x = (time) => layout.left + ((time - device.whole[0]) / (device.whole[1] - device.whole[0])) * width;
    this.context = cleared(this.timeline.minimap, layout.width, MINIMAP_HEIGHT);
    if (layout.left) {
      this.text("GPU busy", palette.text, 0, 11, "500 12px");
      this.text("whole capture", palette.muted, 0, 24, "10px");
    }
    this.box(palette.well, layout.left, 0, width, height);
    device.busy.forEach((level, bin) => {
      const [left, right] = [bin, bin + 1].map((at) => Math.round(layout.left + (at * width) / device.busy.length));
      const tall = level && Math.max(1, (level / 100) * (height - 4));
      this.box(palette.muted, left, height - tall, right - left, tall, 0.4);
    });
    const bar = ([start, end], least) => [Math.min(x(start), layout.width - least), Math.max(x(end) - x(start), least)];
    for (const [left, wide] of (device.exact ?? []).map((span) => bar(span, 3))) this.box(palette.text, left, height + 2, wide, 3);
    const [left, wide] = bar(this.view, 3);
    this.box(palette.accent, left, 0, wide, height, 0.16);
    this.context.strokeStyle = palette.accent;
    this.context.lineWidth = 1.5;
    this.context.strokeRect(left + 0.75, 0.75, wide - 1.5, height - 1.5);
  }
}
