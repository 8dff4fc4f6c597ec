// Where the reader is lives in the address, after the "#", so that any view can be linked to.

export function currentRoute() {
  const [, view, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  return { view: view || "fleet", query: Object.fromEntries(new URLSearchParams(query)) };
}

export function address(view, query = {}) {
  const text = new URLSearchParams(Object.entries(query).filter(([, value]) => value)).toString();
  return `#/${view === "fleet" ? "" : view}${text && "?"}${text}`;
}

export function streamAddress({ monitor, stream }) {
  return address("stream", { monitor, stream });
}
