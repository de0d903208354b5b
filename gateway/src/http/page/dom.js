// Strings only ever become text nodes, so no name from a client or server can become markup.
export function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter((child) => child || child === 0));
  return node;
}

// `parts` are [class, value] pairs, drawn side by side as shares of `whole`.
export function bar(parts, whole) {
  const spans = parts.filter(([, value]) => value > 0).map(([className, value]) => {
    const span = element("span", className);
    span.style.width = `max(2px, ${(100 * value) / whole}%)`;
    return span;
  });
  return element("div", "bar", ...spans);
}

export function time(ms) {
  const seconds = Math.floor(ms / 1000);
  if (seconds < 10) return `${(ms / 1000).toFixed(1)} s`;
  if (seconds < 60) return `${seconds} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
  return `${Math.floor(seconds / 3600)} h ${Math.floor(seconds / 60) % 60} min`;
}

export const number = (value) => Math.round(value).toLocaleString("en");
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const percent = (share) => `${(Math.floor(share * 1000 + 1e-9) / 10).toFixed(1)}%`;
export const facts = (...all) => all.filter(Boolean).join(" · ");
export const TONES = { completed: "good", recovered: "good", failed: "bad", abandoned: "warn", unknown: "quiet" };
