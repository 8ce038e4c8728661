// One step's records as rows and columns. A cell is `[name, type, text]`, so no digit is ever parsed.

const UNSEEN = { types: [], top: [], distinct: 0, nulls: 0, absent: 0 };

/** One of a preview's tables, with only the records that come out of it, and no sign of changes. */
export function passing({ rows, counts, columns }) {
  return {
    rows: rows
      .filter((row) => row.outcome === "kept")
      .map(({ line, source, outcome, after }) => ({ line, source, outcome, after })),
    counts: { all: counts.kept, kept: counts.kept },
    columns: counts.kept ? columns : [],
  };
}

/** What a step's destination would receive, after what it rejects. */
export function received({ rows, counts: { rejected = 0 }, delivered }) {
  return {
    rows: [...rows.filter((row) => row.outcome === "rejected"), ...delivered.rows],
    counts: { all: delivered.counts.all + rejected, rejected },
    columns: delivered.columns,
  };
}

/** `rows` name their records by position in `records`. `columns` also count rows that were not sent. */
export function tableOf({ rows, columns: profiles }, records) {
  const cellsOf = (index) =>
    index == null ? null : new Map(records[index].fields.map((cell) => [cell[0], cell]));
  const lines = rows.map((row) => {
    const [before, after] = [cellsOf(row.before), cellsOf(row.after)];
    const changed = new Set(row.changed);
    return {
      ...row,
      line: row.source ? `${row.source}:${row.line}` : row.line,
      before,
      changed,
      record: records[row.after ?? row.before],
      cells: after ?? before ?? new Map(),
    };
  });
  const kept = lines.filter((line) => line.outcome === "kept");
  const namesIn = (some, part) => some.flatMap((line) => [...(line[part]?.keys() ?? [])]);
  const [present, earlier] = [
    new Map(profiles.map((it) => [it.name, it])),
    new Set(namesIn(kept.length ? kept : lines, "before")),
  ];
  const columns = [...new Set([...present.keys(), ...earlier])].map((name) => ({
    name,
    fate: !kept.length
      ? null
      : !present.has(name)
        ? "dropped"
        : kept[0].before && !earlier.has(name)
          ? "new"
          : null,
    ...(present.get(name) ?? UNSEEN),
  }));
  return { lines, columns };
}
