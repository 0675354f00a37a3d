"""The blocks that Keras's networks and timm's share. Each source gives them its own names and conventions."""
