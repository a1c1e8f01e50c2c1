package plans

import _ "embed" // for Schema

// Schema is the config's JSON Schema (draft 7), for editors. [Parse] accepts nothing that it refuses.
//
//go:embed schema.json
var Schema string
