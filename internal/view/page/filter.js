"use strict";
const find = document.getElementById("find");
const kind = document.getElementById("kind");
const rows = Array.from(document.querySelectorAll("tr[data-kind]"), (row) => ({ row, text: row.textContent.toLowerCase() }));

function filter() {
  const words = find.value.toLowerCase().split(/\s+/);
  let shown = 0;
  for (const { row, text } of rows) {
    row.hidden = !((kind.value === "" || row.dataset.kind === kind.value) && words.every((word) => text.includes(word)));
    shown += row.hidden ? 0 : 1;
  }
  document.getElementById("shown").value = `${shown.toLocaleString("en")} of ${rows.length.toLocaleString("en")}`;
}

find.addEventListener("input", filter);
kind.addEventListener("input", filter);
for (const link of document.querySelectorAll("a[data-find]")) {
  link.addEventListener("click", () => {
    find.value = link.dataset.find;
    kind.value = "";
    filter();
  });
}
document.querySelector(".controls").hidden = false;
filter();
