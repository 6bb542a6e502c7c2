// Counts, times and addresses as the pages write them. Table values never pass through here.

const UNITS = [["d", 86400], ["h", 3600], ["min", 60]];
const grouped = new Intl.NumberFormat("en");
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

export const count = (number) => grouped.format(number);
export const shortCount = (number) => compact.format(number);
export const plural = (number, word) => `${count(number)} ${word}${number === 1 ? "" : "s"}`;
export const link = (page, name) => `#/${page}/${encodeURIComponent(name)}`;

export function span(seconds) {
  const [unit, size] = UNITS.find(([, size]) => seconds >= 2 * size) ?? ["s", 1];
  return `${Math.max(0, Math.floor(seconds / size))} ${unit}`;
}

export function duration(seconds) {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  return seconds < 120 ? `${seconds.toFixed(1)} s` : span(seconds);
}

/** In the browser's zone. */
export function moment(time) {
  const date = new Date(time);
  const local = new Date(date.getTime() - date.getTimezoneOffset() * 60000);
  return local.toISOString().slice(0, 19).replace("T", " ");
}

export function nextRun(sync, now) {
  if (sync.next_run) return `in ${span((new Date(sync.next_run) - new Date(now)) / 1000)}`;
  return sync.needs.length ? `after ${sync.needs.join(", ")}` : "by hand";
}
