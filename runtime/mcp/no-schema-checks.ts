/** Options for the SDK's client and server. We pass results on unchecked, so starting its JSON Schema compiler is wasted time. */
export const NO_SCHEMA_CHECKS = {
  jsonSchemaValidator: {
    getValidator(): never {
      throw new Error('this program checks nothing against JSON Schema')
    },
  },
}
