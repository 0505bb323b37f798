// Numbers as the progress bar, its summary and the page show them.

export function count(value: number): string {
  return Math.round(value).toLocaleString("en-US");
}

/** For a figure that may be far below 1. */
export function amount(value: number): string {
  return value >= 100
    ? count(value)
    : value.toLocaleString("en-US", { maximumSignificantDigits: 3 });
}

/** In whole seconds, rounded up, which suits a time that is left. */
export function duration(ms: number): string {
  const seconds = Math.ceil(ms / 1_000);
  const minutes = Math.floor(seconds / 60);
  const two = (part: number) => String(part % 60).padStart(2, "0");
  if (minutes === 0) return `${seconds}s`;
  return minutes < 60
    ? `${minutes}m${two(seconds)}s`
    : `${Math.floor(minutes / 60)}h${two(minutes)}m`;
}

/** For a time that has passed. */
export function elapsed(ms: number): string {
  return ms < 1_000 ? `${Math.round(ms)}ms` : duration(Math.round(ms / 1_000) * 1_000);
}
