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
    rows: [...card.querySelectorAll(".rows > li")].map((item) => ({
      item,
      text: item.textContent.toLowerCase(),
    })),
  }));
  const total = groups.reduce((sum, group) => sum + group.rows.length, 0);
  const number = (count) => count.toLocaleString("en");

  function show(group, index) {
    const words = search.value.toLowerCase().split(/\s+/);
    const chosen = owner.value === "" || Number(owner.value) === index;
    let found = 0;
    for (const { item, text } of group.rows) {
      const fits =
        chosen &&
        (!effect.value || item.dataset.effect === effect.value) &&
        words.every((word) => text.includes(word));
      if (fits) found += 1;
      item.hidden = !fits || (found > FIRST_ROWS && !group.whole);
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
    matches.textContent = `${number(found)} of ${number(total)}`;
  }

  groups.forEach((group, index) =>
    group.more.addEventListener("click", () => {
      group.whole = true;
      show(group, index);
    }),
  );
  for (const link of document.querySelectorAll("a[data-owner]")) {
    link.addEventListener("click", () => {
      const index = groups.findIndex((group) => group.card.dataset.name === link.dataset.owner);
      owner.value = index < 0 ? "" : index;
      effect.value = search.value = "";
      filter();
    });
  }
  filters.addEventListener("input", filter);
  filters.hidden = false;
  filter();
})();
