/** Scripts that are written with no spaces between words. */
const UNSPACED = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Hangul}\p{sc=Thai}ー]+/gu;
const WORD = /[\p{L}\p{N}][\p{L}\p{N}\p{M}]{0,63}/gu;
const MOST_TERMS = 32;

const STOP_WORDS: ReadonlySet<string> = new Set(
  (
    "a about also am an and any anyone are as at be been being but by can could d did do does for from had has have he " +
    "her his how i if in into is it its ll m me my of on or our re s she should so some such t than that the their them " +
    "then there these they this those to us ve was we were what when where which who whom why will with would you your"
  ).split(" "),
);

/**
 * The words of a text, which both databases then stem. They are split here so that the two agree, and no character of
 * a query is ever search syntax. Accents are dropped, and unspaced text becomes each pair of neighbouring characters.
 */
export function wordsOf(text: string): string[] {
  const plain = text
    .normalize("NFKD")
    .replace(/[\u0300-\u036f]|\u00ad/g, "")
    .normalize("NFC");
  return plain.replace(UNSPACED, pairsOf).match(WORD) ?? [];
}

function pairsOf(run: string): string {
  const characters = run.match(/\P{M}\p{M}*/gu) ?? [];
  const pairs = characters.slice(1).map((second, at) => characters[at] + second);
  return ` ${pairs.join(" ") || run} `;
}

/** The words of a query that are worth looking for. `IT` and `US` are, where `it` and `us` are not. */
export function termsOf(query: string): string[] {
  const words = wordsOf(query);
  const isAcronym = (word: string): boolean => /^[A-Z]{2,}$/.test(word) && /[a-z]/.test(query);
  const telling = words.filter((word) => isAcronym(word) || !STOP_WORDS.has(word.toLowerCase()));
  return [...new Set((telling.length > 0 ? telling : words).map((word) => word.toLowerCase()))].slice(0, MOST_TERMS);
}
