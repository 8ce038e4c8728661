// Splits text into tokens, each a pair of a class (or null) and its text.

const KEYWORDS =
  "and as assert async await break case class continue def del elif else except finally for from" +
  " global if import in is lambda match nonlocal not or pass raise return try while with yield";
const PYTHON = lexer({
  comment: /#.*/,
  string:
    /\b[rRbBfFuU]{1,2}(?=["'])|"""[^]*?(?:"""|$)|'''[^]*?(?:'''|$)|"(?:\\.|[^"\\\n])*"?|'(?:\\.|[^'\\\n])*'?/,
  keyword: new RegExp(`(?<!\\.)\\b(?:${KEYWORDS.replaceAll(" ", "|")})\\b`),
  number: /\b(?:True|False|None|\d[\w.]*)/,
  name: /\b[A-Za-z_]\w*(?=\()|@[\w.]+/,
});
const YAML = lexer({
  comment: /(?<!\S)#.*/,
  name: /(?<=^|[\s{,])(?:"(?:\\.|[^"\\\n])*"|[^\s"'#{}[\],:-][^\n#{}[\],:]{0,80})(?=:(?:\s|$))/,
  string: /(?<![\w])(?:"(?:\\.|[^"\\\n])*"|'[^'\n]*')/,
  keyword: /(?<!\S)[&*!][\w!-]+|\$\w+|\$\{\w+\}/,
  number: /(?<=[\s[,])(?:true|false|null|-?\d[\d.]*)(?=[ ]*(?:[,}\]\n#]|$))/,
});
const JSON_TEXT = lexer({
  name: /"(?:\\.|[^"\\])*"(?=:)/,
  string: /"(?:\\.|[^"\\])*"/,
  number: /true|false|null|-?\d[\d.eE+-]*/,
});
const SQL_KEYWORDS =
  "all and as asc between by case desc distinct else end except from group having in is join like" +
  " limit not null on or order over partition qualify select then union when where with";
const SQL = lexer({
  comment: /--.*/,
  string: /'[^']*'?|"[^"]*"?/,
  keyword: new RegExp(
    `\\b(?:${`${SQL_KEYWORDS} ${SQL_KEYWORDS.toUpperCase()}`.replaceAll(" ", "|")})\\b`,
  ),
  number: /\b\d[\w.]*/,
  name: /\b[A-Za-z_]\w*(?=\()/,
});
const CODE_BLOCK = /^([ -]*)code: *\|.*\n/gm;

export const LANGUAGES = { python: PYTHON, sql: SQL, json: JSON_TEXT, yaml: yamlWithPython };

function lexer(rules) {
  const classes = Object.keys(rules);
  const pattern = new RegExp(
    Object.values(rules)
      .map(({ source }) => `(${source})`)
      .join("|"),
    "g",
  );
  return (text) => {
    const tokens = [];
    let done = 0;
    for (const match of text.matchAll(pattern)) {
      tokens.push(
        [null, text.slice(done, match.index)],
        [classes[match.slice(1).findIndex(Boolean)], match[0]],
      );
      done = match.index + match[0].length;
    }
    return [...tokens, [null, text.slice(done)]];
  };
}

function yamlWithPython(text) {
  const parts = [];
  let done = 0;
  for (const match of text.matchAll(CODE_BLOCK)) {
    if (match.index < done) continue;
    const start = match.index + match[0].length;
    const body = new RegExp(`(?: {${match[1].length + 1}}.*\\n?| *\\n)*`, "y");
    body.lastIndex = start;
    const code = body.exec(text)[0];
    parts.push(YAML(text.slice(done, start)), PYTHON(code));
    done = start + code.length;
  }
  return [...parts, YAML(text.slice(done))].flat();
}
