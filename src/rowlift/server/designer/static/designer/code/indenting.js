// What Enter, Tab and Backspace do in code. Each gives the range to replace and its new text, or null.

const LEAVES_BLOCK = /^\s*(return|raise|pass|break|continue)\b(?!.*[([{,\\]\s*$)/;

export function indenting(
  { key, shiftKey },
  { value, selectionStart: start, selectionEnd: end },
  unit,
) {
  const lineStart = start && value.lastIndexOf("\n", start - 1) + 1;
  const before = value.slice(lineStart, start);
  if (key === "Enter") {
    let margin = before.match(/^ *(- )*/)[0].replaceAll("-", " ");
    if (/[:([{|]\s*$/.test(before)) margin += " ".repeat(unit);
    else if (LEAVES_BLOCK.test(before)) margin = margin.slice(unit);
    return { start, end, text: `\n${margin}` };
  }
  if (key === "Backspace" && start === end && /^ +$/.test(before)) {
    return { start: start - (before.length % unit || unit), end, text: "" };
  }
  if (key !== "Tab") return null;
  if (start === end && !shiftKey)
    return { start, end, text: " ".repeat(unit - (before.length % unit)) };
  const found = value.indexOf("\n", end > start ? end - 1 : end);
  const lineEnd = found < 0 ? value.length : found;
  const lines = value.slice(lineStart, lineEnd);
  const text = shiftKey
    ? lines.replace(new RegExp(`^ {1,${unit}}`, "gm"), "")
    : lines.replace(/^(?=.)/gm, " ".repeat(unit));
  return { start: lineStart, end: lineEnd, text, select: end > start };
}
