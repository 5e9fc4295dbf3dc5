// Formats a request as a curl command for a POSIX shell.

import { hasApiKey } from "./api-key.js";
import { buildUrl } from "./http-client.js";

export function formatCurlCommand(request, outputName) {
  // Without --fail, curl writes an error response to the output file and exits with 0.
  const args = ["curl", "--fail"];
  // A variable keeps the key off the screen and the clipboard.
  if (hasApiKey()) args.push("-H", '"X-API-Key: $TVSEG_API_KEY"');
  for (const [name, file] of Object.entries(request.files)) {
    args.push("-F", quoteForShell(`${name}=@${quoteForForm(escapeLeadingDash(file.name))}`));
  }
  args.push(quoteForShell(buildUrl(request).href));
  args.push("-o", quoteForShell(escapeLeadingDash(outputName)));
  return args.join(" ");
}

/** curl interprets the path "-" as a standard stream. */
const escapeLeadingDash = (name) => (name.startsWith("-") ? `./${name}` : name);

/** In an unquoted -F value, commas, semicolons and surrounding spaces are curl syntax. */
const quoteForForm = (path) =>
  /^[\w./-]+$/.test(path) ? path : `"${path.replace(/["\\]/g, "\\$&")}"`;

const quoteForShell = (argument) =>
  /^[\w./=@-]+$/.test(argument) ? argument : `'${argument.replaceAll("'", "'\\''")}'`;
