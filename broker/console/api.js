// Requests to the broker. The password is kept in this page's memory alone.

/** @type {string | undefined} */
let authorization;

export class Refusal extends Error {
  /** @param {number} status @param {string} text */
  constructor(status, text) {
    super(text);
    this.status = status;
  }
}

/** @param {string} user @param {string} password */
export function useCredentials(user, password) {
  authorization = `Basic ${btoa(String.fromCharCode(...new TextEncoder().encode(`${user}:${password}`)))}`;
}

export function forgetCredentials() {
  authorization = undefined;
}

export const hasCredentials = () => authorization !== undefined;

/**
 * Parameters that are empty are left out.
 * @template T
 * @param {"GET" | "POST" | "DELETE"} method
 * @param {string} path
 * @param {Record<string, Maybe<string | number>>} [parameters]
 * @returns {Promise<T>}
 */
export async function ask(method, path, parameters = {}) {
  const given = Object.entries(parameters).filter(([, value]) => (value ?? "") !== "");
  const query = new URLSearchParams(given.map(([name, value]) => [name, String(value)]));
  const headers = { "x-requested-with": "console", ...(authorization && { authorization }) };
  // An order takes as long as its messages do.
  const signal = method === "GET" ? AbortSignal.timeout(15_000) : null;
  const response = await fetch(`api/v1/${path}?${query}`, { method, headers, signal });
  const body = await response.json().catch(() => null);
  if (!response.ok) {
    throw new Refusal(response.status, body?.error ?? response.statusText);
  }
  return body;
}

/** @param {string} address */
export const queuePath = (address) => `queues/${encodeURIComponent(address)}`;

/** @param {unknown} error */
export const explain = (error) => (error instanceof Refusal ? error.message : "the broker does not answer");
