# What workflowcheck would flag inside the standard library, and why it is no risk.
decls:
  # Allocation may start the garbage collector.
  runtime.mallocgc: false
