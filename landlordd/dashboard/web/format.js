// Numbers, money and times as people read them.

export function number(value) {
  return value.toLocaleString("en-US");
}

export function count(value, noun) {
  return `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
}

/** Cents, and more digits for the small sums that single calls cost. */
export function dollars(amount) {
  const digits = amount >= 0.1 || Number(amount.toFixed(2)) === amount ? 2 : 4;
  return `$${amount.toFixed(digits).replace(/\B(?=(\d{3})+\.)/g, ",")}`;
}

export function duration(milliseconds) {
  const seconds = Math.max(0, Math.round(milliseconds / 1000));
  if (seconds < 10) return `${Number((Math.max(0, milliseconds) / 1000).toFixed(1))}s`;
  const units = [[86400, "d"], [3600, "h"], [60, "m"], [1, "s"]];
  const first = units.findIndex(([size]) => seconds >= size);
  const [[size, unit], [smaller, lesser] = []] = units.slice(first);
  const rest = smaller ? Math.floor((seconds % size) / smaller) : 0;
  return `${Math.floor(seconds / size)}${unit}${rest ? ` ${rest}${lesser}` : ""}`;
}

export function timeOfDay(time) {
  return new Date(time).toTimeString().slice(0, 8);
}

export function dateAndTime(time) {
  const date = new Date(time);
  return `${date.toDateString().slice(4, 10)}, ${timeOfDay(date).slice(0, 5)}`;
}

export function percent(fraction) {
  return `${(100 * Math.min(1, Math.max(0, fraction || 0))).toFixed(3)}%`;
}

export function asText(value) {
  return typeof value === "string" ? value : JSON.stringify(value, null, 2);
}

export function policy(network) {
  return [network].flat().join(", ");
}
