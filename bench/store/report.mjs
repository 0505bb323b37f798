/** What the server ran during `work`. `commands` includes those that scripts made. */
export async function counted(client, work) {
  await client.config("RESETSTAT");
  const result = await work();
  const totals = { commands: 0, scripts: 0, microseconds: 0 };
  const info = await client.info("commandstats");
  for (const [, name, calls, usec] of info.matchAll(/cmdstat_(\S+):calls=(\d+),usec=(\d+)/g)) {
    totals.commands += Number(calls);
    if (!name.startsWith("eval")) continue;
    totals.scripts += Number(calls);
    totals.microseconds += Number(usec);
  }
  return { result, ...totals };
}

export function print(label, ...cells) {
  console.log(label.padEnd(36) + cells.map((cell) => String(cell).padStart(16)).join(""));
}
