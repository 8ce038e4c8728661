"""The one suite that every destination passes. Each has a `Target` in a file under targets/."""
