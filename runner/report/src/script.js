"use strict";
// The page reads well without this. It adds the theme switch, and search and folding in the transcript.
const byId = (id) => document.getElementById(id);

byId("theme").hidden = false;
byId("theme").addEventListener("click", () => {
  const root = document.documentElement.dataset;
  const isDark = root.theme ? root.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.theme = isDark ? "light" : "dark";
});

const MAX_UNFOLDED_MATCHES = 20;
const MAX_HIGHLIGHTS = 1000;

function highlight(items, query) {
  const ranges = [];
  for (const item of items) {
    const texts = document.createTreeWalker(item, NodeFilter.SHOW_TEXT);
    while (ranges.length < MAX_HIGHLIGHTS && texts.nextNode()) {
      const node = texts.currentNode;
      const text = node.data.toLowerCase();
      for (let at = text.indexOf(query); at >= 0 && ranges.length < MAX_HIGHLIGHTS; at = text.indexOf(query, at + query.length)) {
        ranges.push(new StaticRange({ startContainer: node, startOffset: at, endContainer: node, endOffset: at + query.length }));
      }
    }
  }
  CSS.highlights?.set("match", new Highlight(...ranges));
}

if (byId("tools")) {
  const search = byId("search");
  const groups = [...document.querySelectorAll(".group")];
  const items = [...document.querySelectorAll(".item")];
  let texts;

  search.addEventListener("input", () => {
    texts ??= items.map((item) => item.textContent.toLowerCase());
    const query = search.value.trim().toLowerCase();
    const matches = query ? items.filter((_, index) => texts[index].includes(query)) : [];
    const shown = new Set(query ? matches : items);
    const unfolded = new Set(matches.slice(0, MAX_UNFOLDED_MATCHES));
    for (const item of items) {
      item.hidden = !shown.has(item);
      item.open = unfolded.has(item);
    }
    for (const group of groups) {
      group.hidden = !group.querySelector(".item:not([hidden])");
      group.open = query !== "";
    }
    byId("matches").textContent = query ? `${matches.length} of ${items.length} steps match` : "";
    highlight(matches, query);
  });

  for (const [id, open] of [["unfold", true], ["fold", false]]) {
    byId(id).addEventListener("click", () => [...groups, ...items].forEach((part) => (part.open = open)));
  }
  document.addEventListener("keydown", (event) => {
    if (event.key === "/" && event.target !== search && !event.ctrlKey && !event.metaKey) {
      event.preventDefault();
      search.focus();
    }
  });
  byId("tools").hidden = false;
}
