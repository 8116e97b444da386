// Search of the topics. A query is split into the model's own terms: stems, phrases and words of unspaced scripts.

const normalizeTerm = (text) => text.normalize("NFKD").replace(/[\u0300-\u036f\u0591-\u05c7\u064b-\u065f]/g, "").normalize("NFC")
  .toLowerCase().replace(/[’‘ʼ]/g, "'").replaceAll("ı", "i").replaceAll("ß", "ss");
const UNSPACED_SCRIPT = /[\p{sc=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{sc=Hangul}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}\p{sc=Myanmar}]/u;
const MAX_MATCHES_PER_TERM = 20;

class SearchIndex {
  // `words` holds [word, topic, fraction, topic, fraction, ...], most frequent first; `forms` holds [spelling, term].
  constructor({ words, forms, stemmed }, droppedWords) {
    this.entries = words.map(([word, ...pairs]) => ({ word, key: normalizeTerm(word), pairs }));
    this.termByForm = new Map([
      ...this.entries.flatMap(({ key }) => key.split("_").map((part) => [part, part])),
      ...forms.map((pair) => pair.map(normalizeTerm)),
    ]);
    this.keys = new Set(this.entries.map(({ key }) => key));
    this.droppedWords = new Set(droppedWords.map(normalizeTerm));
    this.isStemmed = stemmed;
  }

  // Split `text` so that known words cover the most characters, in the fewest pieces. Unknown runs stay whole.
  segmentText(text) {
    const best = [{ cost: 0, pieces: [], endsUnknown: false }];
    for (let end = 1; end <= text.length; end++) {
      const { cost, pieces, endsUnknown } = best[end - 1], character = text[end - 1];
      best[end] = { cost: cost + 10, pieces: endsUnknown ? [...pieces.slice(0, -1), pieces.at(-1) + character] : [...pieces, character], endsUnknown: true };
      for (let start = Math.max(end - 20, 0); start < end; start++) {
        const word = text.slice(start, end), isKnown = this.termByForm.has(word) || this.droppedWords.has(word);
        if (isKnown && best[start].cost + 1 < best[end].cost) best[end] = { cost: best[start].cost + 1, pieces: [...best[start].pieces, word] };
      }
    }
    return best.at(-1).pieces;
  }

  splitQuery(query) {
    const chunks = normalizeTerm(query.slice(0, 500)).match(/[\p{L}\p{M}\p{N}]+(?:['.&-][\p{L}\p{M}\p{N}]+)*/gu) ?? [];
    return chunks.flatMap((chunk) => {
      const known = [chunk, chunk.replace(/'s$/, ""), chunk.replace(/['.&-]/g, "")].find((form) => this.termByForm.has(form) || this.droppedWords.has(form));
      return known ?? chunk.replace(/'s$/, "").split(/['.&-]/).flatMap((part) => (UNSPACED_SCRIPT.test(part) ? this.segmentText(part) : part));
    });
  }

  // Return the entries for `token`: its term and the phrases with it; else the words it begins; else its longest stem.
  findEntries(token) {
    const term = this.termByForm.get(token);
    if (term === undefined && this.droppedWords.has(token)) return [];
    const matches = this.entries.filter(({ key }) => (term === undefined ? key.startsWith(token) : key === term || key.split("_").includes(term)));
    if (matches.length || !this.isStemmed) return matches.slice(0, MAX_MATCHES_PER_TERM);
    const stems = this.entries.filter(({ key }) => key.length > 2 && token.replaceAll("y", "i").startsWith(key.replaceAll("y", "i")));
    return stems.sort((first, second) => second.key.length - first.key.length).slice(0, 1);
  }

  // Return {token, entries} for each term of `query`. Two neighbors that form one of the model's phrases are one term.
  findTerms(query) {
    const tokens = this.splitQuery(query), terms = [];
    for (let index = 0; index < tokens.length; index++) {
      const token = tokens[index], phrase = tokens.slice(index, index + 2).map((form) => this.termByForm.get(form) ?? form).join("_");
      const isPhrase = index + 1 < tokens.length && this.keys.has(phrase);
      terms.push({ token, entries: isPhrase ? this.entries.filter(({ key }) => key === phrase) : this.findEntries(token) });
      index += isPhrase;
    }
    return terms;
  }

  // Return the matching `topics` as a Map from number to {score, reasons}, and a message for each unmatched term.
  // A topic scores by the fraction of a word's uses that it holds, so a nearly empty topic cannot come first.
  searchTopics(query, topics) {
    const results = new Map(), messages = [];
    const addMatch = (number, score, reason) => {
      if (!results.has(number)) results.set(number, { score: 0, reasons: [] });
      results.get(number).score += score;
      results.get(number).reasons.push(reason);
    };
    for (const { token, entries } of this.findTerms(query)) {
      const named = topics.filter((topic) => topic.named && normalizeTerm(topic.title).includes(token)), seen = new Set();
      named.forEach(({ number }) => addMatch(number, 10, { word: token, text: "is in its name" }));
      entries.forEach(({ word, pairs }, rank) => {
        for (let index = 0; index < pairs.length; index += 2) {
          const [number, fraction] = pairs.slice(index, index + 2), percent = fraction < 0.01 ? "under 1%" : formatPercent(fraction, 0);
          addMatch(number, seen.has(number) ? 0 : Math.sqrt(fraction) / (1 + rank), { word, text: `has ${percent} of its uses here` });
          seen.add(number);
        }
      });
      if (!entries.length && this.droppedWords.has(token)) messages.push(`“${token}” was dropped in preprocessing.`);
      else if (!entries.length && !named.length) messages.push(`“${token}” is not among the words in this page's index.`);
    }
    return { results, messages };
  }
}
