// Figures as people read them. What is unknown gives an empty string, never a zero.

export const known = (value) => typeof value === "number";

const unlessUnknown = (write) => (value, ...rest) => (known(value) ? write(value, ...rest) : "");

export const figure = unlessUnknown((value, digits = 0, unit = "") =>
  value.toLocaleString("en", {minimumFractionDigits: digits, maximumFractionDigits: digits}) +
  (unit && `\u00a0${unit}`));

export const percent = unlessUnknown((part) => figure(100 * part, 0, "%"));

export const duration = unlessUnknown((seconds) => {
  if (seconds < 100) return figure(seconds, seconds < 10 ? 2 : 1, "s");
  if (seconds < 6000) return figure(seconds / 60, 1, "min");
  return seconds < 172800 ? figure(seconds / 3600, 1, "h") : figure(seconds / 86400, 1, "days");
});

export const size = unlessUnknown((bytes) => {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), 4);
  return figure(bytes / 1024 ** power, power ? 1 : 0, ["B", "KiB", "MiB", "GiB", "TiB"][power]);
});

// A Unix time, as seen from `now`, which is the daemon's: the browser's clock may differ.
export const moment = unlessUnknown((time, now) => {
  const span = Math.abs(time - now);
  const text = span < 100 ? figure(span, 0, "s") : duration(span);
  return time > now ? `in ${text}` : `${text} ago`;
});

export const count = (number, noun) => `${figure(number)} ${noun}${number === 1 ? "" : "s"}`;

export const backendName = (name) => ({cuda: "CUDA", opencl: "OpenCL", cpu: "CPU"}[name] || name);

export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);

// A task has one colour on the timelines and in the table.
export const taskColour = (id) => `var(--task-${Math.abs(id) % 6})`;
