// Calls the server. Paths are relative, so the page also works under a proxy's prefix.

import { parsedExactly } from "./payloads.js";

const SESSION = "api/session";
const SIGNED_OUT = {
  message: "your session has ended, so that was not done",
  fix: "sign in, and do it again",
};

export class ApiError extends Error {
  constructor(status, { code, message, fix }) {
    super(message ?? `the server answered with status ${status}`);
    Object.assign(this, { status, code, fix });
  }

  /** Whether the same request may succeed later: the server was away, or the session had ended. */
  get transient() {
    return [0, 401, 502, 503, 504].includes(this.status);
  }
}

/**
 * `api("POST", "api/rejects/replay", {query, body, signal})` gives the JSON answer, or throws
 * an ApiError. A body is sent as JSON, unless it is a file. Empty query values are left out.
 * `exact` is for users' data, whose numbers are to be shown and not computed with.
 */
export async function api(method, path, { query, body, signal, exact } = {}) {
  const json = body !== undefined && !(body instanceof Blob);
  let response, text;
  try {
    response = await fetch(address(path, query), {
      method,
      signal,
      body: json ? JSON.stringify(body) : body,
      headers: { "Content-Type": json ? "application/json" : "application/octet-stream" },
    });
    text = await response.text();
  } catch (error) {
    if (signal?.aborted) throw error;
    throw new ApiError(0, {
      message: "the server does not answer",
      fix: "check that it is running",
    });
  }
  const isJson = text && response.headers.get("Content-Type")?.includes("json");
  const answer = isJson ? (exact ? parsedExactly : JSON.parse)(text) : null;
  if (response.status === 401) dispatchEvent(new Event("signedout"));
  if (response.status === 401 && path !== SESSION) throw new ApiError(401, SIGNED_OUT);
  if (!response.ok) throw new ApiError(response.status, answer ?? {});
  return answer;
}

export function address(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null && value !== "");
  return given.length ? `${path}?${new URLSearchParams(given)}` : path;
}
