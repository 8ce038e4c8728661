// Which lines of two texts differ, counting a line that has moved.

const MOST_PAIRS = 4_000_000;

/**
 * The stretches in which two lists of lines differ, each a pair of ranges `[start, end]`. `fromDisk`
 * says that the file on disk has changed there since it was `base`.
 */
export function differences(disk, mine, base) {
  const [onlyDisk, onlyMine] = differing(disk, mine);
  const [newOnDisk, newInMine] = [disk, mine].map((lines) => differing(base, lines)[1]);
  const found = [];
  for (let i = 0, j = 0; i < disk.length || j < mine.length; i++, j++) {
    const starts = [i, j];
    let fromDisk = false;
    for (; onlyDisk.has(i); i++) fromDisk ||= newOnDisk.has(i);
    for (; onlyMine.has(j); j++) fromDisk ||= !newInMine.has(j);
    const ranges = [i, j].map((end, side) => [starts[side], end]);
    if (ranges.some(([start, end]) => end > start)) found.push({ ranges, fromDisk });
  }
  return found;
}

/** For each of two lists of lines, the positions of those outside a longest common subsequence. */
function differing(left, right) {
  let [start, leftEnd, rightEnd] = [0, left.length, right.length];
  while (start < Math.min(leftEnd, rightEnd) && left[start] === right[start]) start++;
  while (start < Math.min(leftEnd, rightEnd) && left[leftEnd - 1] === right[rightEnd - 1]) {
    leftEnd--;
    rightEnd--;
  }
  const [a, b] = [left.slice(start, leftEnd), right.slice(start, rightEnd)];
  const marked = [a, b].map((lines) => new Set(lines.map((_, at) => start + at)));
  if (a.length * b.length > MOST_PAIRS) return marked;

  const common = Array.from({ length: a.length + 1 }, () => new Uint16Array(b.length + 1));
  for (let i = a.length - 1; i >= 0; i--)
    for (let j = b.length - 1; j >= 0; j--)
      common[i][j] =
        a[i] === b[j] ? common[i + 1][j + 1] + 1 : Math.max(common[i + 1][j], common[i][j + 1]);
  for (let i = 0, j = 0; i < a.length && j < b.length;) {
    if (a[i] === b[j]) {
      marked[0].delete(start + i++);
      marked[1].delete(start + j++);
    } else if (common[i + 1][j] >= common[i][j + 1]) i++;
    else j++;
  }
  return marked;
}
