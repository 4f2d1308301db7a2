// Fetches what the page on show asks for, and keeps it fresh.

const often = 2000;
const patience = 35000;

// root is the broker's HTTP port, which a proxy may have put under a prefix.
export const root = new URL("..", location.href).href.replace(/\/$/, "");

export const api = (...segments) => "/api/v1/" + segments.map(encodeURIComponent).join("/");

// The token lasts as long as the tab. The password is never kept.
export const session = {
  get token() { return sessionStorage.getItem("tarn.token"); },
  get user() { return sessionStorage.getItem("tarn.user"); },
  wanted: false,
};

let resources = new Map();
let changed = () => {};

export function onChange(redraw) {
  changed = redraw;
}

// forget drops all that was fetched, when the page or the visitor changes.
export function forget() {
  resources = new Map();
}

async function call(path, options = {}) {
  // This header keeps the browser's own login box away.
  const headers = { "X-Requested-With": "console", ...options.headers };
  let response;
  try {
    response = await fetch(root + path, { ...options, headers, cache: "no-store", signal: AbortSignal.timeout(patience) });
  } catch {
    throw new Error("The broker does not answer.");
  }
  const body = await response.json().catch(() => null);
  if (response.ok && body !== null) return body;
  const message = body?.error_description ?? body?.error ?? body?.message ?? `The broker answered ${response.status} ${response.statusText}.`;
  throw Object.assign(new Error(String(message)), { status: response.status });
}

// watch returns {data, error, at} for a path, as far as it is known, and has the
// page drawn again when there is news. After an error, the last data stays.
export function watch(path, every = often) {
  if (!resources.has(path)) resources.set(path, { at: 0, asked: 0 });
  const resource = resources.get(path);
  const due = resource.asked === 0 || Date.now() - resource.asked >= (resource.error ? Math.min(every, 2 * often) : every);
  if (due && !resource.loading) load(path, resource);
  return resource;
}

export function refresh(path) {
  resources.get(path).asked = 0;
  changed();
}

async function load(path, resource) {
  const { token } = session;
  resource.loading = true;
  try {
    const data = await call(path, { headers: token ? { Authorization: "Bearer " + token } : {} });
    Object.assign(resource, { before: { data: resource.data, at: resource.at }, data, error: null, at: Date.now() });
  } catch (error) {
    resource.error = error;
    if (error.status === 401 && token === session.token) session.wanted = true;
    if (error.status === 403 || error.status === 404) resource.data = undefined;
  }
  Object.assign(resource, { loading: false, asked: Date.now() });
  changed();
}

export async function signIn(user, secret) {
  let token = secret.trim();
  if (user) {
    const body = new URLSearchParams({ grant_type: "client_credentials", client_id: user, client_secret: secret });
    token = (await call("/iceberg/v1/oauth/tokens", { method: "POST", body })).access_token;
  } else if (!/^[!-~]+$/.test(token)) {
    throw new Error("That is not a token. For a password, give the user too.");
  } else {
    await call(api("topics") + "?limit=1", { headers: { Authorization: "Bearer " + token } });
  }
  sessionStorage.setItem("tarn.token", token);
  sessionStorage.setItem("tarn.user", user);
  session.wanted = false;
  forget();
}

export function signOut() {
  sessionStorage.removeItem("tarn.token");
  sessionStorage.removeItem("tarn.user");
  session.wanted = true;
  forget();
  changed();
}
