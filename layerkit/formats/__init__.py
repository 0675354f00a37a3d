"""File formats: files to plain configs and arrays, and back. Nothing here knows a model."""
