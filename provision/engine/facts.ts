let epoch = 0

/** Makes a look at the host happen once, until the host is changed. */
export function fact<Args extends string[], Value>(look: (...args: Args) => Value): (...args: Args) => Value {
  const seen = new Map<string, { epoch: number; value: Value }>()
  return (...args) => {
    const key = args.join('\0')
    const known = seen.get(key)
    if (known?.epoch === epoch) return known.value
    const value = look(...args)
    seen.set(key, { epoch, value })
    return value
  }
}

export function forgetFacts(): void {
  epoch++
}
