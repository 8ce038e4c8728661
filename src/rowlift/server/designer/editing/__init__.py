"""Changes to a YAML text that leave every other line, comments included, exactly as it was."""

from rowlift.server.designer.editing.edits import Edit, edited, without_steps_from
from rowlift.server.designer.editing.outline import outline

__all__ = ["Edit", "edited", "outline", "without_steps_from"]
