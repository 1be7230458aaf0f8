package engine

// WorkflowSide is what a workflow needs of an engine.
type WorkflowSide interface{}
