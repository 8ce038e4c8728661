"""Windows of time over an input that never ends. `rowlift.steps.sets` has those of finite ones."""
