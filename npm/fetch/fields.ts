/**
 * The JSON object `json` with `fields` in place of its own of those names. The rest stays as it is
 * spelt, since parsing would round a large integer, such as a seed.
 */
export function withFields(json: string, fields: Readonly<Record<string, unknown>>): string {
  const members = membersOf(json);
  // It is for its server to refuse.
  if (members.length === 0) return json;
  const kept = members.filter((member) => {
    const key = /^\s*"([^"]*)"/.exec(member)?.[1];
    return key !== undefined && !Object.hasOwn(fields, key);
  });
  return `{${[...kept, JSON.stringify(fields).slice(1, -1)].filter(Boolean).join(",")}}`;
}

/** The text of each `"key": value` at the top of a JSON object. None if it is not a whole object. */
export function membersOf(json: string): string[] {
  const members: string[] = [];
  let [start, depth, isInString] = [json.indexOf("{") + 1, 0, false];
  for (const { 0: mark, index } of json.matchAll(/\\.|["{}[\],]/g)) {
    if (mark === '"') isInString = !isInString;
    if (isInString) continue;
    if ("{[".includes(mark)) depth++;
    else if ("}]".includes(mark)) depth--;
    if (depth === 0 || (depth === 1 && mark === ",")) {
      members.push(json.slice(start, index));
      start = index + 1;
    }
    if (depth === 0) return members;
  }
  return [];
}
