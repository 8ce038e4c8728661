"""Changes to a YAML text that leave every other line, comments included, exactly as it was."""

from rowlift.server.designer.editing.changes import Edit
from rowlift.server.designer.editing.edits import edited
from rowlift.server.designer.editing.outline import outline
from rowlift.server.designer.editing.shortening import first_steps, steps_above

__all__ = ["Edit", "edited", "first_steps", "outline", "steps_above"]
