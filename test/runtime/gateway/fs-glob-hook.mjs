// The conformance runner imports fs.globSync, which Node 20 lacks and its server scenarios never call.
export function resolve(specifier, context, next) {
  if (specifier !== 'fs' || !context.parentURL.includes('/conformance/dist/')) return next(specifier, context)
  return { url: 'data:text/javascript,export * from "node:fs"; export const globSync = null', shortCircuit: true }
}
