// Zooms the flame graph to a box, and points the link to the timeline at it. Boxes come before their children.

const flameBoxes = all("#flame button");
const depthOf = (box) => Number(box.style.getPropertyValue("--depth"));

/** The box with its callers and all that it calls. */
function familyOf(chosen) {
  const family = new Set([chosen]);
  const at = flameBoxes.indexOf(chosen);
  for (let i = at + 1; flameBoxes[i] && depthOf(flameBoxes[i]) > depthOf(chosen); i++) family.add(flameBoxes[i]);
  for (let i = at, depth = depthOf(chosen) - 1; depth >= 0; i--) {
    if (depthOf(flameBoxes[i]) !== depth) continue;
    family.add(flameBoxes[i]);
    depth--;
  }
  return family;
}

/** With null, zooms out. */
function zoomFlame(chosen) {
  const family = chosen && familyOf(chosen);
  for (const box of flameBoxes) {
    box.hidden = Boolean(family) && !family.has(box);
    box.setAttribute("aria-current", box === chosen);
  }
  // Empty rows would push the explanation away from the box.
  one("#flame").style.setProperty("--rows", Math.max(...[...(family ?? flameBoxes)].map(depthOf)) + 1);
  one("#flame").style.setProperty("--from", chosen?.style.getPropertyValue("--left") ?? 0);
  one("#flame").style.setProperty("--span", chosen?.style.getPropertyValue("--width") ?? 1);
  one("#flame-detail").textContent = chosen?.title ?? "Choose a box to zoom in and read about it.";
  one("#flame-explanation").textContent = chosen?.dataset.explanation ?? "";
  one("#flame-explanation").hidden = !chosen?.dataset.explanation;
  one("#flame-reset").hidden = !chosen;
  one("#flame-show").hidden = !chosen?.dataset.span;
  one("#flame-show").dataset.example = chosen?.dataset.span ?? "";
  address.changed(one("#regions"));
}

const FLAME_KEYS = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 };

function focusFlameBox(chosen) {
  for (const box of flameBoxes) box.tabIndex = box === chosen ? 0 : -1; // one tab stop for the whole graph
  chosen.focus();
}

flameBoxes.forEach((box, index) => {
  box.tabIndex = index ? -1 : 0;
  box.addEventListener("click", () => {
    zoomFlame(box);
    focusFlameBox(box);
  });
  box.addEventListener("keydown", (event) => {
    if (event.key === "Escape") zoomFlame(null);
    const visible = flameBoxes.filter((other) => !other.hidden);
    const next = visible[visible.indexOf(box) + FLAME_KEYS[event.key]];
    if (!next) return;
    event.preventDefault();
    focusFlameBox(next);
  });
});
one("#flame-reset").addEventListener("click", () => zoomFlame(null));
address.keep(
  () => ({ region: one("#flame-reset").hidden ? null : flameBoxes.indexOf(one('#flame [aria-current="true"]')) }),
  (keys) => zoomFlame(flameBoxes[parseInt(keys.get("region"))] ?? null),
);
