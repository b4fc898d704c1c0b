// Where an edit's old text is not found exactly, pi compares loosely, and then writes whole lines back in their
// simplified form: "m²" becomes "m2". So each edit is first put in the note's own characters.
export interface Edit {
  oldText: string;
  newText: string;
}

/** A character with its accents, or spaces at the end of a line. */
const PIECE = /(?<![^\S\n])[^\S\n]+(?=\n)|\P{M}\p{M}*|\p{M}+/gu;

function simplify(text: string): string {
  return text
    .normalize("NFKD")
    .replace(/[\u2018-\u201B]/g, "'")
    .replace(/[\u201C-\u201F]/g, '"')
    .replace(/[\u2010-\u2015\u2212]/g, "-");
}

interface Simplified {
  text: string;
  /** For an offset in `text` at which a piece starts, where that piece starts in the original. */
  starts: Map<number, number>;
}

function simplified(original: string): Simplified {
  const starts = new Map<number, number>();
  let text = "";
  for (const { 0: piece, index } of original.matchAll(PIECE)) {
    if (!starts.has(text.length)) starts.set(text.length, index);
    const endsLine = /^[^\S\n]+$/.test(piece) && original[index + piece.length] === "\n";
    if (!endsLine) text += simplify(piece);
  }
  if (!starts.has(text.length)) starts.set(text.length, original.length);
  return { text, starts };
}

function unix(text: string): string {
  return text.replace(/\r\n?/g, "\n");
}

function pieces(text: string): string[] {
  return text.match(PIECE) ?? [];
}

/** `edit` with the note's characters in its old text, and in as much of its new text as it leaves unchanged. */
function respell(edit: Edit, note: string, simple: Simplified): Edit {
  const wanted = simplified(edit.oldText).text;
  const at = simple.text.indexOf(wanted);
  const start = simple.starts.get(at);
  const end = simple.starts.get(at + wanted.length);
  if (start === undefined || end === undefined) {
    throw new Error(`Could not find this text in the file: ${edit.oldText.slice(0, 200)}\nRead it, and copy the text exactly.`);
  }
  const [before, after] = [pieces(edit.oldText), pieces(edit.newText)];
  const most = Math.min(before.length, after.length);
  let head = 0;
  while (head < most && before[head] === after[head]) head++;
  let tail = 0;
  while (head + tail < most && before.at(-1 - tail) === after.at(-1 - tail)) tail++;
  const offset = (count: number): number | undefined =>
    simple.starts.get(at + simplified(before.slice(0, count).join("")).text.length);
  const [headEnd, tailStart] = [offset(head), offset(before.length - tail)];
  const oldText = note.slice(start, end);
  if (headEnd === undefined || tailStart === undefined) return { oldText, newText: edit.newText };
  const changed = after.slice(head, after.length - tail).join("");
  return { oldText, newText: note.slice(start, headEnd) + changed + note.slice(tailStart, end) };
}

/** Changes `edits` in place. */
export function matchExactly(edits: Edit[], content: string): void {
  const note = unix(content);
  let simple: Simplified | undefined;
  for (const edit of edits.filter(({ oldText }) => !note.includes(unix(oldText)))) {
    simple ??= simplified(note);
    Object.assign(edit, respell({ oldText: unix(edit.oldText), newText: unix(edit.newText) }, note, simple));
  }
}
