const SIZE = /(?<!\S)(\d+(?:\.\d+)?)\s*gb(?!\S)/g

/** A test for a row's text: it holds every word. A size is one word, so "4 GB" finds neither 24 GB nor 4 cores. */
export function matcher(query) {
  const asked = query.toLowerCase()
  const sizes = [...asked.matchAll(SIZE)].map(([, size]) => ` ${Number(size)} gb`)
  const words = [...sizes, ...asked.replace(SIZE, '').split(/\s+/)]
  return (texts) => {
    const text = ` ${texts.join('\n ')}`.toLowerCase()
    return words.every((word) => text.includes(word))
  }
}
