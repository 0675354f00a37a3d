"""Small tools that every level of the package uses. Nothing here knows of tensors or layers."""
