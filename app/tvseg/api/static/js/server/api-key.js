// The API key: requested after a 401, and held in memory until the page is unloaded.

import { $ } from "../dom.js";

let apiKey = null;
let pendingPrompt = null;

export const hasApiKey = () => apiKey !== null;

/** A header value is a byte string, which the server decodes as UTF-8. */
export const getAuthHeaders = () =>
  hasApiKey() ? { "X-API-Key": String.fromCharCode(...new TextEncoder().encode(apiKey)) } : {};

/** Resolves when the user submits a key. Concurrent requests share one prompt. */
export function promptForApiKey() {
  return (pendingPrompt ??= new Promise((resolve) => {
    const form = $("#api-key-form");
    if (hasApiKey()) $("label", form).textContent = "The server rejected that key. Try again.";
    form.hidden = false;
    $("input", form).focus();
    form.onsubmit = (event) => {
      event.preventDefault();
      apiKey = $("input", form).value.trim();
      form.reset();
      form.hidden = true;
      pendingPrompt = null;
      resolve();
    };
  }));
}
