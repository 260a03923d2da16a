// The address is the page's whole state: the filters are its query, and a finding is its fragment.
const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const CONTROLS = ["find", "severity", "affects", "op", "covered-by", "search", "backend", "status"].filter($);
const ROWS_ON_A_PAGE = 50;
const COPIED_MILLISECONDS = 1500;
let page = 1;

function add(parent, tag, text = "", properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text }, properties));
}

function labelled(line, label, text = "") {
  const cell = add(line, "td", text);
  cell.dataset.label = label;
  return cell;
}

function matcher(id) {
  const words = $(id).value.toLowerCase().split(/\s+/);
  return (text) => words.every((word) => text.includes(word));
}

const parts = (joined) => joined ? joined.split("+") : [];
const quoted = (word) => /^[\w@%+=:,.\/-]+$/.test(word) ? word : `'${word.replaceAll("'", `'"'"'`)}'`;

// A run folder is often moved, so the page's own place is the better guess.
if (location.protocol === "file:") {
  try {
    data.source[1] = decodeURIComponent(location.pathname).replace(/\/[^\/]*$/, "") || "/";
  } catch { /* its name is not UTF-8 */ }
}
const command = (id, ...more) => ["stridediff", "repro", id, ...data.source, ...more].map(quoted).join(" ");
for (const code of document.querySelectorAll("code[data-id]")) code.textContent = command(code.dataset.id);

const findings = [...document.querySelectorAll(".finding")].map((box) => {
  const said = [...box.querySelectorAll("summary, .side > div > :not(.command)")];
  return [box, [box.dataset.state, ...said.map((part) => part.textContent)].join(" ").toLowerCase()];
});

function showFindings() {
  if (!findings.length) return;
  const [matches, severity, backend] = [matcher("find"), $("severity").value, $("affects").value];
  // A state is also an everyday word, so that it would be found in any finding's text.
  const state = findings.map(([box]) => box.dataset.state).concat("new", "known", "fixed")
    .find((name) => name === $("find").value.trim().toLowerCase());
  let count = 0;
  for (const [box, text] of findings) {
    const fits = (state ? box.dataset.state === state : matches(text))
      && (!severity || box.dataset.severity === severity)
      && (!backend || box.dataset.backends.split("|").includes(backend));
    count += fits;
    box.hidden = !fits && location.hash !== `#${box.id}`;
  }
  for (const group of document.querySelectorAll(".group")) group.hidden = !group.querySelector(".finding:not([hidden])");
  $("found").textContent = count ? `${count} of ${findings.length} findings` : "No finding matches.";
}

function showOps() {
  if (!$("op")) return;
  const [matches, chosen, ops] = [matcher("op"), $("covered-by").value, new Map()];
  for (const [backend, op, layout, executed, diverged] of data.coverage) {
    if (!matches(op.toLowerCase())) continue;
    if (!ops.has(op)) ops.set(op, {});
    if (chosen && backend !== chosen) continue;
    const cell = (ops.get(op)[layout] ??= [0, 0]);
    cell[0] += diverged;
    cell[1] += executed;
  }
  const body = document.createElement("tbody");
  for (const op of [...ops.keys()].sort()) {
    const line = body.insertRow();
    add(line, "th", op);
    for (const layout of data.layouts) {
      const [diverged, executed] = ops.get(op)[layout] ?? [0, 0];
      const cell = labelled(line, layout, executed ? `${diverged}/${executed}` : "–");
      cell.className = diverged ? "diverged" : executed ? "clean" : "untested";
      if (diverged) cell.style.setProperty("--share", diverged / executed);
    }
  }
  $("coverage").tBodies[0].replaceWith(body);
  $("op-count").textContent = ops.size ? `${ops.size} op${ops.size > 1 ? "s" : ""}; – was not tested` : "No op matches.";
}

const rows = JSON.parse($("row-data").textContent).map((cells) => {
  const [id, name, backend, status, kinds, found, traits, ops, detail] = cells;
  const label = data.labels[backend];
  const text = [...cells, label, ...parts(found).map((finding) => data.states[finding])].join(" ").toLowerCase();
  return { id, name, backend, label, status, kinds, found, traits, ops, detail, text };
});
const RANKS = ["diverged", "harness-error", "flaky", "skipped", "match"];
rows.sort((a, b) => RANKS.indexOf(a.status) - RANKS.indexOf(b.status));

function addRow(body, row) {
  const line = body.insertRow();
  const names = add(line, "td", row.name === row.id ? "" : `${row.name} `);
  add(names, "a", row.id, { href: `?search=${encodeURIComponent(row.id)}#rows` });
  add(line, "td", row.label);
  add(line, "td", `${row.status} ${parts(row.kinds).join(", ")}`);
  const [found, traits] = [add(line, "td"), add(line, "td")];
  for (const id of parts(row.found)) {
    add(found, "a", id, { href: `#${encodeURIComponent(id)}` });
    found.append(` (${data.states[id]}) `);
  }
  for (const name of parts(row.traits)) {
    add(traits, "abbr", name, { title: data.phrases[name] ?? "" });
    traits.append(" ");
  }
  add(line, "td", parts(row.ops).join(" "));
  const again = add(add(line, "td", row.detail), "p", "", { className: "command" });
  add(again, "code", command(row.id, "-b", row.backend), { className: "dim" });
  again.append(" ");
  add(again, "button", "Copy command");
}

function showRows() {
  const [matches, backend, status] = [matcher("search"), $("backend").value, $("status").value];
  const found = rows.filter((row) => (!backend || row.label === backend) && (!status || row.status === status) && matches(row.text));
  const pages = Math.max(1, Math.ceil(found.length / ROWS_ON_A_PAGE));
  page = Math.min(Math.max(page, 1), pages);
  const [body, first] = [document.createElement("tbody"), (page - 1) * ROWS_ON_A_PAGE];
  for (const row of found.slice(first, first + ROWS_ON_A_PAGE)) addRow(body, row);
  $("row-list").tBodies[0].replaceWith(body);
  $("row-list").parentElement.scrollTop = 0;
  [$("previous").disabled, $("next").disabled] = [page === 1, page === pages];
  $("count").textContent = !found.length ? "No row matches."
    : `${found.length} of ${rows.length} rows` + (pages > 1 ? `, page ${page} of ${pages}` : "");
}

function readAddress() {
  const query = new URLSearchParams(location.search);
  for (const id of CONTROLS) {
    $(id).value = query.get(id) ?? "";
    if ($(id).selectedIndex < 0) $(id).value = "";
  }
  page = parseInt(query.get("page")) || 1;
  for (const show of [showFindings, showOps, showRows]) show();
  const target = $(location.hash.slice(1));
  if (target?.matches(".finding")) target.open = true;
  target?.scrollIntoView();
  if (target?.id === "rows") $("search").focus({ preventScroll: true });
}

function writeAddress(fragment = location.hash) {
  const pairs = [...CONTROLS.map((id) => [id, $(id).value]), ["page", page > 1 ? page : ""]];
  const address = new URL(location.href);
  [address.search, address.hash] = [new URLSearchParams(pairs.filter(([, value]) => value)), fragment];
  try {
    history.replaceState(null, "", address);
  } catch { /* a sandboxed frame has no address of its own */ }
}

const SHOWS = { findings: showFindings, ops: showOps, rows: showRows };
for (const id of CONTROLS) {
  const section = $(id).closest("section").id;
  $(id).addEventListener("input", () => {
    if (section === "rows") page = 1;
    writeAddress(`#${section}`);
    SHOWS[section]();
  });
}
for (const [id, step] of [["previous", -1], ["next", 1]]) {
  $(id).addEventListener("click", () => {
    page += step;
    showRows();
    writeAddress("#rows");
  });
}

async function copy(button, source) {
  button.dataset.label ??= button.textContent;
  try {
    await navigator.clipboard.writeText(source.textContent);
    button.textContent = "Copied";
  } catch { // as on a plain http server
    getSelection().selectAllChildren(source);
    button.textContent = "Selected";
  }
  clearTimeout(button.timer);
  button.timer = setTimeout(() => { button.textContent = button.dataset.label; }, COPIED_MILLISECONDS);
}

document.addEventListener("click", ({ target }) => {
  const script = target.closest(".finding")?.querySelector(".script");
  if (target.matches(".command button")) copy(target, target.previousElementSibling);
  if (target.matches(".copy-script")) copy(target, script);
  // The page may have been sent on without its folder.
  if (target.matches(".download")) target.href = URL.createObjectURL(new Blob([script.textContent], { type: "text/x-python" }));
  if (target.matches("a") && target.href === location.href) setTimeout(readAddress);
});
for (const event of ["popstate", "hashchange", "pageshow"]) addEventListener(event, readAddress);
readAddress();
