package activities

import "github.com/vmferry/vmferry/api"

// QueryHeldBack is what RequestShutdown asks of an import and of its wave. It takes the import's id, and is true if a person has
// held that shutdown back. It is not for people.
const QueryHeldBack = "held-back"

// CodeHeldBack ends a RequestShutdown that got that answer, and has changed nothing. No status shows it.
const CodeHeldBack api.Code = "HeldBack"
