// Sphinx finds a page only if it has every word of the query, which a pasted error with other
// sizes, dtypes or a traceback never does. So the query is also compared with each error that the
// book prints (_ext/book/messages.py lists them), and the closest come first.
"use strict";

document.addEventListener("DOMContentLoaded", () => {
  if (typeof PRINTED_MESSAGES === "undefined") return; // not the search page

  const MOST_RESULTS = 5;
  const INDEX_OF_ERRORS = "chapters/errors";

  // Pairs of neighbouring words. A word with a digit in it is a size, and is dropped.
  const wordPairs = (text) => {
    const words = text.toLowerCase().split(/\W+/).filter((word) => /^[a-z_]+$/.test(word));
    return new Set(words.slice(1).map((word, i) => `${words[i]} ${word}`));
  };

  const likeness = (query, message) => {
    const shared = [...message].filter((pair) => query.has(pair)).length;
    const enough = Math.min(6, Math.max(2, Math.min(query.size, message.size) / 2));
    return shared < enough ? 0 : shared;
  };

  const asHtml = (text) => Object.assign(document.createElement("p"), { textContent: text }).innerHTML;

  const closestMessages = (text) => {
    const query = wordPairs(text);
    const ranked = PRINTED_MESSAGES.map((message) => {
      const weight = message.page === INDEX_OF_ERRORS ? 1.5 : 1;
      return { ...message, score: weight * likeness(query, wordPairs(message.text)) };
    }).sort((a, b) => b.score - a.score);
    const places = new Set();
    return ranked
      .filter(({ score }) => score > ranked[0].score / 2)
      .filter(({ title }) => !places.has(title) && places.add(title))
      .slice(0, MOST_RESULTS);
  };

  const searchPages = Search._performSearch;
  Search._performSearch = (query, ...terms) => {
    const results = closestMessages(query).map(({ page, title, anchor, text, score }) => {
      return [page, title, `#${anchor}`, asHtml(text.split("\n")[0]), score, page];
    });
    return [...searchPages(query, ...terms), ...results.reverse()]; // shown from the end
  };
});
