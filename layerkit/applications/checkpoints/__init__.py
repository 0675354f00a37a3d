"""Models from timm's checkpoints."""
