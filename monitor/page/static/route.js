// Where the reader is lives in the address, after the "#", so that any view can be linked to.

// In a notebook the report is a frame without an address, where a bare "#" would lead to the notebook.
const HERE = location.protocol === "about:" ? location.href.split("#")[0] : "";

export function currentRoute() {
  const [, view, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  return { view: view || "fleet", query: Object.fromEntries(new URLSearchParams(query)) };
}

export function address(view, query = {}) {
  const text = new URLSearchParams(Object.entries(query).filter(([, value]) => value)).toString();
  return `${HERE}#/${view === "fleet" ? "" : view}${text && "?"}${text}`;
}

/** Changes part of the query, without a step in the browser's history. */
export function amend(changes) {
  const { view, query } = currentRoute();
  location.replace(address(view, { ...query, ...changes }));
}

export function incidentAddress({ monitor, stream, id }) {
  return address("incident", { monitor, stream, id });
}

export function streamAddress({ monitor, stream }) {
  return address("stream", { monitor, stream });
}
