// HTTP client. A request is { route, query, files }. A failure throws a RequestError.

import { Observable } from "../observable.js";
import { getAuthHeaders, promptForApiKey } from "./api-key.js";
import { connection } from "./connection.js";

const GATEWAY_ERROR_STATUSES = [502, 504];

export class RequestError extends Error {
  /** `status` is the HTTP status, or 0 if no response arrived. */
  constructor(message, status) {
    super(message);
    this.status = status;
    this.isConnectionFailure = status === 0 || GATEWAY_ERROR_STATUSES.includes(status);
    this.isRetryable = status === 0 || status === 408 || status >= 500;
  }
}

/** `active` holds { fileName, sentBytes, totalBytes } for each POST request in flight. */
export const uploads = Object.assign(new Observable(), { active: new Set() });

/** An array in `query` repeats its option. */
export function buildUrl({ route, query }) {
  const url = new URL(route, document.baseURI);
  for (const [name, values] of Object.entries(query)) {
    for (const value of [values].flat()) url.searchParams.append(name, value);
  }
  return url;
}

export async function fetchResource(path) {
  return checkStatus(await sendRequest("GET", path));
}

/** Prompts for the API key and resends the request for as long as the status is 401. */
export async function postRequest(request, signal) {
  const url = buildUrl(request);
  for (;;) {
    const response = request.files
      ? await uploadFiles(url, request.files, signal)
      : await sendRequest("POST", url, { headers: getAuthHeaders(), signal });
    if (response.status !== 401) return checkStatus(response);
    await promptForApiKey();
  }
}

/** Returns the Server-Timing header as [stage, milliseconds] pairs. */
export function parseStageTimings(response) {
  const header = response.headers.get("Server-Timing") ?? "";
  return [...header.matchAll(/(\w+);dur=([\d.]+)/g)].map(([, stage, ms]) => [stage, +ms]);
}

async function uploadFiles(url, files, signal) {
  const body = new FormData();
  const upload = { fileName: files.image.name, sentBytes: 0, totalBytes: 0 };
  for (const [name, file] of Object.entries(files)) {
    body.append(name, file);
    upload.totalBytes += file.size;
  }
  const onProgress = ({ loaded, total }) => {
    Object.assign(upload, { sentBytes: loaded, totalBytes: total });
    uploads.notify();
  };
  uploads.active.add(upload);
  uploads.notify();
  try {
    return await sendRequest("POST", url, { body, headers: getAuthHeaders(), signal, onProgress });
  } finally {
    uploads.active.delete(upload);
    uploads.notify();
  }
}

/**
 * Resolves to a Response whose body is complete, with status 0 after a network error.
 * Uses XMLHttpRequest because fetch reports no upload progress.
 */
function sendRequest(method, url, { body, headers = {}, signal, onProgress } = {}) {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const xhr = new XMLHttpRequest();
    xhr.open(method, url);
    xhr.responseType = "blob";
    for (const [name, value] of Object.entries(headers)) xhr.setRequestHeader(name, value);
    xhr.upload.onprogress = onProgress;
    xhr.onload = () => resolve(convertToResponse(xhr));
    xhr.onerror = () => resolve(Response.error());
    xhr.onabort = () => reject(new DOMException("The request was aborted.", "AbortError"));
    signal?.addEventListener("abort", () => xhr.abort());
    xhr.send(body);
  });
}

function convertToResponse(xhr) {
  const lines = xhr.getAllResponseHeaders().matchAll(/^([^:\r\n]+): (.*)$/gm);
  const headers = Array.from(lines, ([, name, value]) => [name, value]);
  return new Response(xhr.response?.size ? xhr.response : null, { status: xhr.status, headers });
}

async function checkStatus(response) {
  const { ok, status } = response;
  if (ok) {
    connection.recordSuccess();
    return response;
  }
  const { detail } = await response.json().catch(() => ({}));
  const fallback = status
    ? `The server responded with status ${status}.`
    : "The connection failed. Check that the server is running and that the file has not changed.";
  const error = new RequestError(detail ?? fallback, status);
  if (error.isConnectionFailure) connection.recordFailure();
  throw error;
}
