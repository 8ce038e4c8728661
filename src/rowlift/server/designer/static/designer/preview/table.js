// One step's records as rows and columns. A cell is `[name, type, text]`, so no digit is ever parsed.

const MOST_TOP_VALUES = 3;

/** `rows` name their records by position in `records`. */
export function tableOf(rows, records) {
  const cellsOf = (index) =>
    index == null ? null : new Map(records[index].fields.map((cell) => [cell[0], cell]));
  const lines = rows.map((row) => {
    const [before, after] = [cellsOf(row.before), cellsOf(row.after)];
    const changed = new Set(row.changed);
    return {
      ...row,
      before,
      changed,
      record: records[row.after ?? row.before],
      cells: after ?? before ?? new Map(),
    };
  });
  const kept = lines.filter((line) => line.outcome === "kept");
  const namesIn = (some, part) => some.flatMap((line) => [...(line[part]?.keys() ?? [])]);
  const [present, earlier] = [
    new Set(namesIn(kept, "cells")),
    new Set(namesIn(kept.length ? kept : lines, "before")),
  ];
  const columns = [...new Set([...present, ...earlier])].map((name) => ({
    name,
    fate: !kept.length
      ? null
      : !present.has(name)
        ? "dropped"
        : kept[0].before && !earlier.has(name)
          ? "new"
          : null,
    ...profile(name, kept.length ? kept : lines),
  }));
  return { lines, columns };
}

function profile(name, lines) {
  const [types, values] = [new Map(), new Map()];
  let nulls = 0,
    absent = 0;
  for (const { cells } of lines) {
    const cell = cells.get(name);
    if (!cell) absent++;
    else if (cell[1] === "null") nulls++;
    else {
      types.set(cell[1], (types.get(cell[1]) ?? 0) + 1);
      values.set(cell[2], (values.get(cell[2]) ?? 0) + 1);
    }
  }
  const ranked = (counts) => [...counts].sort((a, b) => b[1] - a[1]);
  return {
    types: ranked(types).map(([type]) => type),
    top: ranked(values)
      .slice(0, MOST_TOP_VALUES)
      .map(([text, count]) => ({ text, count, share: count / lines.length })),
    distinct: values.size,
    nulls,
    absent,
  };
}
