"use strict";
// Without this script the page still shows every row. It adds the filters and the paging.
(() => {
  const FIRST_ROWS = 25;
  const filters = document.querySelector(".filters");
  if (!filters) return;
  const [owner, effect, search, matches] = ["owner", "effect", "search", "matches"].map((id) =>
    document.getElementById(id),
  );
  const groups = [...document.querySelectorAll(".owner")].map((card) => ({
    card,
    whole: false,
    more: card.querySelector("button"),
    counts: [...card.querySelectorAll(".counts .tag")],
    rows: [...card.querySelectorAll(".rows > li")].map((item) => ({
      item,
      text: [item.textContent, item.dataset.kind, card.dataset.name].join(" ").toLowerCase(),
    })),
  }));
  const total = groups.reduce((sum, group) => sum + group.rows.length, 0);
  const number = (count) => count.toLocaleString("en");

  function show(group, index) {
    const words = search.value.toLowerCase().split(/\s+/);
    const chosen = owner.value === "" || Number(owner.value) === index;
    const tally = {};
    let found = 0;
    for (const { item, text } of group.rows) {
      const fits =
        chosen &&
        (!effect.value || item.dataset.effect === effect.value) &&
        words.every((word) => text.includes(word));
      if (fits) {
        found += 1;
        tally[item.dataset.effect] = (tally[item.dataset.effect] ?? 0) + 1;
      }
      item.hidden = !fits || (found > FIRST_ROWS && !group.whole);
    }
    for (const tag of group.counts) {
      tag.hidden = !tally[tag.dataset.effect];
      tag.firstElementChild.textContent = number(tally[tag.dataset.effect] ?? 0);
    }
    group.card.hidden = !found;
    group.more.hidden = group.whole || found <= FIRST_ROWS;
    group.more.textContent = `Show all ${number(found)}`;
    return found;
  }

  function filter() {
    for (const group of groups) group.whole = false;
    const counts = groups.map(show);
    const found = counts.reduce((sum, count) => sum + count, 0);
    const few = found <= 40 || counts.filter(Boolean).length === 1;
    for (const group of groups) group.card.open = few;
    document.getElementById("no-match").hidden = found > 0;
    matches.textContent = `${number(found)} of ${number(total)}`;
  }

  groups.forEach((group, index) =>
    group.more.addEventListener("click", () => {
      group.whole = true;
      show(group, index);
    }),
  );
  // The filters live in the history's entry, so that Back brings the rows with them.
  const chosen = () => [owner.value, effect.value, search.value];
  function restore(values) {
    [owner.value, effect.value, search.value] = values;
    filter();
  }
  const remember = () => history.replaceState(chosen(), "");
  for (const link of document.querySelectorAll('a[href="#consumers"]')) {
    link.addEventListener("click", (event) => {
      event.preventDefault();
      const index = groups.findIndex((group) => group.card.dataset.name === link.dataset.owner);
      restore([index < 0 ? "" : index, link.dataset.effect ?? "", link.dataset.search ?? ""]);
      history.pushState(chosen(), "", "#consumers");
      document.getElementById("consumers").scrollIntoView();
    });
  }
  filters.addEventListener("input", () => {
    filter();
    remember();
  });
  addEventListener("popstate", () => (history.state ? restore(history.state) : remember()));

  // Paper has no filters and nothing to click, so it gets everything.
  let closed = [];
  addEventListener("beforeprint", () => {
    restore(["", "", ""]);
    for (const [index, group] of groups.entries()) show(Object.assign(group, { whole: true }), index);
    closed = [...document.querySelectorAll("details:not([open])")];
    for (const fold of closed) fold.open = true;
  });
  addEventListener("afterprint", () => {
    for (const fold of closed) fold.open = false;
    restore(history.state);
  });

  filters.hidden = false;
  restore(history.state ?? chosen());
  remember();
})();
