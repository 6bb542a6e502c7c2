// Calls to the server. The browser keeps the token for this origin alone.

export class SignedOut extends Error {}

export function signIn(token) {
  localStorage.setItem("token", token.trim());
}

export function get(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value !== undefined && value !== null);
  return call(`${path}?${new URLSearchParams(given)}`, {});
}

export function post(path, body) {
  return call(path, { method: "POST", body: JSON.stringify(body) });
}

async function call(path, options) {
  const token = localStorage.getItem("token") ?? "";
  if (!/^[ -~]+$/.test(token)) throw new SignedOut();
  const headers = { Authorization: `Bearer ${token}`, "Content-Type": "application/json" };
  const reply = await fetch(`/api/${path}`, { ...options, headers }).catch(() => {
    throw new Error("The server does not answer. Is `lakemark serve` still running?");
  });
  if (reply.status === 401) throw new SignedOut();
  const value = await reply.json();
  if (!reply.ok) throw new Error(value.error);
  return value;
}
