"""The builder behind `rowlift.tasks`."""
