// Clamping and formatting of numbers.

export const clamp = (value, min, max) => Math.min(Math.max(value, min), max);

export const formatNumber = (value, maximumFractionDigits = 0) =>
  value.toLocaleString("en", { maximumFractionDigits });

export const pluralise = (noun, count) => (count === 1 ? noun : `${noun}s`);

/** For example "1 region" or "1,200 regions". */
export const formatCount = (count, noun) => `${formatNumber(count)} ${pluralise(noun, count)}`;
