// The column mapping of the table of stacks. `state.columns` holds its lines of HEADING=NAME or HEADING.

import { state, updateState } from "./state.js";

// Returns the request field table.columns.
export function getColumnMapping() {
  return Object.fromEntries(listLines().map(parseLine));
}

// Returns whether the mapping had a line for `heading`.
export function removeMappedHeading(heading) {
  const lines = listLines();
  const remainingLines = lines.filter((line) => parseLine(line)[0] !== heading);
  updateState({ columns: remainingLines.join("\n") });
  return remainingLines.length < lines.length;
}

function listLines() {
  return (state.columns ?? "").split("\n").filter((line) => line.trim());
}

// Returns [heading, name]. The name is null for a column that is passed through.
function parseLine(line) {
  const [heading, name] = line.match(/^(.*)=(.*)$/)?.slice(1) ?? [line];
  return [heading.trim(), name?.trim() ?? null];
}
