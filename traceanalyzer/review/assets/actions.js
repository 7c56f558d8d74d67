// What a row's buttons do. Each is given the row's upload, its trace if it has one, and the button.

const MOST_NAMED = 15; // a browser cuts a longer question short

const actions = {
  tick: (upload, trace, box) => tick(trace.id, box.checked),

  retry: ({ id }) => outgoing.get(id).retry(),

  /** The server lists an upload that was cut short as refused, and that row stays until it is dismissed. */
  cancel({ id }) {
    const file = outgoing.get(id);
    outgoing.delete(id);
    file?.request?.abort();
    draw();
  },

  async dismiss({ id }) {
    if (listed.has(id)) await call(`/api/uploads/${id}`, "DELETE");
    outgoing.delete(id);
    draw();
    await refresh();
  },

  async remove(upload) {
    if (!confirm(whatWillGo(upload))) return;
    await call(`/api/uploads/${upload.id}`, "DELETE");
    outgoing.delete(upload.id);
    await refresh();
  },

  async rename(upload) {
    const name = prompt(isArchive(upload) ? "A new name for the whole upload:" : "A new name:", upload.name);
    if (name === null || name === upload.name) return;
    await call(`/api/uploads/${upload.id}?${new URLSearchParams({ name: withoutSlashes(name) })}`, "PATCH");
    await refresh();
  },

  async copy(upload, trace, pressedButton) {
    const reply = await (await call(trace.reply)).text();
    if (!(await copyText(reply, pressedButton))) return location.assign(trace.reply);
    pressedButton.textContent = "Copied";
    setTimeout(() => (pressedButton.textContent = "Copy reply"), 1500);
  },
};

function whatWillGo(upload) {
  const name = shownName(upload);
  if (!upload.traces?.length) return `Delete ${name} and everything in it, and stop its analysis?`;
  if (!isArchive(upload)) return `Delete ${name}${upload.traces[0].report ? " and its report" : ""}?`;
  const reports = upload.traces.filter((trace) => trace.report).length;
  const members = upload.traces.flatMap((trace) => trace.members);
  const unnamed = members.length > MOST_NAMED ? [`and ${members.length - MOST_NAMED} more`] : [];
  const question = `Delete the whole upload ${name}? This removes ${counted(reports, "report")} and ${counted(members.length, "file")}:`;
  return [question, "", ...members.slice(0, MOST_NAMED), ...unnamed].join("\n");
}

/** Whether it worked. */
async function copyText(text, pressedButton) {
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    // A page on plain HTTP has no clipboard API.
    const field = element("textarea", "spoken", text);
    pressedButton.after(field);
    field.select();
    const copied = document.execCommand("copy");
    field.remove();
    pressedButton.focus();
    return copied;
  }
}

one("#uploads tbody").addEventListener("click", async (event) => {
  const control = event.target.closest("[name]");
  if (!control) return;
  const { upload, trace } = drawn.get(control.closest("tr").id);
  try {
    await actions[control.name](upload, trace, control);
  } catch (error) {
    if (error.status !== 401) return alert(error.message);
    one("#sign-in").hidden = false;
    one("#token").focus();
  }
});
